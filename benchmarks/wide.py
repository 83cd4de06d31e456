"""Everything else that a user waits for, on data that the code was not tuned on. Run it on a quiet machine.

    python -m benchmarks.wide --data FOLDER --model MODEL [--only GROUP...]

`--data` holds Sydney_captions and RSICD. Each group runs in a process of its own, which gives its peak memory.
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from PIL import Image
from transformers import AutoModel, AutoProcessor, pipeline

from benchmarks.steps import Bench
from benchmarks.timing import arithmetic_limit, count_flops, run_python, seconds
from modeling_rscap.data import DatasetOptions, check_corpus, load_captions, load_corpus
from modeling_rscap.loading import quieten_transformers
from modeling_rscap.models.processing import CaptionImageProcessor
from modeling_rscap.trainers.backbones import load_backbone
from modeling_rscap.trainers.pretraining import PretrainingTrainer
from modeling_rscap.trainers.settings import Settings

BULK = 32


def show(name, time, share="", gigabytes=None):
    gigabytes = gigabytes or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"| {name} | {time:.3g} | {share} | {gigabytes:.1f} |", flush=True)


def measure(name, work, rounds=5):
    """`work` takes the number of the round. Round 0 warms up."""
    time = median([seconds(work, index) for index in range(rounds + 1)][1:])
    flops = count_flops(work, rounds)
    show(name, time, f"{flops / time / arithmetic_limit():.0%}" if flops else "")


def training(options):
    sydney = options.data / "Sydney_captions"
    for name, bench in {"SFRC": {"method": "sfrc"}, "PMM": {"memory_slots": 20}}.items():
        ours, _ = Bench(sydney, **bench).training()
        measure(f"{name}, cross-entropy step", ours)
        distilling, _ = Bench(sydney, **bench).training(self_ensemble=True, self_distillation=True)
        measure(f"{name}, step with self-distillation", distilling)


def pretraining(options):
    corpus = load_corpus(DatasetOptions(options.data / "RSICD"))
    readers = [lambda sample=sample: corpus.read_rgb(sample) for sample in corpus.split("train")[::40]]
    backbone = load_backbone("timm/resnet18.a1_in1k", True, 64).model
    with TemporaryDirectory() as folder:
        settings = Settings(pretrain_view_size=64)
        trainer = PretrainingTrainer(backbone, readers, CaptionImageProcessor(), settings, Path(folder))
        optimizer, shares = trainer.create_optimizer(), list(trainer.batches.shares())

        def step(index):
            trainer.training_step(trainer.model, {**trainer.batches.collate(shares[index]), "share": shares[index]})
            optimizer.step()
            trainer.model.zero_grad()
            trainer.model.update_target(settings.pretrain_decay)

        measure("pre-training step, ResNet-18, 32 images, 64-pixel views", step, 3)


def captioning(options):
    model = AutoModel.from_pretrained(options.model, trust_remote_code=True)
    processor = AutoProcessor.from_pretrained(options.model, trust_remote_code=True)
    to_text, with_prompt = (
        pipeline(task, model=str(options.model), trust_remote_code=True)
        for task in ("image-to-text", "image-text-to-text")
    )
    samples = load_corpus(DatasetOptions(options.data / "RSICD")).split("test")
    ways = {
        "`generate`": lambda images: model.generate(**processor(images=images, return_tensors="pt")),
        "`image-to-text`": lambda images: to_text(images, batch_size=len(images)),
        "`image-text-to-text`": lambda images: with_prompt(images, text=[""] * len(images), batch_size=len(images)),
    }
    for count, rounds in ((1, 15), (BULK, 3)):
        batches = [[Image.open(each.source()).copy() for each in samples[index::31][:count]] for index in range(16)]
        for name, way in ways.items():
            measure(f"{name}, {count} at once", lambda index, way=way, batches=batches: way(batches[index]), rounds)


def loading(options):
    rsicd = DatasetOptions(options.data / "RSICD")
    show("read RSICD's annotations", median(seconds(load_corpus, rsicd) for _ in range(3)))
    show("decode and check its 10,921 images", seconds(check_corpus, load_corpus(rsicd)))
    show("`load_captions`, as a `DatasetDict`", seconds(load_captions, options.data / "RSICD"))


def commands(options):
    sydney = options.data / "Sydney_captions"
    with TemporaryDirectory() as folder:
        image = load_corpus(DatasetOptions(sydney)).split("test")[0].source()
        evaluate = ["--dataset", sydney, "--output_dir", f"{folder}/scores", "--cache_dir", f"{folder}/cache"]
        for name, arguments in {
            "`rscap --help`": ["--help"],
            "`rscap caption`, one image": ["caption", image, "--model", options.model],
            "`rscap evaluate`, Sydney's 58 test images": ["evaluate", "--model", options.model, *evaluate],
        }.items():
            time, gigabytes = run_python("-m", "modeling_rscap", *arguments)
            show(name, time, gigabytes=gigabytes)


GROUPS = {group.__name__: group for group in (commands, captioning, loading, training, pretraining)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("--data", "--model"):
        parser.add_argument(name, type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    options = parser.parse_args()
    if len(options.only) == 1:
        quieten_transformers()
        GROUPS[options.only[0]](options)
        return
    print("| work | seconds | share of the limit | peak GB |\n|---|---|---|---|", flush=True)
    for group in options.only:
        subprocess.run([sys.executable, "-m", "benchmarks.wide", *sys.argv[1:], "--only", group], check=True)


if __name__ == "__main__":
    main()

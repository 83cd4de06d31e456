"""Small real runs for the trainers' tests."""

import json

from safetensors.torch import load_file

from modeling_rscap.app.cli import main

# 21 images in batches of 10: each epoch ends with a batch of one.
SMALL = "--recipe demo --train_fraction 0.13 --batch_size 10 --validation_steps 1 --min_steps 0"
EVERY_STAGE = (
    "--pretrain --pretrain_batch_size 10 --pretrain_epochs 2 --epochs 2 --self_ensemble --self_distillation"
    " --ensemble_decay 0.5 --scst --scst_epochs 2"
)


def command(scenes, output_dir, flags="", method="pmm"):
    return ["train", method, "--dataset", str(scenes), "--output_dir", str(output_dir), *SMALL.split(), *flags.split()]


def train(scenes, output_dir, flags="", method="pmm"):
    assert main(command(scenes, output_dir, flags, method)) == 0
    return output_dir


def weights(folder, name="model"):
    return load_file(folder / f"{name}.safetensors")


def logged(folder, stage, name):
    return [row[name] for row in json.loads((folder / "history.json").read_text())[stage] if name in row]

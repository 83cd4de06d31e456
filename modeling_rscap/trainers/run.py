"""One training run: pre-training, cross-entropy and SCST, each if it is switched on."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.state import AcceleratorState
from accelerate.utils import parse_flag_from_env

from ..data import DatasetOptions, Sample, load_corpus
from ..data.features import FeatureTable, cached_features, weights_digest
from ..errors import InputError
from ..models.captioner import CaptionerModel
from ..models.encoder import Standardizer
from ..models.processing import CaptionImageProcessor, CaptionProcessor
from .assembly import continued_captioner, new_captioner
from .backbones import TINY, Backbone, load_backbone
from .captioning import MIN_VALIDATION_IMAGES, NewBestCallback
from .cross_entropy import CrossEntropyTrainer
from .examples import Examples
from .pretraining import PretrainingTrainer
from .run_folder import RunFolder
from .scst import ScstTrainer
from .settings import Settings
from .training_data import TrainingData, prepare_data

logger = logging.getLogger(__name__)

STANDARDIZING_IMAGES = 1000

History = dict[str, list[dict[str, float]]]


def train(
    method: str,
    dataset: DatasetOptions,
    settings: Settings,
    output_dir: str | Path,
    on_new_best: NewBestCallback | None = None,
) -> None:
    """Train into `output_dir`, or continue the run that is there. Every process of a launch calls this."""
    processes = _join_processes(settings)
    folder = RunFolder(Path(output_dir))
    identity: dict[str, Any] = {"method": method}
    folder.refuse_another_run(settings, identity)

    data = prepare_data(load_corpus(dataset), settings)
    torch.manual_seed(settings.seed)
    captioner = None
    if settings.init_from:
        captioner = continued_captioner(method, data, settings)
        start = captioner[0]
    else:
        tile = data.tile_facts(settings.ground_size)
        image_size = settings.image_size or tile["tile_pixels"]
        backbone = load_backbone(settings.backbone, settings.random_start, image_size)
        images = CaptionImageProcessor(image_size, backbone.mean, backbone.std, **tile)
        start = backbone.model
    identity |= {"images, captions or split": data.fingerprint(), "starting weights": weights_digest(start)}
    folder.refuse_another_run(settings, identity)
    if folder.is_finished:
        logger.info(f"{folder.path} already holds this run, finished")
        return

    processes.wait_for_everyone()
    with folder.claim(settings, identity) if processes.is_main_process else nullcontext():
        processes.wait_for_everyone()
        if not folder.is_claimed:
            raise InputError(f"this machine does not see {folder.path}; all machines must share the output folder")
        history: History = {}
        if settings.pretrain:
            history["pretrain"] = _pretrain(backbone, images, data, settings, folder.path)
        if captioner is None and settings.cross_entropy:
            captioner = new_captioner(method, backbone, images, data, settings)
            if not (settings.random_start or settings.backbone == TINY or Path(settings.backbone).exists()):
                captioner[0].config.backbone_name = settings.backbone  # a name on the Hub, for the model's card
        if captioner is not None:
            history |= _train_captioner(*captioner, data, settings, folder.path, on_new_best)
        if processes.is_main_process:
            folder.finish(history, captioner)
        processes.wait_for_everyone()


def _join_processes(settings: Settings) -> PartialState:
    # An earlier run in this process may have fixed another precision.
    AcceleratorState._reset_state()
    # Without `cpu`, processes that torchrun starts on CPUs would each train alone.
    processes = PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available())
    if settings.mixed_precision == "fp16" and processes.device.type == "cpu":
        raise InputError("fp16 needs a GPU; on a CPU use --mixed_precision bf16 or no")
    return processes


def _pretrain(
    backbone: Backbone, images: CaptionImageProcessor, data: TrainingData, settings: Settings, output_dir: Path
) -> list[dict[str, float]]:
    readers = data.pretraining_readers(images.value_range)
    trainer = PretrainingTrainer(backbone.model, readers, images, settings, output_dir)
    trainer.run()
    backbone.training_images += data.pretraining_digests()
    if trainer.is_world_process_zero():
        backbone.save(trainer.folder / "backbone", images.image_size)
    return trainer.state.log_history


def _train_captioner(
    model: CaptionerModel,
    processor: CaptionProcessor,
    data: TrainingData,
    settings: Settings,
    output_dir: Path,
    on_new_best: NewBestCallback | None,
) -> History:
    processes = PartialState()
    model.to(processes.device)
    if seen := sum(model.was_trained_on(data.digests(data.validation))):
        logger.warning(f"the starting weights were trained on {seen} of the validation images, which flatters scores")

    def features(samples: Sequence[Sample]) -> FeatureTable:
        cache = settings.cache_dir, settings.cache_gb
        return cached_features(model, processor, data.corpus, samples, data.digests(samples), *cache, processes)

    def examples(*splits: Sequence[Sample]) -> list[Examples]:
        parts = [Examples(data.corpus, list(samples), processor) for samples in splits]
        if model.config.train_encoder:
            return parts
        table = features([sample for split in splits for sample in split])
        paths = iter(table.paths)
        return [replace(part, features=replace(table, paths=[next(paths) for _ in part.samples])) for part in parts]

    if isinstance(model.standardizer, Standardizer) and not settings.init_from:
        model.standardizer.fit(features(data.train[:: len(data.train) // STANDARDIZING_IMAGES or 1]).pooled())

    stages: list[type[CrossEntropyTrainer | ScstTrainer]] = [CrossEntropyTrainer] if settings.cross_entropy else []
    if settings.scst and len(data.validation) >= MIN_VALIDATION_IMAGES:
        stages.append(ScstTrainer)
    elif settings.scst:
        logger.warning(f"scst: left out; it takes {MIN_VALIDATION_IMAGES} validation images to tell if it does harm")
    history = {}
    for stage in stages:
        model.config.train_encoder = settings.train_encoder and stage is CrossEntropyTrainer
        train_examples, validation_examples = examples(data.train, data.validation)
        trainer = stage(model, train_examples, validation_examples, settings, output_dir)
        trainer.on_new_best = on_new_best
        trainer.run()
        history[stage.stage] = trainer.state.log_history
    model.config.train_encoder = settings.train_encoder
    return history

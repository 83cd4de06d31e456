"""The checked images that a run trains and validates on."""

import hashlib
import json
import logging
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import imagery
from ..data import Corpus, Sample, check_corpus
from ..data.vocabulary import split_words
from ..errors import InputError
from ..imagery import ImageFacts
from .settings import Settings

logger = logging.getLogger(__name__)

MAX_CAPTION_WORDS = 200


def nested_subset(samples: Sequence[Sample], fraction: float, split_seed: int) -> list[Sample]:
    """The first part of one fixed order, so a smaller share lies within every larger one."""
    order = sorted(samples, key=lambda sample: hashlib.sha256(f"subset:{split_seed}:{sample.id}".encode()).digest())
    chosen = {sample.id for sample in order[: math.ceil(round(fraction * len(samples), 6))]}
    return [sample for sample in samples if sample.id in chosen]


@dataclass(frozen=True)
class TrainingData:
    corpus: Corpus
    train: list[Sample]
    validation: list[Sample]
    facts: dict[str, ImageFacts]  # by id
    uncaptioned: dict[Path, ImageFacts]
    longest_caption: int

    def digests(self, samples: Sequence[Sample]) -> list[str]:
        return [self.facts[sample.id].digest for sample in samples]

    def pretraining_digests(self) -> list[str]:
        return self.digests(self.train) + [facts.digest for facts in self.uncaptioned.values()]

    def pretraining_readers(self, value_range: tuple[float, float] | None) -> list[Callable[[], np.ndarray]]:
        extra = [partial(imagery.read_rgb, path, self.corpus.bands, value_range) for path in self.uncaptioned]
        return [*(partial(self.corpus.read_rgb, sample, value_range) for sample in self.train), *extra]

    def fingerprint(self) -> str:
        content = [
            [[self.facts[sample.id].digest, sample.captions] for sample in samples]
            for samples in (self.train, self.validation)
        ]
        return hashlib.sha256(json.dumps([content, self.pretraining_digests(), self.corpus.bands]).encode()).hexdigest()

    def tile_facts(self, ground_size: float | None) -> dict[str, Any]:
        """What the processor keeps, so that later images are read as these were."""
        facts = [self.facts[sample.id] for sample in self.train]
        ground_sizes = [image.ground_size for image in facts if image.ground_size]
        return {
            "value_range": imagery.fit_value_range(facts),
            "bands": self.corpus.bands,
            "ground_size": ground_size or (statistics.median(ground_sizes) if ground_sizes else None),
            "tile_pixels": statistics.median_low(max(image.width, image.height) for image in facts),
        }


def prepare_data(corpus: Corpus, settings: Settings) -> TrainingData:
    whole_split = corpus.split("train")
    report = check_corpus(corpus)
    report.raise_if_unusable()
    if report.problems:
        logger.warning(report.summary(examples=3))
    subset = nested_subset(whole_split, settings.train_fraction, corpus.split_seed)
    train = [sample for sample in subset if sample.id not in report.leaked_training_ids]
    if len(train) < 2:
        raise InputError(f"training needs at least 2 images, and {corpus.name} leaves {len(train)}")

    owners = {caption: sample.id for sample in train for caption in sample.captions}
    longest, owner = max((len(split_words(caption)), name) for caption, name in owners.items())
    if longest > MAX_CAPTION_WORDS:
        raise InputError(f"a caption of {owner!r} has {longest} words, past the limit of {MAX_CAPTION_WORDS}")

    uncaptioned = {}
    if settings.pretrain_images:
        # The folder may well be the dataset's own; validation and test images must stay unseen.
        taken = {
            report.facts[sample.id].digest
            for name, samples in corpus.splits.items()
            for sample in (train if name == "train" else samples)
        }
        for path in imagery.find_images([Path(settings.pretrain_images)]):
            if (facts := imagery.describe(path, corpus.bands)).digest not in taken:
                uncaptioned[path] = facts
        logger.info(f"pretrain: {len(uncaptioned)} further images, once copies of the splits' are left out")
    return TrainingData(corpus, train, corpus.splits.get("validation", []), report.facts, uncaptioned, longest)

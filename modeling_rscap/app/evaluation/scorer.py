"""Scores captions on one split, and records how."""

import argparse
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import __version__, metrics
from ...data import Corpus, Sample
from ...errors import InputError
from .predictions import list_names

SCALE = "pycocoevalcap's: CIDEr-D from 0 to 10, the others from 0 to 1; papers often print 100 times these"


def add_scoring_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("scoring").add_argument
    add("--split", default="test", help="the split to score (default: test)")
    add("--json", action="store_true", help="print the results as JSON")
    add("--meteor", action="store_true", help="add METEOR, which needs Java and rscap[meteor]")
    add("--spice_jars", nargs="+", type=Path, default=[], metavar="JAR", help="add SPICE, with CoreNLP 3.6.0's jars")
    add("--java_timeout", type=_seconds, metavar="SECONDS", help="when to give up on Java (default: 120 + 1 an image)")
    add("--document_frequencies", metavar="SPLIT", help="take CIDEr-D's word weights from another split")


def _seconds(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError("give a number of seconds between 0 and a million")
    return float(text)


@dataclass(frozen=True)
class Scored:
    """One system's captions with their measurement, and the part of the results that is about them alone."""

    captions: Sequence[str]
    measurement: metrics.Measurement
    results: dict[str, Any]

    def compared_with(self, other: Scored) -> dict[str, Any]:
        """`other`'s results, with this system's scores minus its own."""
        paired = self.measurement.images > 1
        return {**other.results, "differences": metrics.compare(self.measurement, other.measurement) if paired else {}}


class SplitScorer:
    """Checks what it can when it is made, so that a mistake shows before any captioning. `leave_out` holds ids."""

    def __init__(self, corpus: Corpus, arguments: argparse.Namespace, leave_out: Collection[str] = ()) -> None:
        self.corpus = corpus
        self.split = self._usual_name(arguments.split)
        self.samples = [sample for sample in corpus.splits[self.split] if sample.id not in leave_out]
        if bare := [sample.id for sample in self.samples if not sample.captions]:
            raise InputError(f"no reference caption for {list_names(bare)}: write one, or remove the image")
        self._weighing_split = self._usual_name(arguments.document_frequencies or self.split)
        weighing = self.samples if self._weighing_split == self.split else corpus.splits[self._weighing_split]
        if len(weighing) < 2:
            raise InputError(
                f"the {self._weighing_split} split has a single image, and CIDEr-D weighs words by how many images "
                "use them. Take the weights from a larger split: --document_frequencies train"
            )
        self._options: dict[str, Any] = {
            "metrics": [
                *metrics.NATIVE_METRICS,
                *["meteor"] * arguments.meteor,
                *["spice"] * bool(arguments.spice_jars),
            ],
            "spice_jars": arguments.spice_jars,
            "java_timeout": arguments.java_timeout,
        }
        if weighing is not self.samples:
            references = [sample.captions for sample in weighing if sample.captions]
            self._options["document_frequencies"] = metrics.fit_document_frequencies(references)
        training = _captions(corpus.splits.get("train", []))
        self._training = metrics.KnownCaptions(training) if training else None

    def score(self, name: str, captions: Sequence[str]) -> Scored:
        measurement = metrics.measure(captions, [sample.captions for sample in self.samples], **self._options)
        results = {
            "name": name,
            "scores": measurement.scores(),
            "intervals": measurement.intervals() if len(captions) > 1 else {},
            "unavailable": measurement.unavailable,
            "diagnostics": metrics.diagnose(captions, self._training),
        }
        return Scored(captions, measurement, results)

    def protocol(self, decoding: dict[str, Any] | None) -> dict[str, Any]:
        references = _captions(self.samples)
        return {
            "dataset": self.corpus.name,
            "split": self.split,
            "protocol": self.corpus.protocol,
            "split_seed": self.corpus.split_seed if self.corpus.protocol == "random" else None,
            "annotation_hash": self.corpus.annotation_hash,
            "images": len(self.samples),
            "references": len(references),
            "references_in_training": self._training.share_of(references) if self._training else None,
            "decoding": decoding,
            "scale": SCALE,
            "document_frequencies": self._weighing_split,
            "bootstrap_resamples": metrics.RESAMPLES,
            "rscap_version": __version__,
        }

    def _usual_name(self, split: str) -> str:
        return next(name for name, members in self.corpus.splits.items() if members is self.corpus.split(split))


def _captions(samples: Sequence[Sample]) -> list[str]:
    return [caption for sample in samples for caption in sample.captions]

"""A dataset in memory: its captions and splits, and where each image can be read."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from .. import imagery
from ..errors import InputError
from ..imagery import ImageFacts, ImageSource

SPLITS = ("train", "validation", "test")
SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "validate", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class ImageLocation(Protocol):
    """Hashable, picklable, and equal for the same stored image."""

    def source(self) -> ImageSource: ...


@dataclass(frozen=True, slots=True)
class EmbeddedImage:
    """A table's cell that holds the image itself, in place of a file name."""

    name: str
    location: ImageLocation


@dataclass(frozen=True, slots=True)
class Sample:
    id: str
    captions: tuple[str, ...]
    location: ImageLocation
    given_split: str | None = None
    group: str | None = None
    blank_captions: int = 0  # left out of `captions`, and counted so that the check can report them

    def source(self) -> ImageSource:
        """The image's file or bytes. Raises `InputError` if it is missing or outside the dataset's folder."""
        return self.location.source()


@dataclass(frozen=True)
class Corpus:
    name: str
    splits: dict[str, list[Sample]]  # only those that hold an image
    protocol: str
    split_seed: int
    annotation_hash: str
    root: Path
    bands: tuple[int, ...] | None = None
    columns: dict[str, str] = field(default_factory=dict)  # the options that it was read with

    def split(self, name: str) -> list[Sample]:
        usual_name = SPLIT_ALIASES.get(name.strip().casefold(), name)
        if usual_name not in self.splits:
            advice = " --protocol random makes all three." if self.protocol == "official" else ""
            raise InputError(
                f"{self.name} has no {name} images under the {self.protocol} protocol; "
                f"its splits are: {', '.join(self.splits)}.{advice if usual_name in SPLITS else ''}"
            )
        return self.splits[usual_name]

    def read_rgb(self, sample: Sample, value_range: tuple[float, float] | None = None) -> np.ndarray:
        return imagery.read_rgb(sample.source(), bands=self.bands, value_range=value_range, root=self.root)

    def describe(self, sample: Sample) -> ImageFacts:
        return imagery.describe(sample.source(), bands=self.bands, root=self.root)

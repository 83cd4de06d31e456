"""Which dataset to read and how, as plain values and as command-line flags."""

import argparse
import os
from dataclasses import dataclass, fields
from typing import Self

from ..errors import InputError
from ..imagery import parse_bands

PROTOCOLS = ("official", "random")


@dataclass
class DatasetOptions:
    dataset: str
    data_dir: str | None = None
    protocol: str | None = None
    split_seed: int = 0
    bands: tuple[int, ...] | None = None
    image_column: str | None = None
    caption_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    split_names: str | None = None

    def __post_init__(self) -> None:
        if not self.dataset:
            raise InputError("no dataset was named: give a folder, an annotation file or a Hub dataset")
        if self.protocol not in (None, *PROTOCOLS):
            raise InputError(f"the protocol must be official or random, not {self.protocol!r}")
        # Callers pass paths, and YAML gives lists.
        self.dataset = os.fspath(self.dataset)
        self.data_dir = None if self.data_dir is None else os.fspath(self.data_dir)
        if self.bands is not None:
            self.bands = parse_bands(self.bands) if isinstance(self.bands, str) else tuple(self.bands)

    def columns(self) -> dict[str, str]:
        """Those that were given of the options that say how the annotations are read."""
        return {name: value for name, value in vars(self).items() if value and name.endswith(("_column", "_names"))}

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> Self:
        given = {field.name: getattr(arguments, field.name, None) for field in fields(cls)}
        dataset = given.pop("dataset") or ""
        return cls(dataset, **{name: value for name, value in given.items() if value is not None})


def add_dataset_arguments(parser: argparse.ArgumentParser, positional: bool = False) -> None:
    """Add a flag for each field of `DatasetOptions`. A flag that is not given is None in the namespace."""
    add = parser.add_argument_group("dataset").add_argument
    add(
        "dataset" if positional else "--dataset",
        metavar="DATASET",
        help="a folder, an annotation file, a builder script or a Hub dataset",
    )
    add("--data_dir", metavar="FOLDER", help="where the images or a script's files are; a subfolder of a Hub dataset")
    add("--protocol", choices=PROTOCOLS, help="the dataset's own split (the default if it has one), or 80/10/10")
    add("--split_seed", type=int, metavar="N", help="seed of the random split (default: 0)")
    add("--bands", type=parse_bands, metavar="R,G,B", help="the bands to read as red, green and blue, counted from 1")
    add("--image_column", metavar="NAME", help="the column of file names or images")
    add("--caption_column", metavar="NAME", help="the column of captions, or several with commas between")
    add("--split_column", metavar="NAME", help="the column of split names, or none")
    add("--group_column", metavar="NAME", help="a column whose images stay in one split, such as the scene, or none")
    add("--split_names", metavar="A=train,B=test", help="what the dataset's own split names mean")

"""How a scene is cut into tiles."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..errors import InputError
from .scene import Scene, Window

# With no tile size given, an image up to this many pixels a side gets one caption. Larger tiles are shrunk to it.
WHOLE_IMAGE_SIDE = 1024
DEFAULT_TILE_PIXELS = 256
SMALLEST_TILE_PIXELS = 4
MAX_TILES = 10_000_000
# How many times the size of the training pixels a scene's may be.
COARSEST = 4
LEAST_DATA_SHARE = 0.1


@dataclass(frozen=True)
class Length:
    amount: float
    unit: str = "px"  # or "m", or "%" of a tile

    @classmethod
    def parse(cls, text: str, flag: str, units: tuple[str, ...] = ("px", "m")) -> Self:
        match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(px|m|%)?", text.strip().lower())
        length = cls(float(match[1]), match[2] or "px") if match else None
        if length is None or length.unit not in units or (length.unit == "px" and length.amount % 1):
            share = ", a share of the tile (25%)" if "%" in units else ""
            raise InputError(f"{flag} takes whole pixels (256){share} or metres (100m); got {text!r}.")
        return length

    def in_pixels(self, scene: Scene) -> tuple[int, int]:
        """Across and down, which differ where pixels are not square on the ground."""
        if self.unit == "px":
            return round(self.amount), round(self.amount)
        if scene.place is None:
            raise InputError(f"{scene.name}: is not georeferenced, so give its tile size and overlap in pixels.")
        across, down = scene.place.pixel_metres
        return round(self.amount / across), round(self.amount / down)


@dataclass(frozen=True)
class Grid:
    """Tiles of one size in reading order, which is also the order most files are stored in."""

    columns: list[int]
    rows: list[int]
    width: int
    height: int

    def __len__(self) -> int:
        return len(self.columns) * len(self.rows)

    def __iter__(self) -> Iterator[Window]:
        return (Window(x, y, self.width, self.height) for y in self.rows for x in self.columns)


@dataclass(frozen=True)
class Tiling:
    """What the user asked for, and what the model knows of its training tiles."""

    size: Length | None = None
    overlap: Length = Length(0)
    trained_metres: float | None = None
    trained_pixels: int | None = None

    def grid(self, scene: Scene) -> Grid:
        """Cover the scene. The last row and column move inwards, so that every tile shows as much ground."""
        size = self.size or self._default_size(scene)
        if size is None:
            return Grid([0], [0], scene.width, scene.height)
        tile = size.in_pixels(scene)
        if min(tile) < SMALLEST_TILE_PIXELS:
            raise InputError(
                f"{scene.name}: a tile would be {min(tile)} pixel(s) a side, and the least is {SMALLEST_TILE_PIXELS}. "
                "Give a larger --tile_size."
            )
        if self.overlap.unit == "%":
            overlap = tuple(round(side * self.overlap.amount / 100) for side in tile)
        else:
            overlap = self.overlap.in_pixels(scene)
        steps = [side - shared for side, shared in zip(tile, overlap, strict=True)]
        if min(steps) < 1:
            raise InputError(f"{scene.name}: --overlap must be smaller than a tile, which is {min(tile)} pixels.")
        width, height = min(tile[0], scene.width), min(tile[1], scene.height)
        columns, rows = range(0, scene.width - width, steps[0]), range(0, scene.height - height, steps[1])
        if (count := (len(columns) + 1) * (len(rows) + 1)) > MAX_TILES:
            raise InputError(
                f"{scene.name}: {count:,} tiles is over the limit of {MAX_TILES:,}. "
                "Give a larger --tile_size or a smaller --overlap."
            )
        return Grid([*columns, scene.width - width], [*rows, scene.height - height], width, height)

    def _default_size(self, scene: Scene) -> Length | None:
        pixels = self.trained_pixels or DEFAULT_TILE_PIXELS
        size = Length(pixels)
        if self.trained_metres and scene.place:
            size = Length(self.trained_metres, "m")
            trained_resolution = self.trained_metres / pixels
            if scene.place.resolution > COARSEST * trained_resolution:
                raise InputError(
                    f"{scene.name}: its pixels are {scene.place.resolution:.3g} m and the model was trained on "
                    f"{trained_resolution:.3g} m, so it would name things that cannot be seen. "
                    f"To caption it all the same, give a size such as --tile_size {pixels}."
                )
        return size if max(scene.width, scene.height) > WHOLE_IMAGE_SIDE else None


def read_tile(scene: Scene, window: Window) -> np.ndarray | None:
    """uint8 `[rows, columns, 3]`, or None if there is nothing to caption."""
    patch = scene.read(window, WHOLE_IMAGE_SIDE)
    if window == scene.whole:
        is_empty = not patch.valid.any()
    else:
        # The collar round a scene is often zeros that the file does not declare as nodata.
        is_empty = (patch.valid & patch.pixels.any(axis=2)).mean() < LEAST_DATA_SHARE
    return None if is_empty else scene.to_rgb(patch)

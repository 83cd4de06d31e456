"""An open image of any size, read by window and scaled by one range."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ..errors import InputError
from ..models.pixels import SAMPLE_SIDE, ValueRange, choose_range, scale
lazy from .place import Place

MAX_SCENE_PIXELS = 4_000_000_000
# For an image that is decoded in one piece.
MAX_WHOLE_PIXELS = 64_000_000


class Window(NamedTuple):
    """A rectangle in pixels, from the top left corner."""

    x: int
    y: int
    width: int
    height: int

    def shape_within(self, side: int | None) -> tuple[int, int]:
        """Rows and columns after shrinking, if need be, to at most `side` a side."""
        factor = min(1, side / max(self.width, self.height)) if side else 1
        return max(1, round(self.height * factor)), max(1, round(self.width * factor))


class Patch(NamedTuple):
    pixels: np.ndarray  # [rows, columns, 3]: uint8, or float32 with NaN for no data
    valid: np.ndarray  # [rows, columns]: False for nodata, NaN and transparent pixels


class Scene(ABC):
    name: str
    width: int
    height: int
    is_8bit = True
    trained_range: ValueRange | None = None

    @abstractmethod
    def read(self, window: Window, side: int | None = None, smooth: bool = True) -> Patch:
        """The window's unscaled pixels, shrunk to at most `side` a side by averaging or else by picking."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def place(self) -> Place | None:
        """Where the scene is on Earth, if the file says."""
        return None

    @property
    def files(self) -> list[Path]:
        """Every local file that the scene is read from, if that can be more than the one it was opened by."""
        return []

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @cached_property
    def value_range(self) -> ValueRange:
        """The values that become black and white in every window. Assign to it to fix them."""
        return choose_range(self.sample(), self.trained_range)

    def sample(self) -> np.ndarray:
        return self.read(self.whole, SAMPLE_SIDE, smooth=False).pixels

    def to_rgb(self, patch: Patch) -> np.ndarray:
        return patch.pixels if self.is_8bit else scale(patch.pixels, self.value_range)

    def require_at_most(self, pixels: int, advice: str) -> None:
        if self.width * self.height > pixels:
            raise InputError(
                f"{self.name}: {self.width:,} x {self.height:,} pixels is over the limit of {pixels:,}. {advice}"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def unreadable(name: str, error: BaseException) -> InputError:
    return InputError(f"{name}: cannot be read; it may be damaged or incomplete ({error.__cause__ or error}).")

"""The unit of work, and what a process does with a batch of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...imagery import Scene, Window, open_scene
from ...imagery.bands import Bands
from ...imagery.tiling import read_tile
from ...models.pixels import ValueRange
lazy from ..captioner import Caption

SCORE_DECIMALS = 4


class Tile(NamedTuple):
    path: Path
    window: Window
    is_whole: bool
    stamp: str  # the file's size and time, so that a saved caption is not used for an edited file


class Outcome(NamedTuple):
    """A caption, an error, or neither for an empty tile."""

    caption: str | None = None
    score: float | None = None
    centre: list[float] | None = None  # longitude, latitude
    footprint: dict[str, Any] | None = None
    error: str | None = None


@dataclass(frozen=True)
class Reading:
    """How the job's files are opened: the user's bands and range, which always hold, and the model's."""

    bands: Bands | None = None
    value_range: ValueRange | None = None
    trained_bands: Bands | None = None
    trained_range: ValueRange | None = None

    def open(self, path: Path) -> Scene:
        scene = open_scene(path, self.bands, self.trained_range, trained_bands=self.trained_bands)
        if self.value_range:
            scene.value_range = self.value_range
        return scene


class TileCaptioner:
    """Captions batches. The latest scene stays open between them, so its range is measured once."""

    def __init__(self, reading: Reading, caption: Callable[[list[np.ndarray]], Sequence[Caption]]) -> None:
        self.reading, self.caption = reading, caption
        self.path: Path | None = None
        self.scene: Scene | None = None
        self.error: str | None = None

    def __call__(self, tiles: Sequence[Tile]) -> list[Outcome]:
        read = [self._read(tile) for tile in tiles]
        images = [image for image, _ in read if image is not None]
        captions = iter(self.caption(images) if images else ())
        outcomes = []
        for image, outcome in read:
            if image is not None:
                caption = next(captions)
                outcome = outcome._replace(caption=caption.text, score=round(caption.score, SCORE_DECIMALS))
            outcomes.append(outcome)
        return outcomes

    def _read(self, tile: Tile) -> tuple[np.ndarray | None, Outcome]:
        if tile.path != self.path:
            self.close()
            self.path = tile.path
        # One failure ends a file: each later tile could cost another pass over it.
        if self.error is None:
            try:
                self.scene = self.scene or self.reading.open(tile.path)
                image = read_tile(self.scene, tile.window)
                if image is None or self.scene.place is None:
                    return image, Outcome()
                centre, footprint = self.scene.place.outline(tile.window) or (None, None)
                return image, Outcome(centre=centre, footprint=footprint)
            except InputError as error:
                self.error = str(error)
        return None, Outcome(error=self.error)

    def close(self) -> None:
        if self.scene is not None:
            self.scene.close()
        self.path = self.scene = self.error = None

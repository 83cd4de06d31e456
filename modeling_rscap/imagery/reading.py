"""The one way in for training, captioning and serving: a file or its bytes to a scene, or to RGB."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..models.pixels import ValueRange, measured_values, own_range
from .bands import Bands
from .files import ImageSource, driver_of, name_of
from .picture import open_picture
from .scene import MAX_WHOLE_PIXELS, Patch, Scene
lazy from .confinement import confine
lazy from .raster import Raster

# A few clouds or glints among the training tiles must not darken all the others.
OUTLYING_IMAGES_PERCENT = 5


@dataclass(frozen=True)
class ImageFacts:
    digest: str  # of the decoded pixels and their shape, whatever the file format
    width: int
    height: int
    ground_size: float | None = None  # metres a side
    value_range: ValueRange | None = None  # its own; None for 8 bits


def open_scene(
    source: ImageSource,
    bands: Bands | None = None,
    value_range: ValueRange | None = None,
    root: Path | None = None,
    trained_bands: Bands | None = None,
) -> Scene:
    """Open an image without decoding it.

    `bands` is the user's order and always holds. `value_range` and `trained_bands` are a model's, and hold for the
    files they suit. With `root`, the file cannot draw on others outside that folder.
    """
    try:
        driver = driver_of(source)
        scene: Scene | None = None if driver in ("VRT", "JP2OpenJPEG") else open_picture(source, bands)
    except OSError as error:
        raise InputError(f"{name_of(source)}: {error.strerror}.") from error
    if scene is None:
        if root is not None and isinstance(source, Path):
            confine(source, root)
        scene = Raster(source, driver, bands, trained_bands)
    scene.trained_range = value_range
    return scene


def read_rgb(
    source: ImageSource,
    bands: Bands | None = None,
    value_range: ValueRange | None = None,
    root: Path | None = None,
    trained_bands: Bands | None = None,
) -> np.ndarray:
    """The whole image as uint8 `[height, width, 3]`. The arguments are those of `open_scene`."""
    with open_scene(source, bands, value_range, root, trained_bands) as scene:
        return scene.to_rgb(_read_whole(scene))


def describe(source: ImageSource, bands: Bands | None = None, root: Path | None = None) -> ImageFacts:
    """Decode the whole image, which also proves that it can be read."""
    with open_scene(source, bands, root=root) as scene:
        pixels = np.ascontiguousarray(_read_whole(scene).pixels)
        digest = hashlib.sha256(f"{pixels.dtype}{pixels.shape}".encode())
        digest.update(pixels.data)
        return ImageFacts(
            digest.hexdigest(),
            scene.width,
            scene.height,
            scene.place.resolution * math.sqrt(scene.width * scene.height) if scene.place else None,
            None if scene.is_8bit else own_range(measured_values(pixels)),
        )


def fit_value_range(facts: Iterable[ImageFacts]) -> ValueRange | None:
    """One range for a training set, so that dark tiles stay darker than bright ones. None if all are 8-bit."""
    ranges = [image.value_range for image in facts if image.value_range]
    if not ranges:
        return None
    lows, highs = zip(*ranges, strict=True)
    return (
        float(np.percentile(lows, OUTLYING_IMAGES_PERCENT, method="nearest")),
        float(np.percentile(highs, 100 - OUTLYING_IMAGES_PERCENT, method="nearest")),
    )


def _read_whole(scene: Scene) -> Patch:
    scene.require_at_most(MAX_WHOLE_PIXELS, "Cut it into tiles; `rscap caption` does that by itself.")
    return scene.read(scene.whole)

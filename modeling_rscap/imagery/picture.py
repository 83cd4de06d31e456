"""Plain 8-bit pictures, read by Pillow, which starts faster than GDAL and honours EXIF rotation."""

import io
import logging
import re
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from ..models.pixels import loses_depth, picture_bands
from .bands import COLOURS, Bands, choose_bands
from .files import ImageSource, name_of
from .scene import MAX_WHOLE_PIXELS, Patch, Scene, Window, unreadable

# Pillow logs an error for a TIFF of many bands, which GDAL then reads well.
logging.getLogger(TiffImagePlugin.__name__).addHandler(logging.NullHandler())

PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)
# GeoTIFF's scale, tie points, matrix and keys; GDAL's metadata and nodata.
GDAL_TIFF_TAGS = frozenset({33550, 33922, 34264, 34735, 42112, 42113})


class Picture(Scene):
    def __init__(self, image: Image.Image, name: str, bands: Bands | None) -> None:
        self.image, self.name = image, name
        self.width, self.height = image.size
        # Pillow gives a TIFF's size upright already.
        if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
            self.height, self.width = image.size
        tags = [*COLOURS, "alpha"] if image.has_transparency_data else COLOURS
        self.bands = choose_bands(name, tags, bands)

    @cached_property
    def decoded(self) -> Patch:
        try:
            bands = picture_bands(self.image)
        except PILLOW_ERRORS as error:
            raise unreadable(self.name, error) from error
        pixels = bands[..., :3] if self.bands == (1, 2, 3) else bands[..., np.resize(self.bands, 3) - 1]
        if bands.shape[2] == 3 or 4 in self.bands:
            return Patch(np.ascontiguousarray(pixels), np.ones(pixels.shape[:2], bool))
        valid = bands[..., 3] > 0
        return Patch(pixels * valid[..., None], valid)

    def read(self, window: Window, side: int | None = None, smooth: bool = True) -> Patch:
        x, y, width, height = window
        pixels, valid = (layer[y : y + height, x : x + width] for layer in self.decoded)
        rows, columns = window.shape_within(side)
        if (rows, columns) != (height, width):
            method = Image.Resampling.BOX if smooth else Image.Resampling.NEAREST
            pixels, valid = (
                np.array(Image.fromarray(each).resize((columns, rows), method)) for each in (pixels, valid)
            )
        return Patch(pixels, valid)

    def close(self) -> None:
        self.image.close()


def open_picture(source: ImageSource, bands: Bands | None) -> Picture | None:
    """None for a file that holds more than Pillow would read: depth, bands, a mask or a place on the map."""
    if isinstance(source, Path) and _has_gdal_notes(source):
        return None
    image = None
    with warnings.catch_warnings(action="ignore"):
        try:
            file = io.BytesIO(source) if isinstance(source, bytes) else source
            image = Image.open(file, formats=("JPEG", "PNG", "WEBP", "TIFF"))
            if _is_plain(image):
                return Picture(image, name_of(source), bands)
        except PILLOW_ERRORS:
            pass  # GDAL reads it or says what is wrong with it.
    if image is not None:
        image.close()
    return None


def _has_gdal_notes(path: Path) -> bool:
    """Merely viewing a picture in QGIS leaves this file too, with statistics that change nothing."""
    notes = Path(f"{path}.aux.xml")
    if not notes.is_file():
        return False
    with notes.open("rb") as file:
        return re.search(rb"<(SRS|NoDataValue|ColorInterp|Description)", file.read(2**20)) is not None


def _is_plain(image: Image.Image) -> bool:
    if image.width * image.height > MAX_WHOLE_PIXELS or image.mode.startswith(("I", "F")) or loses_depth(image):
        return False
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return True
    tags = image.tag_v2
    return (
        GDAL_TIFF_TAGS.isdisjoint(tags)
        and not image.is_animated
        and tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) == len(image.getbands())
        and set(tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,))) == {1}
    )

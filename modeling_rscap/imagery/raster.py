"""Everything but plain pictures, read by GDAL a window at a time."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError

from ..errors import InputError
from ..models.pixels import is_measured
from .bands import COLOURS, Bands, choose_bands
from .files import ImageSource, name_of
from .place import Place, locate
from .scene import MAX_SCENE_PIXELS, MAX_WHOLE_PIXELS, Patch, Scene, Window, unreadable

# GDAL decodes a whole block to read any pixel of it.
MAX_BLOCK_BYTES = 512 * 2**20
GDAL_SETTINGS = {
    "GDAL_CACHEMAX": 256 * 2**20,  # the default is a twentieth of the machine's memory
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # else each file of a folder costs a listing of the folder
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # else the missing part of a cut JPEG is grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # that path does not notice a cut PNG
}


@contextmanager
def gdal_reading(name: str) -> Iterator[None]:
    try:
        with rasterio.Env(**GDAL_SETTINGS), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            warnings.simplefilter("ignore", NodataShadowWarning)
            yield
    except (RasterioError, CPLE_BaseError, UnicodeError) as error:
        raise unreadable(name, error) from error


class Raster(Scene):
    def __init__(self, source: ImageSource, driver: str, bands: Bands | None, trained_bands: Bands | None) -> None:
        self.name = name_of(source)
        with gdal_reading(self.name), ExitStack() as opened:
            path = (
                opened.enter_context(rasterio.MemoryFile(source)).name
                if isinstance(source, bytes)
                else source.resolve()
            )
            self.dataset = dataset = rasterio.open(path, driver=driver)
            opened.callback(dataset.close)
            self.width, self.height = dataset.width, dataset.height
            self._check_limits()
            tags = self._colour_tags()
            self.bands = choose_bands(self.name, tags, bands, trained_bands)
            self.alpha = next((n for n, tag in enumerate(tags, 1) if tag == "alpha" and n not in self.bands), None)
            self.palette = self._palette() if len(self.bands) == 1 and tags[self.bands[0] - 1] == "palette" else None
            self.is_8bit = self.palette is not None or all(dataset.dtypes[n - 1] == "uint8" for n in self.bands)
            flags = dataset.mask_flag_enums[self.bands[0] - 1]
            self.has_mask = {MaskFlags.all_valid, MaskFlags.alpha, MaskFlags.nodata}.isdisjoint(flags)
            with np.errstate(over="ignore"):
                # A band with no nodata value gets NaN, which equals nothing.
                self.nodata = np.array([dataset.nodatavals[n - 1] for n in self.bands], np.float32)
            self.opened = opened.pop_all()

    def _check_limits(self) -> None:
        dataset = self.dataset
        limit = MAX_WHOLE_PIXELS if dataset.driver == "WEBP" else MAX_SCENE_PIXELS
        self.require_at_most(limit, "Split it, with gdal_retile for one.")
        if dataset.count <= 1 and dataset.subdatasets:
            raise InputError(f"{self.name}: holds several pages. Save them as the bands of one image, or as files.")
        if any(dtype.startswith("complex") for dtype in dataset.dtypes):
            raise InputError(f"{self.name}: holds complex numbers. Convert it to amplitudes first.")
        blocks = zip(dataset.block_shapes, dataset.dtypes, strict=True)
        if sum(rows * columns * np.dtype(dtype).itemsize for (rows, columns), dtype in blocks) > MAX_BLOCK_BYTES:
            raise InputError(
                f"{self.name}: is stored in blocks over the limit of {MAX_BLOCK_BYTES >> 20} MB. "
                "Rewrite it with gdal_translate -co TILED=YES."
            )

    def _colour_tags(self) -> list[str]:
        names = [(text or "").lower() for text in self.dataset.descriptions]
        if all(colour in names for colour in COLOURS):
            return names
        return [colour.name for colour in self.dataset.colorinterp]

    def _palette(self) -> np.ndarray:
        colours = self.dataset.colormap(self.bands[0])
        return np.array([colours[index] for index in range(len(colours))], np.uint8)

    @property
    def files(self) -> list[Path]:
        with gdal_reading(self.name):
            return [path for path in map(Path, self.dataset.files) if path.exists()]

    @cached_property
    def place(self) -> Place | None:
        with gdal_reading(self.name):
            return locate(self.dataset.crs, self.dataset.transform, self.whole)

    def read(self, window: Window, side: int | None = None, smooth: bool = True) -> Patch:
        shape = window.shape_within(side)
        area = {"window": rasterio.windows.Window(*window), "out_shape": shape}
        with gdal_reading(self.name):
            pixels = self._read_bands(area, smooth)
            opaque = self.dataset.read(self.alpha, **area) > 0 if self.alpha else np.ones(shape, bool)
            if self.has_mask:
                opaque &= self.dataset.read_masks(self.bands[0], **area) > 0
        # Compared here, since GDAL's nodata masks would read each band again.
        known = pixels != self.nodata
        if self.palette is not None:
            colours = self.palette.take(pixels[..., 0].astype(np.intp), axis=0, mode="clip")
            pixels, opaque = colours[..., :3], opaque & (colours[..., 3] > 0)
        if self.is_8bit:
            # Pixels that equal nodata stay as they are: at 8 bits, 255 is also a white roof.
            pixels[~opaque] = 0
        else:
            known &= is_measured(pixels)
            pixels[~(known & opaque[..., None])] = np.nan
        pixels = np.ascontiguousarray(pixels) if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)
        return Patch(pixels, known.any(axis=2) & opaque)

    def _read_bands(self, area: dict[str, Any], smooth: bool) -> np.ndarray:
        method = Resampling.average if smooth and self.palette is None else Resampling.nearest
        dtype = None if self.is_8bit else np.float32
        # Together, the bands cost one pass over the file. rasterio allows that only if they are of one type.
        groups = [list(group) for _, group in groupby(self.bands, lambda band: self.dataset.dtypes[band - 1])]
        parts = [self.dataset.read(group, **area, resampling=method, out_dtype=dtype) for group in groups]
        return np.dstack([band for part in parts for band in part])

    def close(self) -> None:
        self.opened.close()

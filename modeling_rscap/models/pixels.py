"""Pixels of any depth to 8-bit RGB. The toolkit and the processor in a checkpoint share this one scaling."""

import logging
import math
from functools import cache

import numpy as np
from PIL import Image, ImageOps

logger = logging.getLogger(__name__)

ValueRange = tuple[float, float]

# A range is measured on an even grid of at most this many pixels a side.
SAMPLE_SIDE = 1024
TAIL_PERCENT = 0.1
# Products often mark gaps with these values and do not declare them.
FILL_VALUES = (-9999, -32767, -32768, -99999)
LARGEST_MEASUREMENT = 1e30
# A model's range does not suit an image if it clips more than this share, or leaves it darker than this grey level.
MOST_CLIPPED = 0.05
DIMMEST_LEVEL = 10


def is_measured(values: np.ndarray) -> np.ndarray:
    """False for NaN, infinities and fill values."""
    return (np.abs(values) < LARGEST_MEASUREMENT) & ~np.isin(values, FILL_VALUES)


def measured_values(pixels: np.ndarray) -> np.ndarray:
    """A flat sample of `[height, width, bands]` pixels, without NaN and fill values."""
    rows, columns = (math.ceil(side / SAMPLE_SIDE) for side in pixels.shape[:2])
    values = pixels[::rows, ::columns].astype(np.float64).ravel()
    values = values[is_measured(values)]
    # 65,535 is white in a 16-bit picture, but a fill value beside data of 14 bits or fewer.
    others = values[values != 2**16 - 1]
    return others if others.size and others.max() < 2**14 else values


def own_range(values: np.ndarray) -> ValueRange | None:
    """From zero (or lower, for negative data) to the 99.9th percentile. None if there are no values."""
    if not values.size:
        return None
    low, high = np.percentile(values, [TAIL_PERCENT, 100 - TAIL_PERCENT])
    low = min(low, 0.0)
    if high <= low:
        high = values.max()
    if high > 1 and np.array_equal(values, values.round()):
        # Whole numbers are never stretched, so an 8-bit picture in a wider type comes through unchanged.
        high = max(high, low + 255)
    # A flat image still needs a width that float32 can divide by.
    return float(low), float(max(high, low + 1e-6 * abs(low) + 1e-20))


def choose_range(pixels: np.ndarray, trained_range: ValueRange | None = None) -> ValueRange:
    """The model's range if these pixels are plausibly in its units, else their own."""
    values = measured_values(pixels)
    own = own_range(values)
    if own is None or trained_range is None:
        return own or trained_range or (0.0, 1.0)
    low, high = trained_range
    margin = (high - low) * DIMMEST_LEVEL / 255
    clipped = np.mean((values < low - margin) | (values > high + margin))
    if clipped <= MOST_CLIPPED and own[1] >= low + margin:
        return low, high
    _note_other_units(low, high)
    return own


@cache  # once, not for each of a thousand files
def _note_other_units(low: float, high: float) -> None:
    logger.warning(
        "The model's range of values, %g to %g, would turn some images white or black; those are scaled by their own.",
        low,
        high,
    )


def scale(pixels: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """Map `value_range` linearly onto 0 to 255. NaN becomes black."""
    low, high = value_range
    with np.errstate(over="ignore"):
        levels = (pixels.astype(np.float32, copy=False) - low) * (255 / (high - low))
    np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels)
    return np.rint(levels, out=levels).astype(np.uint8)


def picture_bands(image: Image.Image) -> np.ndarray:
    """An upright `[height, width, bands]` array: one band if deeper than 8 bits, else RGB or RGBA."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return np.array(image)[..., None]
    return np.array(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def as_rgb8(image: Image.Image | np.ndarray, value_range: ValueRange | None = None) -> np.ndarray:
    """A uint8 `[height, width, 3]` array. 8-bit pixels pass unchanged; others are scaled by `choose_range`.

    An array is grey or RGB, with its bands first or last; at 8 bits it may also have alpha.
    """
    if isinstance(image, Image.Image):
        _refuse_truncated_depth(image)
        pixels = picture_bands(image)
    else:
        pixels = _bands_last(np.asarray(image))
    if pixels.dtype != np.uint8:
        pixels = scale(pixels, choose_range(pixels, value_range))
    if pixels.shape[2] in (2, 4):
        pixels = pixels[..., :-1] * (pixels[..., -1:] > 0)
    return np.ascontiguousarray(pixels) if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)


def loses_depth(image: Image.Image) -> bool:
    """Whether Pillow keeps only the high byte of this file's 16-bit colour. A PNG tells only until it is loaded."""
    if image.mode.startswith(("I", "F")):
        return False
    tiff_bits = getattr(image, "tag_v2", {}).get(258, (8,))
    return max(tiff_bits) > 8 or any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def _refuse_truncated_depth(image: Image.Image) -> None:
    if image.format in ("PNG", "TIFF") and loses_depth(image):
        raise ValueError(
            "Pillow drops the low 8 bits of this 16-bit colour image. "
            "Pass its pixels as a NumPy array (from rasterio, say), or use `rscap caption`."
        )


def _bands_last(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind not in "buif" or pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(f"An image is a 2-D or 3-D array of numbers, not {pixels.dtype} of shape {pixels.shape}.")
    if pixels.ndim == 2:
        return pixels[..., None]
    if pixels.shape[2] > 4 and pixels.shape[0] < pixels.shape[2]:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.shape[2] not in ((1, 2, 3, 4) if pixels.dtype == np.uint8 else (1, 3)):
        raise ValueError(f"This image has {pixels.shape[2]} bands. Pass only its red, green and blue, in that order.")
    return pixels

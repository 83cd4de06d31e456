"""Files and rasters to RGB tiles, with their place on the map. rasterio is imported only for files that need it."""

from .bands import parse_bands
from .files import IMAGE_SUFFIXES, ImageSource, find_images
from .reading import ImageFacts, describe, fit_value_range, open_scene, read_rgb
from .scene import Scene, Window

__all__ = [
    "IMAGE_SUFFIXES",
    "ImageFacts",
    "ImageSource",
    "Scene",
    "Window",
    "describe",
    "find_images",
    "fit_value_range",
    "open_scene",
    "parse_bands",
    "read_rgb",
]

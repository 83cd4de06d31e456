"""Keeps GDAL inside a dataset's folder: a VRT, a mask or an overview file can name any other file."""

import os
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import rasterio

from ..errors import InputError
from .files import driver_of
from .raster import gdal_reading
from .scene import unreadable

SIDECARS = (".msk", ".MSK", ".ovr", ".OVR")
MAX_VRT_BYTES = 16 * 2**20
# Warping, raw bands, pixel functions and open options each have more ways to name a file.
REFUSED_NAMES = frozenset({"subclass", "openoptions", "sourcefilename", "sourcedataset", "arraysource"})


def confine(path: Path, root: Path) -> None:
    """Raise unless every file that reading `path` would draw on is an image inside `root`."""
    root = root.resolve()
    pending, seen = [path], set()
    while pending:
        current = pending.pop()
        if current in seen:
            continue
        seen.add(current)
        driver = driver_of(current)
        real = current.resolve()
        named = [file for base in {current, real} for end in SIDECARS if (file := Path(f"{base}{end}")).exists()]
        if driver == "VRT":
            named += _sources(real)
        for file in named:
            if not Path(os.path.realpath(file)).is_relative_to(root):
                raise InputError(f"{path}: refers to {file}, outside the dataset's folder. Copy that file into it.")
        if driver != "VRT":
            with gdal_reading(str(current)), rasterio.open(real, driver=driver) as dataset:
                if dataset.tags(ns="OVERVIEWS"):
                    raise InputError(f"{current}: names an overview file, which an image in a dataset may not do.")
        pending += [Path(os.path.realpath(file.parent), file.name) for file in named]


def _sources(vrt: Path) -> Iterator[Path]:
    refusal = InputError(
        f"{vrt}: a VRT in a dataset must be a plain mosaic or band stack of local files, as gdalbuildvrt writes. "
        "Convert it to GeoTIFF with gdal_translate."
    )
    if vrt.stat().st_size > MAX_VRT_BYTES:
        raise InputError(f"{vrt}: a VRT in a dataset is limited to {MAX_VRT_BYTES >> 20} MB.")
    text = vrt.read_bytes()
    # GDAL's own parser treats these differently from a standard one.
    if any(mark in text for mark in (b"<!", b"xmlns")) or b"<?" in text[5:] or b"overview_file" in text.lower():
        raise refusal
    try:
        elements = list(ElementTree.fromstring(text.decode()).iter())
    except (ElementTree.ParseError, UnicodeError) as error:
        raise unreadable(str(vrt), error) from error
    for element in elements:
        # GDAL ignores case, and takes an attribute and a child element for the same thing.
        names = [name.lower() for name in element.attrib]
        if element.tag.lower() != "sourcefilename":
            if not REFUSED_NAMES.isdisjoint([element.tag.lower(), *names]):
                raise refusal
            continue
        name = element.text or ""
        relative = element.get("relativeToVRT", "0")
        odd_name = name != name.strip() or any(mark in name for mark in ":<\\\n\r?")
        if odd_name or len(element) or relative not in ("0", "1") or set(element.attrib) - {"relativeToVRT", "shared"}:
            raise refusal
        yield vrt.parent / name if relative == "1" else Path(name).absolute()

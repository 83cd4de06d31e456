"""Finding image files and telling their formats apart."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import InputError

# Bytes are an encoded file. They are never read as a VRT, which could name any file on the machine.
ImageSource = Path | bytes

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".jp2", ".j2k", ".vrt"})

# Only these GDAL drivers ever see a file: many of the others follow references to other files and hosts.
SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF....WEBP",
    "GTiff": rb"II[*+]\x00|MM\x00[*+]",
    "JP2OpenJPEG": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
}
HEAD_BYTES = 1024


def name_of(source: ImageSource) -> str:
    return "the image" if isinstance(source, bytes) else str(source)


def driver_of(source: ImageSource) -> str:
    """The format, by content, under GDAL's name for it."""
    if isinstance(source, bytes):
        head = source[:HEAD_BYTES]
    elif source.is_file():
        with source.open("rb") as file:
            head = file.read(HEAD_BYTES)
    else:
        raise InputError(f"{source}: no such file.")
    if b"<VRTDataset" not in head:
        for driver, signature in SIGNATURES.items():
            if re.match(signature, head, re.DOTALL):
                return driver
    elif isinstance(source, Path) and source.suffix.lower() == ".vrt":
        return "VRT"
    if not head:
        raise InputError(f"{name_of(source)}: the file is empty.")
    or_vrt = ", or a .vrt file" if isinstance(source, Path) else ""
    raise InputError(f"{name_of(source)}: not a JPEG, PNG, WebP, TIFF or JPEG 2000 image{or_vrt}.")


def find_images(inputs: Iterable[Path]) -> list[Path]:
    """The named files, and the images below the named folders in sorted order, each once.

    A named file that is missing stays in the list, to be reported with the other unreadable ones.
    """
    inputs = list(inputs)
    found: dict[Path, Path] = {}
    for given in inputs:
        for path in sorted(_images_below(given)) if given.is_dir() else [given]:
            found.setdefault(path.absolute(), path)
    if not any(path.exists() for path in found):
        names = ", ".join(str(path) if path.exists() else f"{path} (no such file or folder)" for path in inputs)
        raise InputError(f"Found no images in {names}. Images end in {', '.join(sorted(IMAGE_SUFFIXES))}.")
    return list(found.values())


def _images_below(folder: Path) -> Iterator[Path]:
    seen = set()
    # A folder that cannot be listed is passed on as if it were an image, so that it is reported.
    closed: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=closed.append, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        yield from (path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES)
    yield from (Path(error.filename) for error in closed)

"""Finds the file that an annotation names, and never one outside the dataset's folder."""

import os
import posixpath
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from ..errors import InputError
from ..imagery import IMAGE_SUFFIXES, ImageSource
from .corpus import SPLIT_ALIASES

_OUTSIDE = "is outside the dataset's folder: move it inside, or name a folder that holds it with --data_dir"


@dataclass(frozen=True, slots=True)
class ImageFile:
    root: Path
    relative: str
    downloaded: bool

    def source(self) -> ImageSource:
        path = self.root / self.relative
        if self.downloaded:
            # The Hub's cache is made of links that leave the folder. As bytes, a file can name no other.
            return path.read_bytes()
        if not Path(os.path.realpath(path)).is_relative_to(self.root):
            raise InputError(f"{self.relative!r} is a link to a file that {_OUTSIDE}")
        if not path.is_file():
            raise InputError(f"{self.relative!r} is not a file")
        return path


@dataclass(frozen=True, slots=True)
class NoImage:
    """Scoring needs no images, and a check lists every bad name at once, so the error waits for the first read."""

    reason: str

    def source(self) -> ImageSource:
        raise InputError(self.reason)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _split_named(folder: str) -> str | None:
    return SPLIT_ALIASES.get(posixpath.basename(folder).casefold())


def visible_entries(folder: Path) -> tuple[list[str], list[str]]:
    """The subfolders and files, sorted, without hidden ones and those that archivers and spreadsheets leave behind."""
    _, *entries = next(os.walk(folder), ("", [], []))
    folders, files = ([n for n in sorted(names) if not n.startswith((".", "__MACOSX", "~$"))] for names in entries)
    return folders, files


class DatasetFolder:
    def __init__(self, root: Path, downloaded: bool = False) -> None:
        self.root = root.resolve()
        self.downloaded = downloaded
        self._listings: dict[str, dict[str, list[str]]] = {}
        self._holders: dict[str, dict[str, list[str]]] = {}

    def find(self, name: str, base: str, split: str | None) -> tuple[str, ImageFile | NoImage]:
        """The image's id and place. `base` is the annotation file's folder, relative to the root.

        The id is the name with forward slashes and in the file's own letter case, so that two spellings of one file
        are one image, and a dataset splits the same way on every system.
        """
        name = posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))
        spellings = [name]
        if Path(name).is_absolute() and (real := Path(os.path.realpath(name))).is_relative_to(self.root):
            spellings, base = [real.relative_to(self.root).as_posix()], ""
        elif ":" in name[:2] or name.startswith("//"):
            # A path on the Windows machine where the captions were typed: its longest ending that exists here.
            parts = PureWindowsPath(name).parts
            spellings = ["/".join(parts[start:]) for start in range(1, len(parts))]
        elif name.startswith("/") or posixpath.normpath(posixpath.join(base, name)).split("/")[0] == "..":
            return name, NoImage(f"{name!r} {_OUTSIDE}")
        for spelling in spellings:
            found = self._search(spelling, base, split)
            if len(found) > 1:
                return name, NoImage(f"{name!r} could be {found[0]!r} or {found[1]!r}: write its full path")
            if found:
                depth = sum(part != ".." for part in spelling.split("/"))
                image_id = unicodedata.normalize("NFC", "/".join(found[0].split("/")[-depth:]))
                return image_id, ImageFile(self.root, found[0], self.downloaded)
        return name, NoImage(f"{name!r} is missing from the dataset's folder: correct the name, or see --data_dir")

    def _search(self, name: str, base: str, split: str | None) -> list[str]:
        """Look beside the annotations, then in the root, then one folder down from each (`imgs`, `train2017`)."""
        for start in (base, ""):
            if found := self._follow("", posixpath.normpath(posixpath.join(start, name))):
                return found
        for start in (base, ""):
            folders = self._subfolders_holding(start).get(_fold(name.split("/")[0]), [])
            if _split_named(base) and not start:
                # test/0.png is not the 0.png that train/metadata.csv lacks.
                folders = [folder for folder in folders if not _split_named(folder)]
            folders = [folder for folder in folders if split and _split_named(folder) == split] or folders
            if found := [path for folder in folders for path in self._follow(folder, name)]:
                return found
        return []

    def _follow(self, folder: str, name: str) -> list[str]:
        # Only names that a listing gave are joined, so ".." leads nowhere.
        paths = [folder]
        for part in name.split("/"):
            deeper = []
            for path in paths:
                alike = self._listing(path).get(_fold(part), [])
                deeper += [f"{path}/{entry}" if path else entry for entry in ([part] if part in alike else alike)]
            paths = deeper
        return paths

    def _listing(self, folder: str) -> dict[str, list[str]]:
        """A folder's entries by folded name. An image is also listed without its extension."""
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            _, folders, files = next(os.walk(self.root / folder), ("", [], []))
            for entry in sorted(folders + files):
                listing.setdefault(_fold(entry), []).append(entry)
                stem, dot, suffix = _fold(entry).rpartition(".")
                if dot + suffix in IMAGE_SUFFIXES:
                    listing.setdefault(stem, []).append(entry)
        return self._listings[folder]

    def _subfolders_holding(self, parent: str) -> dict[str, list[str]]:
        if parent not in self._holders:
            holders = self._holders[parent] = {}
            for name in visible_entries(self.root / parent)[0]:
                folder = posixpath.join(parent, name)
                for entry in self._listing(folder):
                    holders.setdefault(entry, []).append(folder)
        return self._holders[parent]

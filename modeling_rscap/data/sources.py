"""From what the user named (a folder, a file, a script or a Hub dataset) to annotation files and their folder."""

import logging
import re
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

lazy from huggingface_hub import snapshot_download

from ..errors import InputError
from .folder import DatasetFolder, visible_entries
from .options import DatasetOptions
from .splits import split_in_path
from .tables import CSV_SUFFIXES, JSON_SUFFIXES
lazy from .builder import load_builder_class

logger = logging.getLogger(__name__)

SUFFIXES = (*CSV_SUFFIXES, *JSON_SUFFIXES, ".parquet")
# In a folder, the first of these (depth, pattern) pairs to match any file gives the annotations.
_SEARCH_ORDER = (
    (0, "metadata.*"),
    (0, "dataset*.json"),
    (0, "*caption*"),
    (1, "metadata.*"),
    (1, "data/*"),
    (1, "annotations/*caption*"),
    (0, "*"),
    (1, "*"),
    (2, "*/metadata.*"),
    (2, "*.parquet"),
)
_NOT_ANNOTATIONS = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")


@dataclass
class Source:
    name: str
    folder: DatasetFolder
    files: dict[Path, str | None]  # each annotation file, with the split that its name gives
    published_images: int | None = None


def locate(options: DatasetOptions, aliases: dict[str, str]) -> Source:
    path = Path(options.dataset).expanduser()
    data_dir = Path(options.data_dir).expanduser() if options.data_dir else None
    if not path.exists():
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", options.dataset) or path.parent.exists() or _is_file_name(path):
            raise InputError(f"{options.dataset}: no such folder or file (a Hub dataset is named owner/name)")
        root = _download(options.dataset, options.data_dir)
        return Source(options.dataset, DatasetFolder(root, downloaded=True), _find_annotations(root, aliases))
    if path.suffix == ".py" and path.is_file():
        builder = load_builder_class(path)
        file = builder.find_annotations(data_dir)
        folder = DatasetFolder(file.parent)
        return Source(folder.root.name, folder, {folder.root / file.name: None}, builder.image_count)
    if data_dir is not None and not data_dir.is_dir():
        raise InputError(f"--data_dir {data_dir} is not a folder")
    if path.is_dir():
        path = path.resolve()
        files = _find_annotations(path, aliases)
        for file in files:
            if not file.resolve().is_relative_to(path):
                raise InputError(f"{file} is a link that leaves the dataset's folder: name the file itself to read it")
        return Source(path.name, DatasetFolder(data_dir or path), files)
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        raise InputError(
            f"cannot read {path.name} as annotations: give a {', '.join(SUFFIXES)} file or a folder. "
            'Save a spreadsheet as "CSV UTF-8", and unpack an archive first.'
        )
    parent = path.parent.resolve()
    name = parent.name if path.stem.lower().startswith(("metadata", "dataset", "captions")) else path.stem
    split = split_in_path(Path(path.name), aliases, whole_names=True)
    return Source(name, DatasetFolder(data_dir or parent), {parent / path.name: split})


def _is_file_name(path: Path) -> bool:
    return path.suffix.lower() in (*SUFFIXES, ".py")


def _download(repo: str, subfolder: str | None) -> Path:
    patterns = f"{subfolder.strip('/')}/*" if subfolder else None
    try:
        root = Path(snapshot_download(repo, repo_type="dataset", allow_patterns=patterns)).resolve()
    except Exception as error:  # the client's errors and its HTTP library's share no base class
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{repo} is not a folder or file here, and could not be read from the Hub: {reason} "
            "Check the name; a private dataset needs `hf auth login`."
        ) from error
    if subfolder and not (root / subfolder.strip("/")).is_dir():
        raise InputError(f"{repo} has no folder {subfolder!r} (--data_dir)")
    return root / subfolder.strip("/") if subfolder else root


def _files_at(folder: Path, depth: int) -> list[Path]:
    folders, files = visible_entries(folder)
    if depth:
        return [file for name in folders for file in _files_at(folder / name, depth - 1)]
    names = (name for name in files if name.lower().endswith(SUFFIXES))
    return [folder / name for name in names if name not in _NOT_ANNOTATIONS and (folder / name).is_file()]


def _find_annotations(folder: Path, aliases: dict[str, str]) -> dict[Path, str | None]:
    listed: dict[int, list[Path]] = {}
    for depth, pattern in _SEARCH_ORDER:
        if depth not in listed:
            listed[depth] = [file.relative_to(folder) for file in _files_at(folder, depth)]
        if found := [file for file in listed[depth] if fnmatch(file.as_posix().lower(), pattern)]:
            break
    else:
        raise InputError(
            f"found no annotations in {folder}. Add a metadata.csv or metadata.jsonl with the columns file_name and "
            'caption, or name the annotation file itself. Save a spreadsheet as "CSV UTF-8".'
        )
    splits = {file: split_in_path(file, aliases, whole_names=len(found) == 1) for file in found}
    # Several files are one dataset if each is a split, or a Parquet shard of one.
    parts = {(file.parent, split) if file.suffix == ".parquet" else file for file, split in splits.items()}
    names = set(splits.values())
    if len(parts) > 1 and (None in names or len(parts) > len(names)):
        raise InputError(
            f"{folder} holds several sets of annotations: {', '.join(map(str, found[:6]))}. Name the one to read, "
            "or its folder (--data_dir, in a Hub dataset). If they are splits, say which with --split_names."
        )
    if others := [file for file in listed[depth] if file not in splits]:
        logger.info("Reading %s, not %s", ", ".join(map(str, found[:6])), ", ".join(map(str, others[:6])))
    return {folder / file: split for file, split in splits.items()}

"""`rscap export`: writes exactly what `rscap push` would send."""

import argparse
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import InputError
from .captioner import MODEL_HELP
lazy from ..bundled import read_record
lazy from ..hub.card import CardDetails
lazy from ..hub.export import write_repository
lazy from ..hub.results import read_evaluations
lazy from ..loading import load_model, quieten_transformers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output_dir", type=Path, required=True, help="a new or empty folder")
    parser.add_argument("--repo", help="the Hub name for the card's snippets (default: the folder's name)")
    add_content_arguments(parser)


def add_content_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help=MODEL_HELP)
    add = parser.add_argument_group("the card").add_argument
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--evaluation", type=Path, default=[], metavar="FOLDER", help="outputs of `rscap evaluate`", **several)
    add("--widget", type=Path, default=[], metavar="IMAGE", help="images to publish with their captions", **several)
    add("--license", help="a Hub licence id, such as cc-by-4.0")
    add("--base_model", help="a Hub name (default: the backbone that training fetched)")
    add("--note", action="append", default=[], help="a paragraph of Markdown to show under the scores")


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.output_dir.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{arguments.output_dir} exists and is not an empty folder; name another --output_dir")
    write = prepare(arguments)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".draft-") as draft:
        write(Path(draft), arguments.repo or folder.name)
        # config.json is what makes it a model folder, so it comes last.
        for entry in sorted(Path(draft).iterdir(), key=lambda entry: entry.name == "config.json"):
            entry.rename(folder / entry.name)
    print(arguments.output_dir)
    return 0


def prepare(arguments: argparse.Namespace) -> Callable[[Path, str], None]:
    """Loads the model. The result writes it into a folder, under the name that its card is to use."""
    quieten_transformers()
    model, processor = load_model(arguments.model)
    own = read_record() if arguments.model is None else {}
    evaluations = [*own.get("evaluations", ()), *read_evaluations(arguments.evaluation, model)]
    notes = [*own.get("notes", ()), *arguments.note]

    def write(folder: Path, name: str) -> None:
        datasets = own.get("datasets", ())
        details = CardDetails(name, evaluations, datasets, arguments.base_model, arguments.license, notes)
        write_repository(folder, model, processor, details, arguments.widget)

    return write

"""`rscap push`: publishes a model on the Hugging Face Hub."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from .export_command import add_content_arguments, prepare
lazy from ..hub.push import Repository, full_name

PUBLIC_HELP = "make a new repository public; by default it is private"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repo", required=True, metavar="OWNER/NAME", help="created if it does not exist")
    parser.add_argument("--public", action="store_true", help=PUBLIC_HELP)
    add_content_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    name = full_name(arguments.repo)
    with TemporaryDirectory(prefix="rscap-push-") as folder:
        # Written first, so that a mistake in the model or the card leaves no empty repository behind.
        prepare(arguments)(Path(folder), name)
        repository = Repository.open(name, arguments.public)
        repository.upload(Path(folder), "Upload the model with rscap")
    print(repository.url)
    return 0

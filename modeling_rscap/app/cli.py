"""The `rscap` command. A subcommand's module is imported only when it is the one called."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import InputError

# Each has a module `<name>_command` with `add_arguments(parser)` and `run(arguments) -> exit status`.
COMMANDS = {
    "demo": "train on synthetic scenes and caption unseen ones, with no download",
    "train": "train an SFRC or PMM captioner",
    "caption": "caption images, folders and scenes",
    "evaluate": "score a model on a dataset and write a report",
    "score": "score a file of predictions",
    "data": "check or export a dataset",
    "export": "write a model as the files of a Hub repository",
    "push": "publish a model on the Hugging Face Hub",
    "serve": "serve a model as a web page and an API",
}


def build_parser(called: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rscap", description="Remote-sensing image captioning.")
    parser.add_argument("--version", action="version", version=f"rscap {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == called:
            module = importlib.import_module(f"{__package__}.{name}_command")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = build_parser(words[0] if words else None).parse_args(words)
    notes = logging.getLogger("modeling_rscap")
    handler = logging.StreamHandler()
    notes.addHandler(handler)
    notes.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        return int(arguments.run(arguments))
    except BrokenPipeError:
        # The reader (`| head`) has what it wanted; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"rscap: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("rscap: interrupted", file=sys.stderr)
        return 130
    finally:
        notes.removeHandler(handler)

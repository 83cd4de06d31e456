"""Rewrites the cards in this folder with `rscap export`, which makes a user's card too.

    python model_cards/regenerate.py [--sfrc MODEL EVALUATION...] [--pmm MODEL EVALUATION...] [--note TEXT]

The bundled model's card is always rewritten; its evaluations and notes are packed with it.
"""

import argparse
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from modeling_rscap.app.cli import main as rscap

FOLDER = Path(__file__).parent
METHODS = ("sfrc", "pmm")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for method in METHODS:
        parser.add_argument(f"--{method}", nargs="+", metavar="FOLDER", help="a model, then its evaluations")
    arguments, card_flags = parser.parse_known_args(argv)
    cards: dict[str, list[str]] = {}
    for method in METHODS:
        if folders := getattr(arguments, method):
            model, *evaluations = folders
            cards[f"rscap-{method}"] = [
                "--model",
                model,
                *(f"--evaluation={each}" for each in evaluations),
                *card_flags,
            ]
    cards["rscap-bundled"] = []
    for name, flags in cards.items():
        with TemporaryDirectory() as scratch:
            if status := rscap(["export", "--output_dir", f"{scratch}/{name}", *flags]):
                return status
            shutil.copyfile(Path(scratch, name, "README.md"), FOLDER / f"{name}.md")
    return 0


if __name__ == "__main__":
    sys.exit(main())

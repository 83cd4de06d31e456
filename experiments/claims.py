"""Tests each claim of the papers by a paired bootstrap, once both its runs are scored, and adds it to `claims.csv`.

python -m experiments.claims --work FOLDER
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from experiments.grid import GRID, Experiment
from experiments.run import append_row, read_rows
from modeling_rscap.metrics.measurement import Measurement, Statistic, compare

DIFFERENCES = Path(__file__).with_name("claims.csv")
# what is said to help: (the variant with it, the variant without)
PAIRS = {
    "PMM: the memory, with DF": ("UpDown + DF + PMM", "UpDown + DF"),
    "PMM: the memory, without DF": ("UpDown + PMM", "UpDown"),
    "PMM: DF": ("UpDown + DF", "UpDown"),
    "PMM: the memory and DF": ("UpDown + DF + PMM", "UpDown"),
    "PMM: the printed update over the NTM's": ("UpDown + DF + PMM", "NTM update"),
    "PMM: a memory 512 wide over 256": ("UpDown + DF + PMM", "memory 256 wide"),
    "PMM: a memory 512 wide over 128": ("UpDown + DF + PMM", "memory 128 wide"),
    "SFRC: pre-training, cut short": ("SFRC", "No SSL"),
    "SFRC: self-ensemble and self-distillation": ("No SSL", "No SE and SD"),
    "SFRC: self-critical training": ("No SSL", "No SC"),
    "SFRC: all the captions over 80%": ("No SSL", "80%"),
    "SFRC: all the captions over 60%": ("No SSL", "60%"),
}


@dataclass(frozen=True)
class Claim:
    title: str
    first: Experiment
    second: Experiment


CLAIMS = [
    Claim(title, first, second)
    for title, (with_it, without) in PAIRS.items()
    for first in GRID
    for second in GRID
    if (first.variant, second.variant, first.dataset) == (with_it, without, second.dataset)
]


def compare_runs(claims: Sequence[Claim], work: Path, differences: Path = DIFFERENCES) -> None:
    done = {(row["first"], row["second"]) for row in read_rows(differences)}
    for claim in claims:
        names = claim.first.name, claim.second.name
        files = [work / f"{name}.test" / "predictions.json" for name in names]
        if names not in done and all(file.exists() for file in files):
            gap = compare(_measurement(files[0]), _measurement(files[1]))["cider_d"]
            figures = dict(zip(("cider_d", "low", "high"), (gap["difference"], *gap["interval"]), strict=True))
            row = {"first": names[0], "second": names[1], **{name: round(figures[name], 4) for name in figures}}
            append_row(differences, row)


def _measurement(predictions: Path) -> Measurement:
    scores = [entry["cider_d"] for entry in json.loads(predictions.read_bytes())]
    return Measurement(len(scores), {"cider_d": Statistic.mean_of(scores)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, required=True, help="as given to experiments.run")
    compare_runs(CLAIMS, parser.parse_args().work)

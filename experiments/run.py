"""Trains and scores each experiment that `results.csv` does not hold yet, and adds its row.

    python -m experiments.run --data FOLDER --work FOLDER [--only 'fast.pmm.*' ...]

`--data` holds the three datasets. Run the same command to go on after a stop, or several at once to share the work.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from experiments.grid import DATASETS, GRID, Experiment

RESULTS = Path(__file__).with_name("results.csv")
METRICS = ("bleu_1", "bleu_4", "meteor", "rouge_l", "cider_d")


def read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())) if path.exists() else []


def append_row(path: Path, row: dict[str, Any]) -> None:
    with path.open("a", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(row), lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerow(row)


def run_experiment(experiment: Experiment, data: Path, work: Path) -> dict[str, Any]:
    folder, protocol = DATASETS[experiment.dataset]
    model, scores = work / experiment.name, work / f"{experiment.name}.test"
    dataset = ["--dataset", str(data / folder), "--protocol", protocol]
    commit = _commit()
    settings = ["--recipe", experiment.recipe, "--seed", str(experiment.seed), *experiment.flags.split()]
    train = ["train", experiment.method, *dataset, "--output_dir", str(model), *settings]
    seconds = _rscap_timed(train, work / f"{experiment.name}.seconds")
    _rscap(["evaluate", "--model", str(model), *dataset, "--output_dir", str(scores), "--baseline", "--meteor"])

    results = json.loads((scores / "metrics.json").read_bytes())
    if results["unavailable"]:
        sys.exit(f"{experiment.name}: {results['unavailable']}")
    history = json.loads((model / "history.json").read_bytes())
    row = {
        "name": experiment.name,
        **{key: getattr(experiment, key) for key in ("recipe", "method", "dataset", "variant", "seed")},
        "protocol": protocol,
        "backbone": yaml.safe_load((model / "settings.yaml").read_bytes())["backbone"],
    }
    kept = max(entry.get("eval_kept_cider_d", 0) for log in history.values() for entry in log)
    figures = {"validation_cider_d": kept}
    for metric in METRICS:
        low, high = results["intervals"][metric]
        figures |= {metric: results["scores"][metric], f"{metric}_low": low, f"{metric}_high": high}
    figures["baseline_cider_d"] = results["baseline"]["scores"]["cider_d"]
    figures |= {name: results["diagnostics"][name] for name in ("distinct", "ends_in_function_word")}
    cost = {"minutes": round(seconds / 60, 1), "threads": os.environ.get("OMP_NUM_THREADS", os.cpu_count())}
    return row | {name: round(value, 4) for name, value in figures.items()} | cost | {"commit": commit}


def _rscap(arguments: Sequence[str]) -> None:
    subprocess.run([sys.executable, "-m", "modeling_rscap", *arguments], check=True, stdout=subprocess.DEVNULL)


def _rscap_timed(arguments: Sequence[str], clock: Path) -> float:
    """`clock` holds the seconds of earlier launches. It is kept up as the command runs, so a kill loses few."""
    start = time.monotonic() - (float(clock.read_text() or 0) if clock.exists() else 0)
    with ThreadPoolExecutor() as pool:
        job = pool.submit(_rscap, arguments)
        while wait([job], timeout=1).not_done:
            clock.write_text(str(time.monotonic() - start))
        job.result()
    return time.monotonic() - start


def _commit() -> str:
    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=Path(__file__).parents[1], text=True).strip()

    return git("rev-parse", "--short", "HEAD") + "+changes" * bool(git("status", "--porcelain", "modeling_rscap"))


def run_grid(experiments: Sequence[Experiment], data: Path, work: Path, results: Path = RESULTS) -> None:
    work.mkdir(parents=True, exist_ok=True)
    for experiment in experiments:
        with suppress(Timeout), FileLock(work / f"{experiment.name}.lock", timeout=0):
            if any(row["name"] == experiment.name for row in read_rows(results)):
                continue
            row = run_experiment(experiment, data, work)
            with FileLock(work / "results.lock"):
                append_row(results, row)
            print(f"{experiment.name}: CIDEr-D {row['cider_d']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="where the models and their evaluations go")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="recipe.method.dataset.seed")
    options = parser.parse_args()
    for pattern in options.only:
        if not (chosen := [experiment for experiment in GRID if fnmatch(experiment.name, pattern)]):
            parser.error(f"no experiment is named like {pattern}; names look like {GRID[0].name} or {GRID[-1].name}")
        run_grid(chosen, options.data, options.work)


if __name__ == "__main__":
    main()

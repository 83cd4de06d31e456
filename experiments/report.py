"""Rewrites the tables of docs/results.md and the README, and the few-shot curve, from the CSV files beside this one.

python -m experiments.report
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from jinja2 import Template

from experiments.claims import CLAIMS, DIFFERENCES, Claim
from experiments.grid import DATASETS, FEW_SHOT_IMAGES, GRID, UCM_TRAINING_IMAGES, Experiment
from experiments.run import RESULTS, read_rows

FOLDER = Path(__file__).parent
ROOT = FOLDER.parent
TITLES = dict(zip(DATASETS, ("UCM", "Sydney", "RSICD random", "RSICD official"), strict=True))
METRICS = {"bleu_4": "BLEU-4", "meteor": "METEOR", "rouge_l": "ROUGE-L", "cider_d": "CIDEr-D"}
WHOLE_METHOD = {"pmm": "UpDown + DF + PMM", "sfrc": "SFRC"}
NOT_RUN = "not run"

Rows = list[dict[str, str]]


def select(rows: Rows, **wanted: str) -> Rows:
    return [row for row in rows if wanted.items() <= row.items()]


def mean(rows: Rows, column: str) -> float:
    return fmean(float(row[column]) for row in rows)


def percent(rows: Rows, column: str = "cider_d") -> str:
    return f"{100 * mean(rows, column):.1f}" if rows else NOT_RUN


def interval(rows: Rows) -> str:
    return f"{100 * mean(rows, 'cider_d_low'):.0f} to {100 * mean(rows, 'cider_d_high'):.0f}"


def table(heading: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heading, ["---"] * len(heading), *lines))


def headline(rows: Rows, printed: Rows) -> str:
    lines = []
    for recipe, method in dict.fromkeys((each.recipe, each.method) for each in GRID if not each.variant):
        runs = [select(rows, recipe=recipe, method=method, dataset=dataset, variant="") for dataset in DATASETS]
        cells = [percent(each) + f" ({len(each)})" * bool(each) for each in runs]
        lines.append([f"**rscap {method.upper()}, `{recipe}`** (seeds)", *cells])
    runs = [select(rows, recipe="fast", dataset=dataset, variant="") for dataset in DATASETS]
    lines.append(["nearest neighbours, on `fast`'s features", *(percent(each, "baseline_cider_d") for each in runs)])
    for method, variant in WHOLE_METHOD.items():
        figures = {row["dataset"]: row["cider_d"] for row in select(printed, variant=variant)}
        cells = [f"{float(figures[dataset]):.1f}" if dataset in figures else "" for dataset in DATASETS]
        lines.append([f"{method.upper()}, as printed", *cells])
    return table(["test CIDEr-D x 100", *TITLES.values()], lines)


def recipes(rows: Rows) -> str:
    lines = []
    for recipe, method, dataset in dict.fromkeys((e.recipe, e.method, e.dataset) for e in GRID if not e.variant):
        if runs := select(rows, recipe=recipe, method=method, dataset=dataset, variant=""):
            scores = [percent(runs, metric) for metric in METRICS]
            seeds = ", ".join(percent([run]) for run in runs)
            name = f"{method.upper()}, `{recipe}`"
            others = [percent(runs, column) for column in ("validation_cider_d", "baseline_cider_d")]
            lines.append([name, TITLES[dataset], *scores, interval(runs), seeds, *others])
    heading = ["model", "dataset", *METRICS.values(), "95% interval", "each seed", "validation", "nearest neighbours"]
    return table(heading, lines)


def few_shot_runs(rows: Rows) -> dict[int, Rows]:
    variants = {images: f"{images} images" for images in FEW_SHOT_IMAGES} | {UCM_TRAINING_IMAGES: ""}
    pmm = select(rows, recipe="fast", method="pmm", dataset="ucm")
    return {images: runs for images, variant in variants.items() if (runs := select(pmm, variant=variant))}


def few_shot(rows: Rows) -> str:
    lines = [
        [f"{images:,}", percent(runs), interval(runs), percent(runs, "baseline_cider_d")]
        for images, runs in few_shot_runs(rows).items()
    ]
    return table(["captioned images", "PMM, `fast`", "95% interval", "nearest neighbours"], lines)


def curve(rows: Rows) -> str:
    runs = few_shot_runs(rows)
    least, most = FEW_SHOT_IMAGES[0], UCM_TRAINING_IMAGES
    across = {images: round(70 + 420 * math.log(images / least, most / least)) for images in runs}
    lines = [
        (label, colour, [(across[images], round(260 - 60 * mean(runs[images], column))) for images in runs])
        for label, colour, column in (
            ("PMM", "#0072b2", "cider_d"),
            ("nearest neighbours", "#d55e00", "baseline_cider_d"),
        )
    ]
    return Template((FOLDER / "curve.svg").read_text(), keep_trailing_newline=True).render(across=across, lines=lines)


def as_printed(printed: Rows, experiment: Experiment) -> Rows:
    return select(printed, method=experiment.method, dataset=experiment.dataset, variant=experiment.variant)


def reproduction(rows: Rows, printed: Rows) -> str:
    def line(experiment: Experiment) -> list[str]:
        ours = select(rows, name=experiment.name)
        theirs = as_printed(printed, experiment)
        remark = ", brief pre-training" * ("--pretrain_epochs" in experiment.flags)
        remark += ", no pre-training" * ("--no-pretrain" in experiment.flags and experiment.variant != "No SSL")
        return [
            f"{experiment.method.upper()}: {experiment.variant}{remark}",
            TITLES[experiment.dataset],
            " / ".join(f"{float(theirs[0][metric]):.1f}" for metric in METRICS) if theirs else "",
            " / ".join(percent(ours, metric) for metric in METRICS) + f" ({interval(ours)})" if ours else NOT_RUN,
            *(percent(ours, column) if ours else "" for column in ("validation_cider_d", "baseline_cider_d")),
        ]

    heading = ["variant", "dataset", "printed", "ours", "validation", "nearest neighbours"]
    return table(heading, (line(each) for each in GRID if each.recipe == "paper"))


def claims(differences: Rows, printed: Rows) -> str:
    def line(claim: Claim, ours: Rows) -> list[str]:
        # The paper takes each part away from the whole method; our other variants all lack pre-training.
        whole = replace(claim.first, variant="SFRC") if claim.first.method == "sfrc" else claim.first
        first, second = as_printed(printed, whole), as_printed(printed, claim.second)
        theirs = f"{mean(first, 'cider_d') - mean(second, 'cider_d'):+.1f}" if first and second else ""
        gain, low, high = (100 * mean(ours, column) for column in ("cider_d", "low", "high"))
        verdict = "**helps**" if low > 0 else "**harms**" if high < 0 else "within noise"
        return [claim.title, TITLES[claim.first.dataset], theirs, f"{gain:+.1f}", f"{low:+.0f} to {high:+.0f}", verdict]

    measured = ((claim, select(differences, first=claim.first.name, second=claim.second.name)) for claim in CLAIMS)
    heading = ["gain in CIDEr-D from", "dataset", "printed", "ours", "95% interval", "here"]
    return table(heading, (line(claim, ours) for claim, ours in measured if ours))


def pages(rows: Rows) -> dict[Path, str]:
    """Each file as it should be. A table goes between `<!-- table: NAME -->` and `<!-- end -->`."""
    printed = read_rows(FOLDER / "printed.csv")
    tables = {
        "headline": headline(rows, printed),
        "recipes": recipes(rows),
        "few-shot": few_shot(rows),
        "reproduction": reproduction(rows, printed),
        "claims": claims(read_rows(DIFFERENCES), printed),
    }
    marked = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return {ROOT / "docs/few-shot.svg": curve(rows)} | {
        page: marked.sub(lambda found: f"{found[1]}{tables[found[2]]}\n{found[3]}", page.read_text(encoding="utf-8"))
        for page in (ROOT / "README.md", ROOT / "docs/results.md")
    }


if __name__ == "__main__":
    for path, text in pages(read_rows(RESULTS)).items():
        path.write_text(text, encoding="utf-8")

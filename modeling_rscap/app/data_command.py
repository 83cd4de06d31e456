"""`rscap data check` and `rscap data export`."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from ..data import CheckReport, Corpus, DatasetOptions, add_dataset_arguments, check_corpus, load_corpus
lazy from ..data.export import export_corpus


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest="action", metavar="ACTION")

    def add_action(name: str, summary: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_dataset_arguments(action, positional=True)
        return action

    check = add_action("check", "count the splits and list every problem; exit with 1 if one would stop training")
    check.add_argument("--json", action="store_true", help="print the result as JSON")
    export = add_action("export", "write Parquet files and a card that datasets.load_dataset opens")
    export.add_argument("--output_dir", type=Path, required=True, metavar="FOLDER", help="a new or empty folder")


def run(arguments: argparse.Namespace) -> int:
    corpus = load_corpus(DatasetOptions.from_arguments(arguments))
    if arguments.action == "export":
        print(export_corpus(corpus, arguments.output_dir))
        return 0
    report = check_corpus(corpus)
    print(_as_json(corpus, report) if arguments.json else _as_text(corpus, report))
    return 0 if report.usable else 1


def _caption_counts(corpus: Corpus) -> dict[str, int]:
    return {name: sum(len(sample.captions) for sample in samples) for name, samples in corpus.splits.items()}


def _as_json(corpus: Corpus, report: CheckReport) -> str:
    result = {
        "dataset": corpus.name,
        "protocol": corpus.protocol,
        "split_seed": corpus.split_seed,
        "annotation_hash": corpus.annotation_hash,
        "splits": {name: len(samples) for name, samples in corpus.splits.items()},
        "captions": _caption_counts(corpus),
        "usable": report.usable,
        "problems": [{**asdict(problem), "fatal": problem.fatal} for problem in report.problems],
    }
    return json.dumps(result, indent=2)


def _as_text(corpus: Corpus, report: CheckReport) -> str:
    seed = f" with seed {corpus.split_seed}" if corpus.protocol == "random" else ""
    lines = [f"{corpus.name}: {corpus.protocol} split{seed}"]
    for name, captions in _caption_counts(corpus).items():
        lines.append(f"  {name:<10} {len(corpus.splits[name]):>7} images {captions:>8} captions")
    # Seeing one caption is the quickest way to notice that the wrong column was read.
    example = min((sample for samples in corpus.splits.values() for sample in samples), key=lambda sample: sample.id)
    lines.append(f"example: {example.id!r}: {next(iter(example.captions), '').strip()!r}")
    lines.append(f"annotation hash: {corpus.annotation_hash}")
    return "\n".join([*lines, report.summary() or "no problems found"])

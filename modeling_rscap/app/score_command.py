"""`rscap score`: anyone's predictions against a dataset's references."""

import argparse
from pathlib import Path

from ..data import DatasetOptions, add_dataset_arguments, load_corpus
from .evaluation.predictions import predictions_for
from .evaluation.scorer import SplitScorer, add_scoring_arguments
from .evaluation.summary import print_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "predictions", type=Path, help="JSON, JSON Lines or CSV with image and caption, or COCO's results format"
    )
    parser.add_argument("--against", type=Path, metavar="FILE", help="other predictions, for a paired comparison")
    add_dataset_arguments(parser)
    add_scoring_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    options = DatasetOptions.from_arguments(arguments)
    corpus = load_corpus(options)
    scorer = SplitScorer(corpus, arguments)
    paths = [path for path in (arguments.predictions, arguments.against) if path]
    captions = [predictions_for(path, options, corpus, scorer.samples) for path in paths]
    # Two runs' files are often both predictions.json.
    names = [path.name for path in paths] if len({path.name for path in paths}) == len(paths) else map(str, paths)
    first, *others = map(scorer.score, names, captions, strict=True)
    results = {**first.results, "protocol": scorer.protocol(decoding=None)}
    if others:
        results["against"] = first.compared_with(others[0])
    print_results(results, arguments.json)
    return 0

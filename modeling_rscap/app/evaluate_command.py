"""`rscap evaluate`: caption a split with a model, score it, and write a report."""

import argparse
import json
import logging
from pathlib import Path
from typing import Any

from ..data import DatasetOptions, add_dataset_arguments
from ..errors import InputError
from .captioner import MODEL_HELP, Captioner, add_generation_arguments, generation_options
from .evaluation import held_out
from .evaluation.curves import read_curves
from .evaluation.report import render_report
from .evaluation.scorer import Scored, SplitScorer, add_scoring_arguments
from .evaluation.summary import print_results
lazy from ..data.features import weights_digest
lazy from .evaluation.model_run import ModelRun

logger = logging.getLogger(__name__)

OUTPUTS = METRICS, PREDICTIONS, BASELINE, REPORT = ("metrics.json", "predictions.json", "baseline.json", "report.html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help=MODEL_HELP)
    add("--output_dir", required=True, type=Path, help=f"where {METRICS}, {PREDICTIONS} and {REPORT} go")
    add("--baseline", action="store_true", help="compare with nearest-neighbour consensus on the same features")
    add(
        "--seen_images",
        choices=("refuse", "skip", "score"),
        default="refuse",
        help="what to do with images that the model was trained on (default: refuse)",
    )
    add("--device", help="such as cpu or cuda (default: the best there is)")
    add("--cache_dir", type=Path, help="where features are kept (default: $RSCAP_CACHE or ~/.cache/rscap)")
    add("--cache_gb", type=float, help="the feature cache's size cap")
    add_dataset_arguments(parser)
    add_scoring_arguments(parser)
    add_generation_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    # These two mistakes need no wait for torch.
    DatasetOptions.from_arguments(arguments)
    _require_replaceable(arguments.output_dir)
    captioner = Captioner.load(arguments.model, arguments.device)
    corpus = held_out.load_as_trained(captioner, arguments)
    cache = {name: value for name in ("cache_dir", "cache_gb") if (value := getattr(arguments, name)) is not None}
    work = ModelRun(captioner, corpus, generation_options(arguments), cache)
    decoding = work.decoding()
    digests = held_out.digests_of(corpus, corpus.split(arguments.split))
    seen = held_out.seen_in_training(captioner, corpus, arguments.split, digests)
    left_out = set(seen if arguments.seen_images == "skip" else ())
    if (seen and arguments.seen_images == "refuse") or len(left_out) == len(digests):
        raise held_out.refusal(seen, len(digests), captioner.model.config.training_data or {})
    scorer = SplitScorer(corpus, arguments, left_out)
    neighbours = work.baseline_images({s.id: digests[s.id] for s in scorer.samples}) if arguments.baseline else None
    arguments.output_dir.mkdir(parents=True, exist_ok=True)

    features = work.features(scorer.samples, digests)
    captions = work.captions(features)
    folder = Path(arguments.model) if arguments.model and Path(arguments.model).is_dir() else None
    model = scorer.score(folder.resolve().name if folder else arguments.model or "bundled", [c.text for c in captions])
    results: dict[str, Any] = {**model.results, "protocol": scorer.protocol(decoding)}
    results["protocol"] |= {
        "images_seen_in_training": len(seen) - len(left_out),
        "images_left_out": len(left_out),
        "model_training_data": captioner.model.config.training_data,
        "model_weights": weights_digest(captioner.model),
    }
    baseline = scorer.score("baseline", work.baseline_captions(features, *neighbours)) if neighbours else None
    if baseline:
        results["baseline"] = model.compared_with(baseline)
    examples = work.examples(scorer.samples, captions, model, baseline)
    files = {
        METRICS: _json(results),
        PREDICTIONS: _predictions(scorer, model),
        REPORT: render_report(results, read_curves(folder / "history.json") if folder else [], examples),
    }
    if baseline:
        files[BASELINE] = _predictions(scorer, baseline)
    (arguments.output_dir / BASELINE).unlink(missing_ok=True)
    for name, text in files.items():
        (arguments.output_dir / name).write_text(text, encoding="utf-8")
    print_results(results, arguments.json)
    logger.info("The report is %s", arguments.output_dir / REPORT)
    return 0


def _require_replaceable(folder: Path) -> None:
    """An earlier evaluation may be replaced, but not someone's own files that have the same names."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--output_dir {folder} is a file: name a folder")
    present = [name for name in OUTPUTS if (folder / name).exists()]
    if present and not (METRICS in present and b'"images_seen_in_training"' in (folder / METRICS).read_bytes()):
        raise InputError(f"{folder} holds {', '.join(present)}, not from an evaluation: name another --output_dir")


def _predictions(scorer: SplitScorer, system: Scored) -> str:
    scores = system.measurement.per_image()
    return _json(
        [
            {"image": sample.id, "caption": caption, **{name: float(scores[name][index]) for name in scores}}
            for index, (sample, caption) in enumerate(zip(scorer.samples, system.captions, strict=True))
        ]
    )


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"

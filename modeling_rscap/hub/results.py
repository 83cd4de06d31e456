"""The scores that a card shows. They come only from the `metrics.json` that `rscap evaluate` writes."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult

from ..data.features import weights_digest
from ..errors import InputError
from ..models.captioner import CaptionerModel
from .credits import title_of

Evaluation = dict[str, Any]  # "scores", "intervals" and "protocol", as in metrics.json

_SPLIT_FACTS = ("protocol", "split_seed", "annotation_hash", "images", "images_left_out")


def read_evaluations(paths: Iterable[Path], model: CaptionerModel) -> list[Evaluation]:
    """Each path is an evaluation's folder or its `metrics.json`."""
    evaluations = []
    for path in paths:
        try:
            results = json.loads((path / "metrics.json" if path.is_dir() else path).read_bytes())
            evaluation = {key: results[key] for key in ("scores", "intervals", "protocol")}
            weights, seen = (results["protocol"][key] for key in ("model_weights", "images_seen_in_training"))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not the output of `rscap evaluate`: {error!r}") from error
        if weights != weights_digest(model):
            raise InputError(f"{path} scores a model with other weights. Run `rscap evaluate` on this one.")
        if seen:
            raise InputError(
                f"{path} scores {seen:,} images that the model was trained on, which a card would pass off as a "
                "result. Evaluate again with --seen_images skip."
            )
        evaluations.append(evaluation)
    return evaluations


def metric_name(metric: str) -> str:
    return metric.upper().replace("_", "-").replace("CIDER", "CIDEr")


def dataset_id(name: str) -> str:
    """In the letters that the Hub allows in a dataset's name."""
    return re.sub(r"[^\w./-]+", "-", title_of(name), flags=re.ASCII).strip("-.") or "unnamed"


def model_index(evaluations: Iterable[Evaluation]) -> list[EvalResult]:
    return [
        EvalResult(
            task_type="image-to-text",
            task_name="Image Captioning",
            dataset_type=dataset_id(record["dataset"]),
            dataset_name=title_of(record["dataset"]),
            dataset_config=protocol_name(record),
            dataset_split=record["split"],
            dataset_revision=record["annotation_hash"],
            dataset_args={key: record[key] for key in _SPLIT_FACTS if record[key] is not None},
            metric_type=metric,
            metric_name=metric_name(metric),
            metric_value=round(value, 4),
            metric_args={**record["decoding"], "document_frequencies": record["document_frequencies"]},
        )
        for record, scores in ((each["protocol"], each["scores"]) for each in evaluations)
        for metric, value in scores.items()
    ]


def protocol_name(record: dict[str, Any]) -> str:
    return f"random, seed {record['split_seed']}" if record["protocol"] == "random" else record["protocol"]

"""The caption metrics as an `evaluate` module. `evaluate` runs a copy of this file, so its imports are absolute."""

from typing import Any

import datasets
import evaluate

from modeling_rscap.metrics import measure

_INPUTS = """
Args:
    predictions: one raw caption for each image.
    references: a list of raw captions for each image, or a single one.
    per_image: also return each image's scores, under "per_image".
    intervals: also return 95% bootstrap intervals, under "intervals".
    metrics, document_frequencies, spice_jars, java_timeout: as in `modeling_rscap.metrics.measure`.
Returns:
    bleu_1 to bleu_4, rouge_l and cider_d, unless `metrics` names others.
"""


class CaptionMetrics(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="BLEU, ROUGE-L and CIDEr-D for image captions, equal to pycocoevalcap's, without Java.",
            citation="",
            inputs_description=_INPUTS,
            features=[
                datasets.Features({"predictions": text, "references": references})
                for references in (datasets.Sequence(text), text)
            ],
        )

    def _compute(
        self,
        predictions: list[str],
        references: list[list[str]],
        per_image: bool = False,
        intervals: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        measurement = measure(list(predictions), list(references), **options)
        result: dict[str, Any] = measurement.scores()
        if per_image:
            result["per_image"] = {name: scores.tolist() for name, scores in measurement.per_image().items()}
        if intervals:
            result["intervals"] = measurement.intervals()
        return result

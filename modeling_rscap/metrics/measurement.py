"""Per-image statistics, and all that follows from them: scores, bootstrap intervals and paired comparisons."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .ngrams import Floats

RESAMPLES = 2000


@dataclass(frozen=True)
class Statistic:
    """`rows` is `[images, k]`. `formula` turns the sum of any choice of rows, `[..., k]`, into their score."""

    rows: Floats
    formula: Callable[[Floats], Floats]

    @classmethod
    def mean_of(cls, scores: ArrayLike) -> Self:
        values = np.asarray(scores, dtype=np.float64)
        return cls(np.column_stack([values, np.ones_like(values)]), lambda totals: totals[..., 0] / totals[..., 1])


@dataclass(frozen=True)
class Measurement:
    """One system's captions, measured. `unavailable` says why a metric that was asked for is absent."""

    images: int
    statistics: dict[str, Statistic]
    unavailable: dict[str, str] = field(default_factory=dict)

    def scores(self) -> dict[str, float]:
        return {name: float(each.formula(each.rows.sum(axis=0))) for name, each in self.statistics.items()}

    def per_image(self) -> dict[str, Floats]:
        return {name: each.formula(each.rows) for name, each in self.statistics.items()}

    def intervals(self, resamples: int = RESAMPLES, seed: int = 0) -> dict[str, tuple[float, float]]:
        """95% percentile intervals over images. Document frequencies stay those of the whole set."""
        return {name: _central_95(scores) for name, scores in self.resample(resamples, seed).items()}

    def resample(self, resamples: int, seed: int) -> dict[str, Floats]:
        """Scores of sets drawn with replacement. The draws depend only on the seed and the number of images."""
        if self.images < 2:
            raise InputError("a bootstrap needs at least two images")
        random = np.random.default_rng(seed)
        totals = {name: np.empty((resamples, each.rows.shape[1])) for name, each in self.statistics.items()}
        for resample in range(resamples):
            drawn = np.bincount(random.integers(self.images, size=self.images), minlength=self.images).astype(float)
            for name, each in self.statistics.items():
                totals[name][resample] = drawn @ each.rows
        return {name: each.formula(totals[name]) for name, each in self.statistics.items()}


class Difference(TypedDict):
    difference: float
    interval: tuple[float, float]
    p_value: float


def compare(
    first: Measurement, second: Measurement, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, Difference]:
    """`first` minus `second`, by a paired bootstrap. Both must cover the same images in the same order."""
    if first.images != second.images:
        raise InputError(f"a paired comparison needs the same images, not {first.images} and {second.images}")
    first_scores, second_scores = first.scores(), second.scores()
    first_draws, second_draws = first.resample(resamples, seed), second.resample(resamples, seed)
    differences = {}
    for name in (name for name in first_scores if name in second_scores):
        gaps = first_draws[name] - second_draws[name]
        smaller_tail = min(int((gaps <= 0).sum()), int((gaps >= 0).sum()))
        differences[name] = Difference(
            difference=first_scores[name] - second_scores[name],
            interval=_central_95(gaps),
            p_value=min(1.0, 2 * (smaller_tail + 1) / (resamples + 1)),
        )
    return differences


def _central_95(values: Floats) -> tuple[float, float]:
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)

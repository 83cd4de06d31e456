"""A run's `history.json` as the lines that the report draws."""

import json
import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

logger = logging.getLogger(__name__)

PLOTTED = {"loss": "training loss", "reward": "reward", "eval_cider_d": "validation CIDEr-D"}
MAX_POINTS = 300


@dataclass(frozen=True)
class Curve:
    title: str
    steps: np.ndarray
    values: np.ndarray

    def points(self, width: float, height: float) -> list[tuple[float, float]]:
        """The line in a box whose origin is at the top left."""
        shown = np.unique(np.linspace(0, len(self.steps) - 1, MAX_POINTS).round().astype(int))
        across, down = width * _spread(self.steps)[shown], height * (1 - _spread(self.values)[shown])
        return list(zip(across.round(1).tolist(), down.round(1).tolist(), strict=True))


def read_curves(path: Path) -> list[Curve]:
    """No curves if the file is absent or damaged: the scores do not depend on it."""
    if not path.is_file():
        return []
    curves = []
    try:
        for stage, rows in json.loads(path.read_bytes()).items():
            for key, label in PLOTTED.items():
                points = [
                    (row["step"], row[key]) for row in rows if row.get(key) is not None and math.isfinite(row[key])
                ]
                if points:
                    curves.append(Curve(f"{stage.replace('_', ' ')}: {label}", *np.array(points, dtype=float).T))
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        logger.warning("the report has no training curves, because %s cannot be read: %r", path, error)
        return []
    return curves


def _spread(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / np.ptp(values) if np.ptp(values) else np.full(len(values), 0.5)

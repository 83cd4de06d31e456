"""Nearest-neighbour consensus: the caption that an image's look-alikes in the training split agree on."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from tqdm import tqdm

from ...metrics import CiderD, tokenize

NEIGHBOURS = 12
TEMPERATURE = 0.08
_IMAGES_PER_BATCH = 32


def consensus_captions(
    features: np.ndarray, training_features: np.ndarray, training_captions: Sequence[Sequence[str]]
) -> list[str]:
    """Features are pooled: `[images, channels]`. Each result is one of the raw training captions."""
    centre = training_features.mean(axis=0)
    queries, keys = _unit(features - centre), _unit(training_features - centre)
    tokens = cache(tokenize)
    cider = CiderD([[tokens(text) for text in texts] for texts in training_captions])
    chosen = []
    for start in tqdm(range(0, len(queries), _IMAGES_PER_BATCH), "baseline", leave=False, disable=None):
        for cosines in queries[start : start + _IMAGES_PER_BATCH] @ keys.T:
            neighbours = np.argsort(-cosines, kind="stable")[:NEIGHBOURS]
            # A softmax, less its denominator, which cannot change the winner.
            weights = np.exp((cosines[neighbours] - cosines.max()) / TEMPERATURE)
            texts = list(dict.fromkeys(text for image in neighbours for text in training_captions[image]))
            scores = cider.score([tokens(text) for text in texts] * len(neighbours), neighbours.repeat(len(texts)))
            chosen.append(texts[(weights @ scores.reshape(len(neighbours), len(texts))).argmax()])
    return chosen


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

"""A model and its processor as the commands use them: images in, text out. Torch loads with the model."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
lazy import torch

from ..errors import InputError
lazy from ..data.features import encoder_batch_size
lazy from ..loading import load_model, quieten_transformers

if TYPE_CHECKING:  # not lazy: a dataclass would load them to read its annotations
    from torch import Tensor

    from ..models.captioner import CaptionerModel
    from ..models.processing import CaptionProcessor

MODEL_HELP = "a model's folder, or its name on the Hub (default: the bundled model)"
GENERATION_FLAGS = {
    "num_beams": (int, "the width of the beam search; 1 is greedy"),
    "max_new_tokens": (int, "the most words in a caption"),
    "length_penalty": (float, "beams are ranked by log-probability / length ** this"),
    "consensus_temperature": (float, "choose the beam that agrees most with the others; 0 takes the likeliest"),
    "consensus_length_spread": (float, "beams this many words apart in length agree less; 0 is off"),
    "no_repeat_ngram_size": (int, "forbid any repeated run of this many words"),
}


def add_generation_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("decoding (the model's own settings by default)")
    for name, (kind, summary) in GENERATION_FLAGS.items():
        group.add_argument(f"--{name}", type=kind, help=summary)


def generation_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in GENERATION_FLAGS if (value := getattr(arguments, name)) is not None}


@dataclass(frozen=True)
class Caption:
    text: str
    score: float  # log-probability per token
    attention: np.ndarray | None = None  # [words, rows, columns]


@dataclass(frozen=True)
class Captioner:
    model: CaptionerModel
    processor: CaptionProcessor

    @classmethod
    def load(cls, name: str | Path | None, device: str | None = None) -> Self:
        quieten_transformers()
        model, processor = load_model(name)
        return cls(model.to(device or torch.accelerator.current_accelerator(check_available=True) or "cpu"), processor)

    def caption(self, images: Sequence[Any], **generation: Any) -> list[Caption]:
        """Each image's caption, or its `num_return_sequences` captions next to each other."""
        size = encoder_batch_size(self.model, self.processor)
        features = []
        with torch.inference_mode():
            for start in range(0, len(images), size):
                inputs = self.processor(images=list(images[start : start + size]), return_tensors="pt")
                features.append(self.model.encode(inputs["pixel_values"].to(self.model.device)))
            return self.caption_features(torch.cat(features), **generation) if features else []

    def caption_features(self, features: Tensor, output_attentions: bool = False, **generation: Any) -> list[Caption]:
        attends = output_attentions and self.model.config.model_type == "pmm"
        try:
            output: Any = self.model.generate(
                image_features=features.to(self.model.device),
                return_dict_in_generate=True,
                output_attentions=attends,
                **generation,
            )
        except ValueError as error:
            raise InputError(str(error)) from error
        texts = self.processor.batch_decode(output.sequences.tolist(), skip_special_tokens=True)
        maps: list[np.ndarray | None] = [None] * len(texts)
        if attends:
            side = isqrt(features.shape[1])
            grids = output.attentions.unflatten(2, (side, side)).float().cpu().numpy()
            maps = [grid[: len(text.split())] for grid, text in zip(grids, texts, strict=True)]
        return [Caption(*row) for row in zip(texts, output.mean_log_probabilities.tolist(), maps, strict=True)]

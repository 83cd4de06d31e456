"""A split's images and captions in the forms that the captioning stages take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..data import Corpus, Sample
from ..data.features import FeatureTable, pixel_batch
from ..metrics import tokenize
from ..models.configuration import EOS
from ..models.processing import CaptionProcessor, pad_labels


@dataclass
class Examples:
    corpus: Corpus
    samples: list[Sample]
    processor: CaptionProcessor
    features: FeatureTable | None = None  # none while the encoder is being fine-tuned

    def __len__(self) -> int:
        return len(self.samples)

    def inputs(self, images: Sequence[int]) -> dict[str, Tensor]:
        if self.features is not None:
            return {"image_features": self.features.stack(images)}
        return {"pixel_values": pixel_batch(self.processor, self.corpus, [self.samples[image] for image in images])}

    def labels(self, images: Sequence[int]) -> Tensor:
        return torch.from_numpy(pad_labels([self.token_ids[image] for image in images]))

    def count_tokens(self, images: Sequence[int]) -> int:
        return sum(len(caption) for image in images for caption in self.token_ids[image])

    @cached_property
    def token_ids(self) -> list[list[list[int]]]:
        """[image][caption][token]. A caption with no words would only teach the model to say nothing."""
        texts = list({caption for sample in self.samples for caption in sample.captions})
        ids = dict(zip(texts, self.processor.tokenizer(texts)["input_ids"], strict=True))
        return [[ids[caption] for caption in sample.captions if ids[caption] != [EOS]] for sample in self.samples]

    @cached_property
    def references(self) -> list[list[list[str]]]:
        """[image][caption][word], from the raw text as the metrics split it."""
        return [[tokenize(caption) for caption in sample.captions] for sample in self.samples]

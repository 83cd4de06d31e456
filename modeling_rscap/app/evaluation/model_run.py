"""A model at work on a corpus: its captions, the baseline's from the same features, and examples to show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from ...data import Corpus, Sample
from ...data.features import FeatureTable, cached_features
from ...errors import InputError
from ...models.generation import resolve_settings
from ...trainers.training_data import nested_subset
from ..captioner import Caption, Captioner
from .baseline import consensus_captions
from .held_out import digests_of, is_training_dataset
from .report import Example, choose_examples
from .scorer import Scored

BATCH_SIZE = 32
_NOT_DECODING = ("transformers_version", "pad_token_id", "bos_token_id", "eos_token_id")


@dataclass(frozen=True)
class ModelRun:
    captioner: Captioner
    corpus: Corpus
    generation: dict[str, Any]
    cache: dict[str, Any]  # options of `cached_features`

    def decoding(self) -> dict[str, Any]:
        """The settings in force: the model's own, under the user's."""
        try:
            settings = resolve_settings(self.captioner.model.generation_config, None, self.generation)
        except ValueError as error:
            raise InputError(str(error)) from error
        if settings.num_return_sequences > 1:
            raise InputError("a score takes one caption an image: remove num_return_sequences from the model's config")
        return {
            name: value
            for name, value in vars(settings).items()
            if value is not None and not name.startswith("_") and name not in (*_NOT_DECODING, "num_return_sequences")
        }

    def features(self, samples: Sequence[Sample], digests: dict[str, str]) -> FeatureTable:
        model, processor = self.captioner.model, self.captioner.processor
        return cached_features(model, processor, self.corpus, samples, [digests[s.id] for s in samples], **self.cache)

    def captions(self, features: FeatureTable) -> list[Caption]:
        captions = []
        for start in tqdm(range(0, len(features), BATCH_SIZE), "captions", leave=False, disable=None):
            batch = features.stack(range(len(features))[start : start + BATCH_SIZE])
            captions += self.captioner.caption_features(batch, output_attentions=True, **self.generation)
        return captions

    def baseline_images(self, scored: dict[str, str]) -> tuple[list[Sample], dict[str, str]]:
        """The training images that the model had, with their digests, less any whose pixels are being scored."""
        trained = self.captioner.model.config.training_data or {}
        samples = self.corpus.split("train")
        if is_training_dataset(self.corpus, trained):
            samples = nested_subset(samples, trained["train_fraction"], self.corpus.split_seed)
        digests, excluded = digests_of(self.corpus, samples), set(scored.values())
        samples = [sample for sample in samples if digests[sample.id] not in excluded]
        if len(samples) < 2:
            raise InputError("--baseline needs at least two training images that are not among those being scored")
        return samples, digests

    def baseline_captions(self, features: FeatureTable, samples: list[Sample], digests: dict[str, str]) -> list[str]:
        # The scored images are pooled first: to make room for the training images', the cache may drop their features.
        pooled = features.pooled().numpy()
        training = self.features(samples, digests).pooled().numpy()
        return consensus_captions(pooled, training, [sample.captions for sample in samples])

    def examples(
        self, samples: Sequence[Sample], captions: Sequence[Caption], model: Scored, baseline: Scored | None
    ) -> dict[str, list[Example]]:
        scores = model.measurement.per_image()["cider_d"]

        def example(index: int) -> Example:
            return Example(
                name=samples[index].id,
                pixels=self.corpus.read_rgb(samples[index], self.captioner.processor.image_processor.value_range),
                caption=captions[index].text,
                cider_d=float(scores[index]),
                references=samples[index].captions,
                baseline=baseline.captions[index] if baseline else None,
                attention=captions[index].attention,
            )

        return {title: list(map(example, indices)) for title, indices in choose_examples(scores).items()}

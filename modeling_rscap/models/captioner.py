"""What SFRC and PMM share: a backbone, a decoder, the loss and `generate`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import AutoModel, GenerationConfig, GenerationMixin, LogitsProcessorList, PreTrainedModel
from transformers import initialization as init
from transformers.utils import ModelOutput

from .configuration import BOS, EOS, PAD, CaptionerConfig
from .decoder import Decoder
from .encoder import Standardizer, feature_size, region_features
from .generation import GeneratedCaptions, as_labels, generate_captions, resolve_settings
from .prefix_tree import PrefixTree
from .trail import Trail

if TYPE_CHECKING:
    # Saving copies the files that this one imports, and the pipeline's must travel too.
    from .pipeline import ImageToTextPipeline  # noqa: F401


@dataclass
class CaptionerOutput(ModelOutput):
    """
    Attributes:
        loss: Cross-entropy, averaged over the unpadded labels.
        logits: The labels' shape + [vocabulary]. Each position predicts its own label; padding holds zeros.
        attentions: The labels' shape + [regions], with `output_attentions`.
        node_logits: [nodes, vocabulary], in place of `logits` when `tree` or `search` was given.
        sequences: [images, captions, tokens], the captions that `search` found.
        tree: Their prefix tree.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    attentions: Tensor | None = None
    node_logits: Tensor | None = None
    sequences: Tensor | None = None
    tree: PrefixTree | None = None


class CaptionerModel(PreTrainedModel, GenerationMixin):
    """A subclass names its config and its decoder."""

    decoder_class: ClassVar[type[Decoder]]
    main_input_name = "pixel_values"
    input_modalities = ("image",)
    _auto_class = "AutoModel"
    _supports_sdpa = True
    _no_split_modules = ()

    def __init__(self, config: CaptionerConfig, backbone: PreTrainedModel | None = None) -> None:
        """`backbone` is a loaded model for `config.vision_config`. Without one, the backbone has random weights."""
        super().__init__(config)
        self.backbone = AutoModel.from_config(config.vision_config) if backbone is None else backbone
        channels = feature_size(self.backbone, config.feature_layers)
        self.standardizer = Standardizer(channels) if config.standardize_features else nn.Identity()
        self.decoder = self.decoder_class(config, channels)
        self.training_images: Tensor
        self.register_buffer("training_images", torch.zeros(config.num_training_images, dtype=torch.int64))
        self.generation_config = GenerationConfig(pad_token_id=PAD, bos_token_id=BOS, eos_token_id=EOS)
        self.post_init()
        self.train()

    def _init_weights(self, module: nn.Module) -> None:
        if module is self:
            init.zeros_(self.training_images)
        elif hasattr(module, "reset_parameters"):
            module.reset_parameters()  # type: ignore[operator]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and self.config.train_encoder)
        return self

    def encode(self, pixel_values: Tensor) -> Tensor:
        """[images, 3, height, width] -> [images, regions, channels]"""
        with torch.set_grad_enabled(torch.is_grad_enabled() and self.config.train_encoder):
            return region_features(self.backbone, pixel_values, self.config.grid_size, self.config.feature_layers)

    def forward(
        self,
        pixel_values: Tensor | None = None,
        labels: Tensor | None = None,
        image_features: Tensor | None = None,
        output_attentions: bool = False,
        tree: PrefixTree | None = None,
        search: dict[str, Any] | None = None,
    ) -> CaptionerOutput:
        """Teacher forcing.

        `labels` is [images, tokens] or [images, captions, tokens]: words and the end token, padded with -100.
        The trainers pass the labels' `tree` instead, and get each node's logits with no padded copy. With `search`,
        which holds settings of `generate`, the labels are the captions that the model itself finds.
        """
        features = self._features(pixel_values, image_features)
        if self.training and self.config.feature_dropout:
            features = features * nn.functional.dropout(torch.ones_like(features[:, :1]), self.config.feature_dropout)
        if search is not None:
            return self._search_with_gradient(features, search)
        if tree is not None:
            return CaptionerOutput(node_logits=tree.run(self.decoder, self.decoder.look(features))[0])
        if labels is None or labels.ndim not in (2, 3) or len(labels) != len(features):
            raise ValueError(
                f"Give labels of shape [{len(features)}, tokens] or [{len(features)}, captions, tokens], "
                "or call generate() to get captions."
            )
        tree = PrefixTree.from_labels(labels, self.config.vocab_size)
        logits, attention = tree.run(self.decoder, self.decoder.look(features))
        return CaptionerOutput(
            loss=-tree.log_probabilities(logits).mean(),
            logits=tree.padded(logits[tree.nodes]),
            attentions=tree.padded(attention[tree.nodes]) if output_attentions and attention is not None else None,
        )

    def _search_with_gradient(self, features: Tensor, search: dict[str, Any]) -> CaptionerOutput:
        settings, trail = resolve_settings(self.generation_config, None, search), Trail()
        found = generate_captions(self.decoder, self.decoder.look(features), settings, None, trail)
        sequences = found["sequences"].unflatten(0, (len(features), -1))
        tree = PrefixTree.from_labels(as_labels(sequences), self.config.vocab_size)
        logits = self.decoder.predict(trail.node_outputs(sequences, tree))
        return CaptionerOutput(node_logits=logits, sequences=sequences, tree=tree)

    @torch.no_grad()
    def generate(
        self,
        pixel_values: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        logits_processor: LogitsProcessorList | None = None,
        *,
        image_features: Tensor | None = None,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        **overrides: Any,
    ) -> Tensor | GeneratedCaptions:
        """Token ids, [images * num_return_sequences, tokens], or `GeneratedCaptions` with `return_dict_in_generate`.

        `input_ids` and `attention_mask` are the empty prompt that the `image-text-to-text` pipeline passes.
        """
        if input_ids is not None and (input_ids > EOS).any():
            raise ValueError('This model captions images and takes no prompt. Pass text="".')
        settings = resolve_settings(self.generation_config, generation_config, overrides)
        context = self.decoder.look(self._features(pixel_values, image_features))
        output = generate_captions(self.decoder, context, settings, logits_processor)
        return output if settings.return_dict_in_generate else output["sequences"]

    def _features(self, pixel_values: Tensor | None, image_features: Tensor | None) -> Tensor:
        if pixel_values is not None and image_features is None:
            return self.standardizer(self.encode(pixel_values))
        if pixel_values is not None or image_features is None:
            raise ValueError("Give either pixel_values or image_features.")
        channels = self.decoder.image_projection.in_features
        if image_features.ndim != 3 or image_features.shape[2] != channels:
            raise ValueError(f"image_features must be [images, regions, {channels}], not {list(image_features.shape)}.")
        return self.standardizer(image_features.to(self.dtype))

    def remember_training_images(self, digests: Iterable[str]) -> None:
        """Add to the short digests that let an evaluation refuse the images that this model has seen."""
        self.training_images = torch.cat([self.training_images, self._shorten(digests)]).unique()
        self.config.num_training_images = len(self.training_images)

    def was_trained_on(self, digests: Sequence[str]) -> list[bool]:
        return torch.isin(self._shorten(digests), self.training_images).tolist()

    def _shorten(self, digests: Iterable[str]) -> Tensor:
        return self.training_images.new_tensor([int(digest[:15], 16) for digest in digests])

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        model_class = f"{type(self).__module__.rpartition('.')[2]}.{type(self).__name__}"
        self.config.auto_map = {"AutoModel": model_class, "AutoModelForImageTextToText": model_class}
        self.config.custom_pipelines = {"image-to-text": {"impl": "pipeline.ImageToTextPipeline", "pt": ["AutoModel"]}}
        self.config.vision_config.name_or_path = ""  # it may be a folder on this machine
        # The backbone's weights keep the names that they have in this model, whatever their source called them.
        super().save_pretrained(*args, **{"save_original_format": False, **kwargs})

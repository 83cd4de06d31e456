"""Backbones by Hub name or folder, and the ordinary backbone folder that pre-training leaves."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, BaseImageProcessor, PreTrainedModel, ResNetConfig, ViTImageProcessor

from ..errors import InputError
from ..models.encoder import region_features
from ..models.processing import IMAGENET_MEAN, IMAGENET_STD

TINY = "tiny-resnet"  # always from a random start, so it needs no download
_DIGESTS = "training_images"


@dataclass
class Backbone:
    model: PreTrainedModel
    mean: tuple[float, ...]
    std: tuple[float, ...]
    training_images: list[str]  # digests of the images that we pre-trained it on

    def save(self, folder: Path, image_size: int) -> None:
        self.model.config.update({_DIGESTS: sorted({digest[:15] for digest in self.training_images})})
        self.model.save_pretrained(folder)
        delattr(self.model.config, _DIGESTS)
        size = {"height": image_size, "width": image_size}
        ViTImageProcessor(image_mean=self.mean, image_std=self.std, size=size).save_pretrained(folder)


def load_backbone(name: str, random_start: bool, image_size: int) -> Backbone:
    if name == TINY:
        config = ResNetConfig(embedding_size=16, hidden_sizes=[16, 32, 64], depths=[1, 1, 1], layer_type="basic")
        return Backbone(AutoModel.from_config(config), IMAGENET_MEAN, IMAGENET_STD, [])
    try:
        config = _vision_config(name)
        seen = vars(config).pop(_DIGESTS, [])
        model = AutoModel.from_config(config, dtype=torch.float32) if random_start else _with_weights(name, config)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"cannot open the backbone {name}; name another with --backbone. {error}") from error
    _check_features(name, model.eval(), image_size)
    mean, std = _normalization(name, config)
    return Backbone(model, tuple(mean), tuple(std), [] if random_start else seen)


def _vision_config(name: str) -> Any:
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if config.model_type in ("sfrc", "pmm"):
        raise ValueError("It is a whole captioner; continue from it with --init_from.")
    config = getattr(config, "vision_config", config)  # the image half of a model such as CLIP
    config.id2label, config.label2id = {0: "LABEL_0", 1: "LABEL_1"}, None  # no classifier is kept
    if config.model_type == "timm_wrapper":
        config.do_pooling = False
        if config.architecture.startswith(("vit_", "deit", "eva")):
            config.model_args = {**(config.model_args or {}), "dynamic_img_size": True}
    return config


def _with_weights(name: str, config: Any) -> PreTrainedModel:
    model, report = AutoModel.from_pretrained(name, config=config, dtype=torch.float32, output_loading_info=True)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"Its weights file lacks {missing[:3]}.")
    return model


def _check_features(name: str, model: PreTrainedModel, image_size: int) -> None:
    pixels = torch.linspace(-1, 1, 3 * image_size**2).view(1, 3, image_size, image_size)
    try:
        with torch.no_grad():
            first, second = (region_features(model, pixels, None) for _ in range(2))
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} does not work as a backbone for images of {image_size} pixels; "
            f"try its own --image_size, or a ResNet or ViT. {error}"
        ) from error
    if not torch.allclose(first, second, atol=1e-4):
        raise InputError(f"{name} gives other features each time it sees an image, so it cannot be a backbone")


def _normalization(name: str, config: Any) -> tuple[Any, Any]:
    if timm_settings := getattr(config, "pretrained_cfg", None):
        return timm_settings["mean"], timm_settings["std"]
    try:
        settings = BaseImageProcessor.get_image_processor_dict(name)[0]
    except OSError:  # a folder may hold the model alone
        settings = {}
    return settings.get("image_mean", IMAGENET_MEAN), settings.get("image_std", IMAGENET_STD)

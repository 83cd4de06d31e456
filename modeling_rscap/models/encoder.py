"""Any ResNet or ViT-family backbone as a square grid of region features."""

import inspect
import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel

from .linear import QuickLinears


def usable_layers(backbone: PreTrainedModel, wanted: int) -> int:
    """Only a plain transformer has layers of one shape to join. We take every second one, from the last."""
    config = backbone.config
    is_plain = all(hasattr(config, name) for name in ("num_hidden_layers", "patch_size", "hidden_size"))
    return min(wanted, config.num_hidden_layers // 2 + 1) if is_plain and not hasattr(config, "depths") else 1


def feature_size(backbone: PreTrainedModel, layers: int = 1) -> int:
    if hasattr(backbone, "timm_model"):
        return backbone.timm_model.num_features
    width = getattr(backbone.config, "hidden_size", None) or backbone.config.hidden_sizes[-1]
    return width * (layers + 1 if layers > 1 else 1)


def region_features(backbone: PreTrainedModel, pixel_values: Tensor, grid_size: int | None, layers: int = 1) -> Tensor:
    """[images, 3, height, width] -> [images, regions, channels], the regions row by row.

    With several `layers`, a region's channels are each layer's in turn, and then the image's last class token.
    """
    resizable = "interpolate_pos_encoding" in inspect.signature(backbone.forward).parameters
    options = {"interpolate_pos_encoding": resizable, "output_hidden_states": layers > 1}
    with QuickLinears():
        output = backbone(pixel_values.to(backbone.dtype), **{name: True for name in options if options[name]})
    if layers == 1:
        return _regions(backbone, output.last_hidden_state, pixel_values.shape[-1], grid_size).contiguous()
    chosen = [functional.layer_norm(each, each.shape[-1:]) for each in output.hidden_states[1 - 2 * layers :: 2]]
    parts = [_regions(backbone, each, pixel_values.shape[-1], grid_size) for each in chosen]
    return torch.cat([*parts, chosen[-1][:, :1].expand_as(parts[0])], dim=2)


def _regions(backbone: PreTrainedModel, hidden: Tensor, image_size: int, grid_size: int | None) -> Tensor:
    timm_model = getattr(backbone, "timm_model", None)
    if hidden.ndim == 3:
        # Class and register tokens come first; the square of patches is what remains.
        side = math.isqrt(hidden.shape[1] - getattr(timm_model, "num_prefix_tokens", 0))
        side = min(side, image_size // getattr(backbone.config, "patch_size", 1))
        hidden = hidden[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    elif getattr(timm_model, "output_fmt", None) == "NHWC":
        hidden = hidden.permute(0, 3, 1, 2)
    if grid_size is not None:
        hidden = functional.adaptive_avg_pool2d(hidden, grid_size)
    return hidden.flatten(2).transpose(1, 2)


class Standardizer(nn.Module):
    """Gives each channel a mean of 0 and about the same spread over the training images."""

    SPREAD = 0.4  # at 1, thousands of channels let each of Adam's steps move the first layer's output too far
    MOST_CHANNELS = 2048  # past this, the spread shrinks in step, for the same reason

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.mean)
        nn.init.ones_(self.scale)

    def fit(self, pooled: Tensor) -> None:
        """`pooled` is [images, channels]."""
        variance, mean = torch.var_mean(pooled, dim=0)
        self.mean.copy_(mean)
        spread = self.SPREAD * min(1, self.MOST_CHANNELS / len(mean))
        # A channel that hardly varies in training must not swamp the others on an image where it does.
        self.scale.copy_(spread * (variance + variance.mean() / 100 + 1e-8).rsqrt())

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.scale

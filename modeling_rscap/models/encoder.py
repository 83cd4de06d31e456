"""Any ResNet or ViT-family backbone as a square grid of region features."""

import inspect
import math

from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedModel

from .linear import QuickLinears


def feature_size(backbone: PreTrainedModel) -> int:
    if hasattr(backbone, "timm_model"):
        return backbone.timm_model.num_features
    return getattr(backbone.config, "hidden_size", None) or backbone.config.hidden_sizes[-1]


def region_features(backbone: PreTrainedModel, pixel_values: Tensor, grid_size: int | None) -> Tensor:
    """[images, 3, height, width] -> [images, regions, channels], the regions row by row."""
    resizable = "interpolate_pos_encoding" in inspect.signature(backbone.forward).parameters
    options = {"interpolate_pos_encoding": True} if resizable else {}
    with QuickLinears():
        hidden = backbone(pixel_values=pixel_values.to(backbone.dtype), **options).last_hidden_state
    timm_model = getattr(backbone, "timm_model", None)
    if hidden.ndim == 3:
        # Class and register tokens come first; the square of patches is what remains.
        side = math.isqrt(hidden.shape[1] - getattr(timm_model, "num_prefix_tokens", 0))
        patch_size = getattr(backbone.config, "patch_size", 1)
        side = min(side, pixel_values.shape[-1] // patch_size)
        hidden = hidden[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    elif getattr(timm_model, "output_fmt", None) == "NHWC":
        hidden = hidden.permute(0, 3, 1, 2)
    if grid_size is not None:
        hidden = functional.adaptive_avg_pool2d(hidden, grid_size)
    return hidden.flatten(2).transpose(1, 2).contiguous()

"""BYOL with a local contrastive loss (SFRC, Eq 5 to 7)."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel

from ..models.encoder import feature_size, region_features
from .settings import Settings
from .teacher import move_average


def byol_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Eq 6, for each row."""
    return 2 - 2 * functional.cosine_similarity(predictions, targets, dim=-1)


def local_loss(anchors: Tensor, candidates: Tensor, positives: Tensor, temperature: float) -> Tensor:
    """One line of Eq 7, for each anchor. `positives` says which of the candidates is the anchor's own image."""
    cosine = functional.normalize(anchors, dim=-1) @ functional.normalize(candidates, dim=-1).T
    squared_distance = 2 - 2 * cosine
    return functional.cross_entropy(-squared_distance / temperature, positives, reduction="none")


def target_decay(first: float, step: int, steps: int) -> float:
    return 1 - (1 - first) * (1 + math.cos(math.pi * step / steps)) / 2


class _SumOverProcesses(torch.autograd.Function):
    """Every process gets the sum, so each term's gradient is the sum of all their gradients."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _SumOverProcesses.forward(ctx, gradient)


def pool_rows(values: Tensor, rows: Tensor, count: int) -> Tensor:
    """[views, images, width] from each process -> [views, count, width] on all, each image in its row."""
    pooled = values.new_zeros(len(values), count, values.shape[2]).index_copy(1, rows, values)
    return _SumOverProcesses.apply(pooled) if torch.distributed.is_initialized() else pooled


def _mlp(inputs: int, settings: Settings) -> nn.Module:
    hidden, outputs = settings.pretrain_hidden_size, settings.pretrain_projection_size
    return nn.Sequential(nn.Linear(inputs, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class SelfSupervision(nn.Module):
    def __init__(self, backbone: PreTrainedModel, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = backbone.requires_grad_(True)
        self.projector = _mlp(feature_size(backbone), settings)
        self.predictor = _mlp(settings.pretrain_projection_size, settings)
        self.local_projector = _mlp(feature_size(backbone), settings) if settings.local_weight else None
        self.target_backbone = copy.deepcopy(backbone).requires_grad_(False)
        self.target_projector = copy.deepcopy(self.projector).requires_grad_(False)

    def forward(self, views: Tensor, rows: Tensor, count: int, present: bool = True) -> dict[str, Tensor]:
        """Each image's losses, and the spread of the projections, which is 1 at best and 0 in a collapse.

        `views` is [views, images, 3, size, size]. The images are these `rows` of the `count` that the processes hold
        together, unless they are stand-ins and not `present`.
        """
        whole = views[:2].flatten(0, 1)
        projections = self.projector(_pooled(self.backbone, whole))
        predictions = self.predictor(projections).unflatten(0, (2, -1))
        with torch.no_grad():
            targets = self.target_projector(_pooled(self.target_backbone, whole)).unflatten(0, (2, -1))
            spread = functional.normalize(projections, dim=1).var(0).sum().sqrt()
        outputs = {"byol": byol_loss(predictions, targets.flip(0)).sum(0), "spread": spread}

        if self.local_projector is not None:
            slices = self.local_projector(_pooled(self.backbone, views[2:].flatten(0, 1)))
            m5, n5, m7, n7 = slices.unflatten(0, (4, -1))
            all_n5, all_n7 = pool_rows(torch.stack([n5, n7]) * present, rows, count)
            temperature = self.settings.local_temperature
            outputs["local"] = local_loss(m5, all_n7, rows, temperature) + local_loss(m7, all_n5, rows, temperature)
        return outputs

    def update_target(self, decay: float) -> None:
        """Eq 5. The target's batch-norm statistics are its own."""
        move_average(self.target_backbone.parameters(), self.backbone.parameters(), decay)
        move_average(self.target_projector.parameters(), self.projector.parameters(), decay)


def _pooled(backbone: PreTrainedModel, pixels: Tensor) -> Tensor:
    return region_features(backbone, pixels.contiguous(memory_format=torch.channels_last), 1)[:, 0]

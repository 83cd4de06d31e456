"""The stage that pre-trains the encoder, with no captions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn
from transformers import PreTrainedModel, TrainerCallback

from ..models.processing import CaptionImageProcessor
from .batches import Share, seed_from
from .self_supervision import SelfSupervision, target_decay
from .settings import Settings
from .stage import Plan, StageTrainer
from .views import augmentation, draw_views

ImageReader = Callable[[], np.ndarray]

REFIT_IMAGES, REFIT_BATCH = 256, 16
GPU_STEPS_BETWEEN_CHECKPOINTS = 1000  # there, writing one can take as long as an epoch


@dataclass(frozen=True)
class _Collate:
    readers: Sequence[ImageReader]
    settings: Settings

    def __call__(self, share: Share) -> dict[str, Any]:
        augment = augmentation(self.settings.pretrain_view_size)
        grid = self.settings.local_grid if self.settings.local_weight else None
        views = []
        for image in share.images:
            torch.default_generator.manual_seed(seed_from(self.settings.seed, share.epoch, image))
            views.append(draw_views(torch.tensor(self.readers[image]()).permute(2, 0, 1), augment, grid))
        return {"views": torch.stack(views, dim=1)}  # 8-bit, a quarter of the bytes to send to a GPU


class _FollowWithTarget(TrainerCallback):
    def on_step_end(self, args: Any, state: Any, control: Any, model: SelfSupervision, **_: Any) -> None:
        model.update_target(target_decay(model.settings.pretrain_decay, state.global_step - 1, state.max_steps))


@dataclass
class _RefitBatchNorm(TrainerCallback):
    """Its statistics come from distorted views and enlarged slices, but the captioner will show it whole images.

    This runs within the last step, so that every process and the last checkpoint get the result.
    """

    readers: Sequence[ImageReader]
    image_processor: CaptionImageProcessor

    def on_optimizer_step(self, args: Any, state: Any, control: Any, model: SelfSupervision, **_: Any) -> None:
        if state.global_step + 1 < state.max_steps:
            return
        chosen = np.random.default_rng(args.seed).permutation(len(self.readers))[:REFIT_IMAGES]
        batches = (
            self.image_processor([self.readers[image]() for image in batch], return_tensors="pt")["pixel_values"]
            for batch in map(np.ndarray.tolist, np.array_split(chosen, math.ceil(len(chosen) / REFIT_BATCH)))
        )
        update_bn(batches, model.backbone, args.device)


class PretrainingTrainer(StageTrainer):
    """Trains `backbone` in place."""

    stage = "pretrain"

    def __init__(
        self,
        backbone: PreTrainedModel,
        readers: Sequence[ImageReader],
        image_processor: CaptionImageProcessor,
        settings: Settings,
        output_dir: Path,
    ) -> None:
        torch.manual_seed(settings.seed)
        plan = Plan(
            len(readers), settings.pretrain_epochs, settings.pretrain_batch_size, settings.pretrain_learning_rate
        )
        super().__init__(SelfSupervision(backbone, settings), _Collate(readers, settings), plan, settings, output_dir)
        self.image_processor = image_processor
        self.add_callback(_FollowWithTarget())
        self.add_callback(_RefitBatchNorm(readers, image_processor))
        self.latest: dict[str, Tensor] = {}

    def fewest_steps_between_checkpoints(self) -> int:
        return max(self.settings.validation_steps, 1 if self.args.use_cpu else GPU_STEPS_BETWEEN_CHECKPOINTS)

    def compute_loss(self, model: nn.Module, inputs: dict[str, Any], **_: Any) -> Tensor:
        share, views = inputs["share"], self.image_processor.normalize_pixels(inputs["views"])
        rows = [share.group.index(image) for image in share.images] if share.scale else [0]
        outputs = model(views, torch.tensor(rows, device=views.device), max(len(share.group), 1), bool(share.scale))
        self.latest = {name: values.detach().mean() for name, values in outputs.items()}
        losses = outputs["byol"] + self.settings.local_weight * outputs.get("local", 0)
        return share.scale * losses.sum() / len(share.batch)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        latest = {name: value.item() for name, value in self.latest.items()}
        super().log(logs | latest if "loss" in logs else logs, start_time)

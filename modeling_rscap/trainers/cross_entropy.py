"""The cross-entropy stage, with self-distillation (SFRC, Eq 10)."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..models.captioner import CaptionerModel
from ..models.prefix_tree import PrefixTree
from .batches import Share
from .captioning import CaptioningTrainer
from .examples import Examples
from .settings import Settings
from .stage import Plan


def summed_loss(tree: PrefixTree, logits: Tensor, teacher_logits: Tensor | None = None, beta: float = 1.0) -> Tensor:
    """Eq 10, summed over the unpadded positions. Both logits are [nodes, vocabulary]."""
    loss = -tree.log_probabilities(logits).sum()
    if teacher_logits is not None:
        loss = loss + beta * (logits - teacher_logits).square().mean(-1)[tree.nodes].sum()
    return loss


def _collate(train: Examples, share: Share) -> dict[str, Any]:
    images, labels = train.inputs(share.images), train.labels(share.images)
    return {"images": images, "labels": labels, "weight": share.scale / train.count_tokens(share.batch)}


class CrossEntropyTrainer(CaptioningTrainer):
    stage = "cross_entropy"

    def __init__(
        self, model: CaptionerModel, train: Examples, validation: Examples, settings: Settings, output_dir: Path
    ) -> None:
        plan = Plan(
            len(train),
            settings.epochs,
            settings.batch_size,
            settings.learning_rate,
            settings.schedule,
            settings.weight_decay,
            settings.min_steps,
        )
        super().__init__(model, partial(_collate, train), plan, validation, settings, output_dir)

    def compute_loss(self, model: nn.Module, inputs: dict[str, Any], **_: Any) -> Tensor:
        tree = PrefixTree.from_labels(inputs["labels"], self.model.config.vocab_size)
        logits = model(**inputs["images"], tree=tree).node_logits
        teacher_logits = None
        if self.teacher and self.settings.self_distillation:
            with torch.no_grad(), self.accelerator.autocast():
                teacher_logits = self.teacher.model(**inputs["images"], tree=tree).node_logits
        return inputs["weight"] * summed_loss(tree, logits, teacher_logits, self.settings.distillation_weight)

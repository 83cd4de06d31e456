"""Self-ensemble (SFRC, Eq 8 and 9): a moving average of the model's weights."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..models.captioner import CaptionerModel
from .checkpoints import Resumable


@torch.no_grad()
def move_average(averages: Iterable[Tensor], newest: Iterable[Tensor], decay: float) -> None:
    """average <- decay * average + (1 - decay) * newest. Whole numbers, such as step counts, are copied."""
    for average, new in zip(averages, newest, strict=True):
        if average.is_floating_point():
            average.lerp_(new, 1 - decay)
        else:
            average.copy_(new)


def learned_state(model: CaptionerModel) -> dict[str, Tensor]:
    """The weights and buffers that training changes."""
    state = model.decoder.state_dict(prefix="decoder.")
    return state | model.backbone.state_dict(prefix="backbone.") if model.config.train_encoder else state


class EmaTeacher(Resumable):
    """`model` follows the student after each optimiser step. It runs without dropout or gradient."""

    FILE = "teacher.safetensors"

    def __init__(self, student: CaptionerModel, decay: float) -> None:
        self.student, self.decay = student, decay
        shared = {} if student.config.train_encoder else {id(student.backbone): student.backbone}
        self.model = copy.deepcopy(student, shared).eval().requires_grad_(False)

    def on_step_end(self, *_: Any, **__: Any) -> None:
        move_average(learned_state(self.model).values(), learned_state(self.student).values(), self.decay)

    def save(self, checkpoint: Path) -> None:
        save_file(learned_state(self.model), checkpoint / self.FILE)

    def restore(self, checkpoint: Path) -> None:
        self.model.load_state_dict(load_file(checkpoint / self.FILE), strict=False)

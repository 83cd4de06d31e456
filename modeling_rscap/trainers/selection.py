"""Keeps the weights with the best validation CIDEr-D. They travel in each checkpoint, so the two always agree."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from ..models.captioner import CaptionerModel
from .checkpoints import Resumable
from .teacher import learned_state


@dataclass
class Choice:
    cider_d: float
    step: int
    weights: str  # "student" or "teacher"
    validations_since: int = 0


class BestWeights(Resumable):
    def __init__(self) -> None:
        self.choice: Choice | None = None
        self.state: dict[str, Tensor] = {}

    def consider(self, name: str, model: CaptionerModel, cider_d: float, step: int) -> Choice:
        """A tie goes to the weights already kept."""
        if self.choice is None or cider_d > self.choice.cider_d:
            self.choice = Choice(cider_d, step, name)
            self.state = {key: tensor.to("cpu", copy=True) for key, tensor in learned_state(model).items()}
        else:
            self.choice.validations_since += 1
        return self.choice

    def save(self, checkpoint: Path) -> None:
        if self.choice is not None:
            save_file(self.state, checkpoint / "best.safetensors")
            (checkpoint / "best.json").write_text(json.dumps(asdict(self.choice)))

    def restore(self, checkpoint: Path) -> None:
        if (checkpoint / "best.json").exists():
            self.state = load_file(checkpoint / "best.safetensors")
            self.choice = Choice(**json.loads((checkpoint / "best.json").read_bytes()))

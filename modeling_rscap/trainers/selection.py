"""Keeps the weights with the best validation CIDEr-D. They travel in each checkpoint, so the two always agree."""

import json
import math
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
    unended: int = 0  # validation captions that ran to the length limit


class BestWeights(Resumable):
    def __init__(self) -> None:
        self.tolerated_unended = math.inf
        self.choice: Choice | None = None
        self.state: dict[str, Tensor] = {}

    def admits(self, candidate: Choice) -> bool:
        return self.choice is None or candidate.unended <= max(self.choice.unended, self.tolerated_unended)

    def consider(self, candidate: Choice, model: CaptionerModel) -> Choice:
        """A tie goes to the weights already kept."""
        if self.choice is None or (self.admits(candidate) and candidate.cider_d > self.choice.cider_d):
            self.choice = candidate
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

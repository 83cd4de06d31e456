"""Self-critical sequence training (SFRC, Eq 11 to 14), with CIDEr-D as the reward."""

import json
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..metrics import CiderD, ends_in_function_word, tokenize
from ..models.captioner import CaptionerModel
from ..models.configuration import BOS, EOS, SPECIAL_TOKENS
from ..models.prefix_tree import PrefixTree
from ..models.search import forbid_special_tokens
from .batches import Share
from .captioning import CaptioningTrainer
from .checkpoints import Resumable
from .examples import Examples
from .settings import Settings
from .stage import LOGGING_STEPS, Plan

logger = logging.getLogger(__name__)

END = SPECIAL_TOKENS[EOS]
SIGNALS = ("reward", "advantage_spread", "length", "bad_endings")
TOLERATED_UNENDED_SHARE = 0.002


def leave_one_out(rewards: Tensor) -> Tensor:
    """Eq 13: for each of an image's captions, the mean reward of its others. [images, captions]"""
    return (rewards.sum(1, keepdim=True) - rewards) / (rewards.shape[1] - 1)


def summed_policy_loss(tree: PrefixTree, logits: Tensor, advantages: Tensor) -> Tensor:
    """Eq 14 as a loss, summed over captions. The policy is the one that sampling draws from: words only."""
    allowed = forbid_special_tokens(logits.clone(), first=False)
    allowed[:, EOS].masked_fill_(tree.words == BOS, -math.inf)
    return -(advantages * tree.padded(tree.log_probabilities(allowed)).sum(-1)).sum()


class Reward:
    """CIDEr-D with the end token as a word. Without it, "a river with a" would outscore "a river"."""

    def __init__(self, references: Sequence[Sequence[Sequence[str]]]) -> None:
        self.metric = CiderD([[[*caption, END] for caption in captions] for captions in references])

    def __call__(self, captions: Sequence[Sequence[str]], ended: Sequence[bool], images: Sequence[int]) -> np.ndarray:
        marked = [[*words, END] if end else words for words, end in zip(captions, ended, strict=True)]
        return self.metric.score(marked, images)


class CollapseGuard(Resumable):
    """Stops a run whose last steps are far worse than its first, which the entering model made."""

    FILE = "signals.json"

    def __init__(self) -> None:
        self.sums = np.zeros(1 + len(SIGNALS))  # of this step: the captions counted, then each signal
        self.first: list[float] = []
        self.recent: list[list[float]] = []

    def averages(self) -> dict[str, float]:
        return dict(zip(SIGNALS, np.mean(self.recent, axis=0).tolist(), strict=True))

    def collapse(self) -> str | None:
        first, now = dict(zip(SIGNALS, self.first, strict=True)), self.averages()
        collapsed = {
            "reward": now["reward"] < first["reward"] / 3,
            "length": not 0.5 < now["length"] / first["length"] < 2,
            "bad_endings": now["bad_endings"] > first["bad_endings"] + 0.2,
        }
        signs = [f"{name} went from {first[name]:.2f} to {now[name]:.2f}" for name in collapsed if collapsed[name]]
        return ", ".join(signs) or None

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        signals = (self.sums[1:] / self.sums[0]).tolist()
        self.sums[:] = 0
        self.first = self.first or signals
        self.recent = [*self.recent, signals][-LOGGING_STEPS:]
        if len(self.recent) == LOGGING_STEPS and (sign := self.collapse()):
            logger.warning(f"scst: stopped at step {state.global_step + 1} because it collapsed: {sign}")
            control.should_training_stop = True

    def save(self, checkpoint: Path) -> None:
        (checkpoint / self.FILE).write_text(json.dumps([self.first, self.recent]))

    def restore(self, checkpoint: Path) -> None:
        self.first, self.recent = json.loads((checkpoint / self.FILE).read_bytes())


def _collate(train: Examples, share: Share) -> dict[str, Any]:
    return {"images": train.inputs(share.images)}


class ScstTrainer(CaptioningTrainer):
    stage = "scst"

    def __init__(
        self, model: CaptionerModel, train: Examples, validation: Examples, settings: Settings, output_dir: Path
    ) -> None:
        plan = Plan(len(train), settings.scst_epochs, settings.batch_size, settings.scst_learning_rate)
        super().__init__(model, partial(_collate, train), plan, validation, settings, output_dir)
        self.reward = Reward(train.references)
        # Long training on beams can leave captions that trail off into nonsense, too few for CIDEr-D to notice.
        self.best.tolerated_unended = TOLERATED_UNENDED_SHARE * len(validation)
        self.guard = CollapseGuard()
        self.add_callback(self.guard)

    def before_first_step(self) -> None:
        self.args.eval_on_start = True  # the entering model is the one to beat

    def compute_loss(self, model: nn.Module, inputs: dict[str, Any], **_: Any) -> Tensor:
        share, count = inputs["share"], self.settings.scst_captions
        self.model.eval()  # dropout would make the gradient's policy differ from the one that chose the captions
        search = {"do_sample": True} if self.settings.scst_search == "sample" else {"num_beams": count}
        with self._finite_output():
            found = model(**inputs["images"], search={"num_return_sequences": count, **search})
        captions, rewards = self._judge(found.sequences, share.images)
        if self.settings.scst_baseline == "greedy":
            with self._finite_output(), self.accelerator.autocast():
                greedy = self.model.generate(**inputs["images"], num_beams=1)
            advantages = rewards - self._judge(greedy[:, None], share.images)[1]
        else:
            advantages = rewards - leave_one_out(rewards)

        spread = advantages.std(correction=0).item() * len(captions)
        lengths, bad_endings = sum(map(len, captions)), sum(map(ends_in_function_word, captions))
        sums = rewards.new_tensor([len(captions), rewards.sum().item(), spread, lengths, bad_endings])
        self.guard.sums += self.accelerator.reduce(sums * bool(share.scale), "sum").cpu().numpy()

        return share.scale * summed_policy_loss(found.tree, found.node_logits, advantages) / (len(share.batch) * count)

    @contextmanager
    def _finite_output(self) -> Iterator[None]:
        try:
            yield
        except ValueError:
            self.refuse_to_go_on("model's output")

    def _judge(self, sequences: Tensor, images: Sequence[int]) -> tuple[list[list[str]], Tensor]:
        """[images, captions, tokens] as lists of words, and their rewards [images, captions]."""
        ids = sequences.flatten(0, 1).tolist()
        captions = [tokenize(text) for text in self.processing_class.batch_decode(ids, skip_special_tokens=True)]
        owners = np.repeat(images, len(ids) // len(images)).tolist()
        rewards = torch.from_numpy(self.reward(captions, [EOS in row for row in ids], owners)).float()
        return captions, rewards.view(len(images), -1).to(sequences.device)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        super().log(logs | self.guard.averages() if "loss" in logs else logs, start_time)

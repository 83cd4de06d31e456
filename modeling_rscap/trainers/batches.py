"""Which images each process takes at each step.

The order, and every random draw, follow from the seed and the place in the run alone. So a run that is continued, or
spread over other numbers of processes, sees the same batches.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import DataLoader


def seed_from(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


@dataclass(frozen=True)
class Share:
    """One process's part of one forward pass."""

    batch: list[int]  # the whole optimiser step's images
    group: list[int]  # those that the processes take together in this pass
    images: list[int]  # this process's: `group[rank::processes]`, or a stand-in where that is empty
    # What a sum over `images` is multiplied by: 0 for a stand-in, or else the number that gradients are averaged over.
    scale: int
    epoch: int
    seed: int


@dataclass
class Batches:
    """A Trainer's data loader. Each image comes exactly once per epoch; the last batch is as short as it falls."""

    collate: Callable[[Share], dict[str, Any]]
    count: int
    batch_size: int
    seed: int
    parts: int = 1
    rank: int = 0
    processes: int = 1
    workers: int = 0
    epoch: int = 0
    skipped: int = 0

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.count / self.batch_size)

    def __len__(self) -> int:
        return self.steps_per_epoch * self.parts

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def shares(self) -> Iterator[Share]:
        order = np.random.default_rng([self.seed, self.epoch]).permutation(self.count).tolist()
        for index in range(self.skipped, len(self)):
            step, part = divmod(index, self.parts)
            batch = order[step * self.batch_size : (step + 1) * self.batch_size]
            group = batch[part :: self.parts]
            images = group[self.rank :: self.processes]
            seed = seed_from(self.seed, self.epoch, index, self.rank)
            # A process with nothing to do must still join the others' exchange of gradients.
            yield Share(batch, group, images or batch[:1], self.processes if images else 0, self.epoch, seed)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        shares: Any = list(self.shares())
        collate: Any = self.collate
        loader = DataLoader(shares, batch_size=None, collate_fn=collate, num_workers=self.workers)
        for share, inputs in zip(shares, loader, strict=True):
            yield {**inputs, "share": share}

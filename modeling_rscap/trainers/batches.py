"""Which images each process takes at each step.

The order, and every random draw, follow from the seed and the place in the run alone. So a run that is continued, or
spread over other numbers of processes, sees the same batches.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset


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
class _Collated(Dataset[dict[str, Any]]):
    collate: Callable[[Share], dict[str, Any]]

    def __getitem__(self, share: Share) -> dict[str, Any]:
        return self.collate(share)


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
    pin_memory: bool = False
    epoch: int = 0
    skipped: int = 0
    # One loader runs on from epoch to epoch, so that its workers start once and never run dry. It is kept under the
    # epoch that it has got to.
    _loader: dict[int, Iterator[dict[str, Any]]] = field(default_factory=dict, init=False)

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
        loader = self._loader.pop(self.epoch) if self.epoch in self._loader else self._start_loader()
        shares = list(self.shares())
        for share in shares:
            if share is shares[-1]:
                self._loader = {self.epoch + 1: loader}
            yield {**next(loader), "share": share}

    def close(self) -> None:
        """Let the workers go."""
        self._loader.clear()

    def _start_loader(self) -> Iterator[dict[str, Any]]:
        start = replace(self)
        later = (share for epoch in count(self.epoch + 1) for share in replace(start, epoch=epoch, skipped=0).shares())
        loader = DataLoader(
            _Collated(self.collate),
            batch_size=None,
            sampler=chain(start.shares(), later),
            num_workers=self.workers,
            pin_memory=self.pin_memory,
        )
        return iter(loader)

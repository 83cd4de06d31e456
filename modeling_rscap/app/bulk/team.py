"""Shares batches among the processes of `accelerate launch`. The first process alone plans and writes."""

import os
from collections.abc import Callable, Sequence

lazy import torch.distributed
lazy from accelerate import PartialState
lazy from accelerate.utils import parse_flag_from_env

from .tiles import Outcome, Tile

Work = Callable[[Sequence[Tile]], list[Outcome]]


class Team:
    def __init__(self) -> None:
        self.size, self.index = 1, 0
        self.device: str | None = None
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            state = PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU"))
            if not torch.distributed.is_initialized():
                # Launched on CPUs without ACCELERATE_USE_CPU, each process would take itself for the only one.
                torch.distributed.init_process_group("gloo")
            self.size, self.index = int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"])
            self.device = "cpu" if state.device.type == "cpu" else str(state.device)

    def share(self, batches: list[list[Tile]], work: Work) -> list[list[Outcome]]:
        """On the first process: have at most `size` batches done, one by each process."""
        if self.size == 1:
            return [work(batch) for batch in batches]
        return self._do_own(self._broadcast(batches), work)

    def follow(self, work: Work) -> None:
        """On every other process: do what the first hands out, until it calls `dismiss`."""
        while batches := self._broadcast([]):
            self._do_own(batches, work)

    def dismiss(self) -> None:
        if self.size > 1:
            self._broadcast([])

    def _broadcast(self, batches: list[list[Tile]]) -> list[list[Tile]]:
        message = [batches]
        torch.distributed.broadcast_object_list(message, src=0)
        if not message[0]:
            torch.distributed.destroy_process_group()
        return message[0]

    def _do_own(self, batches: list[list[Tile]], work: Work) -> list[list[Outcome]]:
        outcomes: list[list[Outcome]] = [[] for _ in range(self.size)]
        torch.distributed.all_gather_object(outcomes, work(batches[self.index]) if self.index < len(batches) else [])
        return outcomes[: len(batches)]

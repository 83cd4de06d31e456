"""The Persistent Memory Mechanism (PMM, Eq 11 to 17). Any recurrent decoder can call it once per step."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .decoder import lstm_update
from .linear import Linear
from .products import Products

UPDATES = ("paper", "ntm")


class MemoryState(NamedTuple):
    read: Tensor  # [rows, size], S
    hidden: Tensor  # [rows, width], the controller's
    cell: Tensor  # [rows, width]
    weights: Tensor  # [rows, slots], omega
    slots: Tensor  # [rows, slots, size], D


class PersistentMemory(nn.Module):
    """Addresses and reads the memory as the last step left it, then writes to it. The caller keeps the state."""

    def __init__(self, width: int, slots: int, size: int, update: str = "paper") -> None:
        super().__init__()
        if update not in UPDATES:
            raise ValueError(f"memory_update must be one of {UPDATES}, not {update!r}.")
        self.update = update
        self.controller_gates = Linear(width + size + width, 4 * width)  # input, last read, its own hidden state
        self.address = Linear(width, size + (2 if update == "ntm" else 1))  # key, gate, sharpness
        self.write = Linear(width, 2 * size)  # delete, add
        self.initial_slots = nn.Parameter(torch.empty(slots, size))
        self.log_precision = nn.Parameter(torch.empty(()))  # mu = exp(log_precision)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        # Rows that start equal get equal weights and equal writes, and so stay one row for ever.
        nn.init.normal_(self.initial_slots, std=0.5)
        nn.init.zeros_(self.log_precision)

    def start(self, rows: int) -> MemoryState:
        slots, size = self.initial_slots.shape
        zeros = self.initial_slots.new_zeros(rows, self.write.in_features)
        uniform = zeros.new_full((rows, slots), 1 / slots)
        return MemoryState(zeros.new_zeros(rows, size), zeros, zeros, uniform, self.initial_slots.expand(rows, -1, -1))

    def forward(self, inputs: Tensor, state: MemoryState, linear: Products | None = None) -> MemoryState:
        """One step on [rows, width] inputs. The new state's `read` is the output."""
        linear = linear or Products()
        gates = linear(self.controller_gates, torch.cat([inputs, state.read, state.hidden], dim=1))  # Eq 11
        hidden, cell = lstm_update(gates, state.cell)
        size = state.read.shape[1]
        key, controls = linear(self.address, hidden).tensor_split([size], dim=1)

        overlap = (functional.normalize(key, dim=1, eps=1e-6)[:, None] @ state.slots.mT)[:, 0]
        cosine = overlap / torch.linalg.vector_norm(state.slots, dim=2).clamp_min(1e-6)
        by_content = (self.log_precision.exp() * cosine).softmax(-1)  # Eq 12
        gate = controls[:, :1].sigmoid()
        mixed = gate * by_content + (1 - gate) * state.weights  # Eq 13
        delete, add = linear(self.write, inputs)[:, None].chunk(2, dim=2)  # [rows, 1, size]

        if self.update == "paper":
            weights = mixed.softmax(-1)  # Eq 14
            change = add - delete
        else:
            sharpness = 1 + functional.softplus(controls[:, 1:])
            weights = (sharpness * mixed.clamp_min(torch.finfo(mixed.dtype).tiny).log()).softmax(-1)
            change = add - state.slots * delete.sigmoid()
        read = (weights[:, None] @ state.slots)[:, 0]  # Eq 15
        slots = torch.addcmul(state.slots, weights[:, :, None], change)  # Eq 17
        return MemoryState(read, hidden, cell, weights, slots)

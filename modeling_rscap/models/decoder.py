"""A decoder is one step function. Teacher forcing, greedy search, sampling and beam search all drive it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .configuration import CaptionerConfig
from .linear import Linear
from .products import Products

# Tensors with one row per caption in progress. The first is what the next word is predicted from.
State = tuple[Tensor, ...]
# Tensors with one row per image, worked out once before the first step.
Context = tuple[Tensor, ...]


class Rows(NamedTuple):
    """Whose captions the rows of one step are, image by image. Each has its own cell of an [images, slots] grid."""

    image: Tensor  # [rows]
    cell: Tensor  # [rows], image * slots + slot
    slots: int


def lstm_update(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The new hidden and cell states, from summed gates in the order input, forget, output, candidate."""
    width = cell.shape[1]
    switches, candidate = gates.split([3 * width, width], dim=1)
    admit, keep, reveal = switches.sigmoid().chunk(3, dim=1)
    cell = torch.addcmul(keep * cell, admit, candidate.tanh())
    return reveal * cell.tanh(), cell


def take_rows(state: State, rows: Tensor) -> State:
    return tuple(part.index_select(0, rows) for part in state)


def _once_each(work: Callable[[Tensor], Tensor], numbers: Tensor) -> Tensor:
    """`work(numbers)`, which has a row for each number, with no repeat computed."""
    if not numbers.is_cpu:  # finding the distinct ones would make an accelerator wait for the host
        return work(numbers)
    distinct, position = numbers.unique(return_inverse=True)
    return work(numbers) if len(distinct) == len(numbers) else work(distinct).index_select(0, position)


class Dropout(nn.Dropout):
    """On a CPU, torch draws a random number for each element, on one thread. Here one draw serves four."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        draws = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        noise = draws.view(torch.int16)[: input.numel()].view(input.shape)
        return input * (noise >= int(self.p * 2**16) - 2**15).to(input.dtype).div_(1 - self.p)


class Decoder(nn.Module):
    """The word and image inputs of the first LSTM, and the output layer. A subclass adds `start`, `recur`, `step`.

    An LSTM's weight matrix is stored as one block per kind of input, so that the word's and the image's share of the
    gates can be worked out ahead of the loop over time, and the last state's share once for all its continuations.
    """

    def __init__(self, config: CaptionerConfig, feature_size: int) -> None:
        super().__init__()
        self.width = config.hidden_size
        self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)
        self.word_gates = Linear(config.embedding_size, 4 * self.width, bias=False)
        self.image_projection = Linear(feature_size, self.width)
        self.image_gates = Linear(self.width, 4 * self.width)
        self.dropout = Dropout(config.dropout)
        self.head = Linear(self.width, config.vocab_size)

    def look(self, features: Tensor) -> Context:
        """What the steps need of [images, regions, channels] features."""
        return (self.image_gates(self.dropout(self.image_projection(features.mean(1)).relu())),)

    def read(self, words: Tensor, linear: Products) -> Tensor:
        """Each word's share of the gates: [rows] -> [rows, 4 * width]."""
        return _once_each(lambda distinct: linear(self.word_gates, self.embedding(distinct)), words)

    def start(self, context: Context) -> State:
        """The state before the first word, one row per image."""
        raise NotImplementedError

    def recur(self, state: State, parents: Tensor, linear: Products) -> Tensor:
        """These rows of the state's share of the first LSTM's gates."""
        raise NotImplementedError

    def step(
        self, state: State, gates: Tensor, context: Context, rows: Rows, linear: Products
    ) -> tuple[State, Tensor | None]:
        """The next state, from the first LSTM's summed gates, and the [rows, regions] attention if there is any."""
        raise NotImplementedError

    def advance(
        self, state: State, parents: Tensor, word_gates: Tensor, context: Context, rows: Rows, linear: Products
    ) -> tuple[State, Tensor | None]:
        """Continue each of the state's rows `parents` by one word."""
        gates = _once_each(lambda distinct: self.recur(state, distinct, linear), parents)
        gates = gates + word_gates + context[0].index_select(0, rows.image)
        return self.step(take_rows(state, parents), gates, context, rows, linear)

    def predict(self, outputs: Tensor) -> Tensor:
        return self.head(self.dropout(outputs))

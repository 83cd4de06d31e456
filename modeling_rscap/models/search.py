"""Greedy search, sampling and beam search over a decoder's step function, for a whole batch at once."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .configuration import BOS, EOS, PAD, UNK
from .decoder import Context, Decoder, Rows
from .prefix_tree import precise_dtype
from .products import Products
from .trail import Trail

# (captions so far, scores of the next word) -> scores, as in transformers
Processor = Callable[[Tensor, Tensor], Tensor]

# Asking an accelerator whether every caption has ended makes the host wait for it, so it is asked seldom.
STEPS_BETWEEN_WAITS = 8
WORDS_PER_CELL = 3  # about how many distinct words each cell adds to the steps of a search


class Found(NamedTuple):
    sequences: Tensor  # [images, captions, tokens], from the start token on
    log_probabilities: Tensor  # [images, captions]


def forbid_special_tokens(scores: Tensor, first: bool) -> Tensor:
    """In place. A caption holds only words, and at least one."""
    for token in (PAD, BOS, UNK, EOS) if first else (PAD, BOS, UNK):
        scores[:, token] = -math.inf
    return scores


class _Walk:
    """An [images, slots] grid of captions in progress. On a CPU, closed cells and repeats are not computed."""

    def __init__(self, decoder: Decoder, context: Context, slots: int, skip_closed: bool, trail: Trail | None) -> None:
        self.decoder, self.context, self.slots, self.skip_closed = decoder, context, slots, skip_closed
        self.images = len(context[0])
        self.every_cell = torch.arange(self.images * slots, device=context[0].device)
        self.tokens = torch.full_like(self.every_cell, BOS)[:, None]
        self.trail, self.linear = trail, Products()
        with torch.set_grad_enabled(trail is not None):
            self.state = decoder.start(context)
            # A large batch would read the words of a small vocabulary many times over.
            every_word = torch.arange(decoder.head.out_features, device=context[0].device)
            is_small = len(every_word) <= WORDS_PER_CELL * len(self.every_cell)
            self.word_gates = decoder.read(every_word, self.linear) if is_small else None
        self.state_row = self.every_cell // slots

    def is_over(self, is_open: Tensor) -> bool:
        may_wait = self.skip_closed or self.tokens.shape[1] % STEPS_BETWEEN_WAITS == 0
        return may_wait and not is_open.any()

    def logits(self, is_open: Tensor) -> Tensor:
        """The next word's logits for each open cell; the rest may be anything finite. [cells, vocabulary]"""
        cells, row_of_cell = self._distinct_cells(is_open) if self.skip_closed else (self.every_cell, self.every_cell)
        rows = Rows(cells // self.slots, cells, self.slots)
        parents, self.state_row = self.state_row[cells], row_of_cell
        with torch.set_grad_enabled(self.trail is not None):
            words, table = self.tokens[cells, -1], self.word_gates
            word_gates = self.decoder.read(words, self.linear) if table is None else table.index_select(0, words)
            self.state, _ = self.decoder.advance(self.state, parents, word_gates, self.context, rows, self.linear)
        if self.trail is not None:
            self.trail.add(self.state[0], self.tokens, row_of_cell, is_open)
        logits = self.decoder.predict(self.state[0])
        return logits.to(precise_dtype(logits)).index_select(0, self.state_row)

    def _distinct_cells(self, is_open: Tensor) -> tuple[Tensor, Tensor]:
        """One open cell for each distinct caption so far, and for every cell which of those it is the same as."""
        cells = is_open.flatten().nonzero()[:, 0]
        prefixes = self.state_row[cells] * self.decoder.head.out_features + self.tokens[cells, -1]
        distinct, rows = prefixes.unique(return_inverse=True)
        first_cells = distinct.scatter_reduce(0, rows, cells, "amin", include_self=False)
        return first_cells, torch.zeros_like(self.every_cell).index_copy_(0, cells, rows)

    def extend(self, parents: Tensor, words: Tensor) -> None:
        self.tokens = torch.cat([self.tokens[parents], words[:, None]], dim=1)
        self.state_row = self.state_row[parents]


@torch.no_grad()
def draw(
    decoder: Decoder,
    context: Context,
    process: Processor,
    *,
    count: int,
    max_tokens: int,
    sample: bool,
    skip: bool,
    trail: Trail | None = None,
) -> Found:
    """`count` captions per image, each word sampled or else the likeliest."""
    walk = _Walk(decoder, context, count, skip, trail)
    is_open = torch.ones_like(walk.every_cell, dtype=torch.bool)
    totals = torch.zeros_like(walk.every_cell, dtype=precise_dtype(context[0]))
    for time in range(max_tokens):
        logits = walk.logits(is_open)
        log_probabilities = logits.log_softmax(-1)
        # Forbidden before the processors so that top-k keeps real words, and after them so that none comes back.
        scores = process(walk.tokens, forbid_special_tokens(logits, time == 0))
        scores = forbid_special_tokens(scores, time == 0)
        noise = -torch.rand_like(scores).clamp_min_(1e-30).log_().neg_().log_() if sample else 0  # Gumbel's
        best, words = (scores + noise).max(-1)
        is_open &= best > -math.inf
        totals += torch.where(is_open, log_probabilities.gather(1, words[:, None])[:, 0], 0)
        walk.extend(walk.every_cell, torch.where(is_open, words, PAD))
        is_open &= words != EOS
        if walk.is_over(is_open):
            break
    return Found(walk.tokens.unflatten(0, (-1, count)), totals.view(-1, count))


@torch.no_grad()
def beam_search(
    decoder: Decoder,
    context: Context,
    process: Processor,
    *,
    beams: int,
    count: int,
    max_tokens: int,
    length_penalty: float,
    skip: bool,
    trail: Trail | None = None,
) -> Found:
    """Each image's `count` best captions by log-probability / length ** `length_penalty`, the best first.

    A beam is closed once nothing that grows from it could be among them. That never changes the result.
    """
    walk = _Walk(decoder, context, beams, skip, trail)
    first_cell = walk.every_cell[::beams, None]
    totals = context[0].new_full((walk.images, beams), -math.inf, dtype=precise_dtype(context[0]))
    totals[:, 0] = 0
    is_open = totals > -math.inf
    best_scores = totals.new_full((walk.images, count), -math.inf)
    best_totals = best_scores.clone()
    best_tokens = walk.tokens.new_full((walk.images, count, 1), BOS)
    for length in range(1, max_tokens + 1):
        scores = forbid_special_tokens(walk.logits(is_open).log_softmax(-1), length == 1)
        scores = forbid_special_tokens(process(walk.tokens, scores), length == 1)
        vocab_size = scores.shape[1]
        scores = (scores + totals.masked_fill(~is_open, -math.inf).view(-1, 1)).view(walk.images, -1)

        # Each beam can end only once, so twice as many candidates always hold enough that go on.
        candidates, choice = scores.topk(2 * beams)
        parents, words = first_cell + choice // vocab_size, choice % vocab_size
        ends = (words == EOS) | (length == max_tokens)

        ended_totals = candidates.masked_fill(~ends, -math.inf)[:, :beams]
        ended_tokens = torch.cat([walk.tokens[parents[:, :beams]], words[:, :beams, None]], dim=2)
        pooled_scores = torch.cat([best_scores, ended_totals / length**length_penalty], dim=1)
        kept = pooled_scores.argsort(dim=1, descending=True, stable=True)[:, :count]
        best_scores = pooled_scores.gather(1, kept)
        best_totals = torch.cat([best_totals, ended_totals], dim=1).gather(1, kept)
        pooled_tokens = torch.cat([functional.pad(best_tokens, (0, 1), value=PAD), ended_tokens], dim=1)
        best_tokens = pooled_tokens.take_along_dim(kept[:, :, None], dim=1)

        totals, going_on = candidates.masked_fill(ends, -math.inf).topk(beams)
        walk.extend(parents.gather(1, going_on).flatten(), words.gather(1, going_on).flatten())
        kindest_divisor = max((length + 1) ** length_penalty, max_tokens**length_penalty)
        is_open = totals / kindest_divisor > best_scores[:, -1:]
        if walk.is_over(is_open):
            break
    return Found(best_tokens, best_totals)

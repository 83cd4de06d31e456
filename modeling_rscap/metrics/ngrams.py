"""N-gram counting and matching over whole corpora at once, shared by BLEU and CIDEr-D."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError

MAX_ORDER = 4

Tokens = Sequence[Hashable]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]


def _pack(high: Integers, low: Integers) -> Integers:
    return high << 32 | low


def _unpack(keys: Integers) -> tuple[Integers, Integers]:
    return keys >> 32, keys & 0xFFFFFFFF


def lengths_of(items: Sequence[Sequence[object]]) -> Integers:
    return np.fromiter(map(len, items), np.int64, len(items))


@dataclass(frozen=True)
class Counts:
    """One row for each distinct n-gram of each caption, for one n."""

    caption: Integers
    ngram: Integers
    count: Integers


class NgramNumbers:
    """Numbers n-grams densely. An n-gram's key is the number of its first n - 1 tokens and that of its last."""

    def __init__(self) -> None:
        self._tokens: dict[Hashable, int] = {}
        # Sorted keys and their numbers. The last key is a stop, so that a search never runs off the end.
        self._tables = [(np.array([np.iinfo(np.int64).max]), np.array([-1]))] * MAX_ORDER

    def copy(self) -> NgramNumbers:
        twin = NgramNumbers()
        twin._tokens, twin._tables = dict(self._tokens), list(self._tables)
        return twin

    def count(self, captions: Sequence[Tokens], remember: bool = False) -> list[Counts]:
        """Counts for n = 1 to 4. Unknown n-grams are numbered after the known ones, for good if `remember`."""
        lengths = lengths_of(captions)
        tokens = self._number_tokens(list(chain.from_iterable(captions)), remember)
        caption = np.repeat(np.arange(len(captions)), lengths)
        starts = np.arange(len(tokens))
        room = np.cumsum(lengths)[caption] - starts
        ngrams = np.zeros_like(tokens)
        counts = []
        for order in range(MAX_ORDER):
            fits = room[starts] > order
            starts = starts[fits]
            ngrams = self._number_ngrams(_pack(ngrams[fits], tokens[starts + order]), order, remember)
            keys, count = np.unique(_pack(caption[starts], ngrams), return_counts=True)
            counts.append(Counts(*_unpack(keys), count))
        return counts

    def _number_tokens(self, tokens: list[Hashable], remember: bool) -> Integers:
        numbers = dict.fromkeys(tokens, 0)
        unused = len(self._tokens)
        for token in numbers:
            numbers[token] = self._tokens.get(token, unused)
            unused += numbers[token] == unused
        if remember:
            self._tokens.update(numbers)
        return np.fromiter(map(numbers.__getitem__, tokens), np.int64, len(tokens))

    def _number_ngrams(self, keys: Integers, order: int, remember: bool) -> Integers:
        known_keys, known_numbers = self._tables[order]
        distinct, inverse = np.unique(keys, return_inverse=True)
        places = np.searchsorted(known_keys, distinct)
        numbers = known_numbers[places]
        new = known_keys[places] != distinct
        numbers[new] = len(known_keys) - 1 + np.arange(new.sum())
        if remember:
            self._tables[order] = (
                np.insert(known_keys, places[new], distinct[new]),
                np.insert(known_numbers, places[new], numbers[new]),
            )
        return numbers[inverse]


@dataclass(frozen=True)
class Matches:
    """Candidates' n-grams of one order, and every pair of rows in which a candidate and its reference share one."""

    candidates: Counts
    references: Counts
    candidate_row: Integers
    reference_row: Integers


class ReferenceIndex:
    """The references of many images (`[image][caption][token]`), searchable by image and n-gram."""

    def __init__(self, references: Sequence[Sequence[Tokens]], numbers: NgramNumbers | None = None) -> None:
        self.captions_per_image = lengths_of(references)
        if not self.captions_per_image.all():
            raise InputError(f"image {self.captions_per_image.argmin()} has no reference; each needs at least one")
        captions = list(chain.from_iterable(references))
        self.numbers = numbers or NgramNumbers()
        self.lengths = lengths_of(captions)
        self.image = np.repeat(np.arange(len(references)), self.captions_per_image)
        self.counts: list[Counts] = []
        self._keys: list[Integers] = []
        for counts in self.numbers.count(captions, remember=True):
            keys = _pack(self.image[counts.caption], counts.ngram)
            rows = np.argsort(keys, kind="stable")
            self._keys.append(keys[rows])
            self.counts.append(Counts(counts.caption[rows], counts.ngram[rows], counts.count[rows]))

    def images_per_ngram(self) -> list[Integers]:
        return [np.bincount(_unpack(keys[np.diff(keys, prepend=-1) > 0])[1]) for keys in self._keys]

    def match(self, candidates: Sequence[Tokens], images: Integers) -> list[Matches]:
        matches = []
        for counts, references, keys in zip(self.numbers.count(candidates), self.counts, self._keys, strict=True):
            wanted = _pack(images[counts.caption], counts.ngram)
            first = np.searchsorted(keys, wanted)
            found = np.searchsorted(keys, wanted, side="right") - first
            candidate_row = np.repeat(np.arange(len(wanted)), found)
            reference_row = np.arange(len(candidate_row)) + (first - np.cumsum(found) + found)[candidate_row]
            matches.append(Matches(counts, references, candidate_row, reference_row))
        return matches

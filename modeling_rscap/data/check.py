"""Finds everything wrong with a dataset in one pass over its images."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tqdm import tqdm

from ..errors import InputError
from ..imagery import ImageFacts, describe
from .corpus import Corpus, Sample

# Each kind of problem: whether it stops training, and its heading.
KINDS = {
    "missing_image": (True, "missing images"),
    "unreadable_image": (True, "unreadable images"),
    "no_caption": (True, "images with only empty captions"),
    "listed_in_two_splits": (True, "the same image listed in two splits"),
    "group_in_two_splits": (True, "groups in two splits (fix them, or use --protocol random or --group_column none)"),
    "pixels_in_two_splits": (False, "the same pixels in two splits (training leaves its own copy out)"),
    "empty_caption": (False, "empty captions beside others"),
    "joined_captions": (False, "captions with a line break or |, each read as one caption"),
    "unspaced_caption": (False, "captions with no spaces between words, each read as one word (add the spaces)"),
}
_WORD = re.compile(r"[^\W_]")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{4}")  # Thai, Lao, Japanese, Chinese


@dataclass(frozen=True)
class Problem:
    kind: str
    images: tuple[str, ...]
    message: str

    @property
    def fatal(self) -> bool:
        return KINDS[self.kind][0]


@dataclass(frozen=True)
class CheckReport:
    facts: dict[str, ImageFacts]  # by id, for every image that could be read
    problems: list[Problem]
    leaked_training_ids: frozenset[str]  # training images whose pixels are also in validation or test

    @property
    def usable(self) -> bool:
        return not any(problem.fatal for problem in self.problems)

    def summary(self, examples: int | None = None) -> str:
        """The problems under a heading for each kind, with at most `examples` of each."""
        lines = []
        for kind, (fatal, heading) in KINDS.items():
            if messages := [problem.message for problem in self.problems if problem.kind == kind]:
                lines.append(f"{'error' if fatal else 'warning'}: {heading}: {len(messages)}")
                lines += [f"  {message}" for message in messages[:examples]]
                if examples is not None and len(messages) > examples:
                    lines.append(f"  and {len(messages) - examples} more, which `rscap data check` lists")
        return "\n".join(lines)

    def raise_if_unusable(self) -> None:
        if not self.usable:
            raise InputError(f"the dataset cannot be used as it is.\n{self.summary(examples=10)}")


def check_corpus(corpus: Corpus) -> CheckReport:
    placed = [(split, sample) for split, samples in corpus.splits.items() for sample in samples]
    facts, problems = _read_images(corpus, list({sample.id: sample for _, sample in placed}.values()))
    problems += [problem for _, sample in placed for problem in _caption_problems(sample)]

    for name, members in _in_two_splits((sample.id, split, sample.id) for split, sample in placed):
        problems.append(Problem("listed_in_two_splits", (name,), f"{name!r} is in {' and '.join(members)}"))
    for group, members in _in_two_splits((sample.group, split, sample.id) for split, sample in placed):
        problems.append(Problem("group_in_two_splits", _ids(members), f"{group!r} is in {' and '.join(members)}"))
    # The published datasets have such copies, so they cannot be an error.
    leaked: set[str] = set()
    digests = ((facts[sample.id].digest, split, sample.id) for split, sample in placed if sample.id in facts)
    for _, members in _in_two_splits(digests):
        leaked.update(members.get("train", ()))
        if len(_ids(members)) > 1:
            copies = ", ".join(f"{name!r} ({split})" for split, names in members.items() for name in names)
            problems.append(Problem("pixels_in_two_splits", _ids(members), copies))
    return CheckReport(facts, problems, frozenset(leaked))


def _read_images(corpus: Corpus, samples: list[Sample]) -> tuple[dict[str, ImageFacts], list[Problem]]:
    def read(sample: Sample) -> ImageFacts | Problem:
        try:
            source = sample.source()
        except (InputError, OSError) as error:
            return Problem("missing_image", (sample.id,), str(error))
        try:
            return describe(source, bands=corpus.bands, root=corpus.root)
        except (InputError, OSError) as error:
            return Problem("unreadable_image", (sample.id,), f"{sample.id!r}: {error}")

    # Decoding and hashing release the interpreter's lock. More threads would multiply the memory of large images.
    # The readers' own warning filters are not thread-safe, so one filter is set here around them all.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        progress = tqdm(pool.map(read, samples), "Checking images", len(samples), leave=False, disable=None)
        try:
            results = dict(zip((sample.id for sample in samples), progress, strict=True))
        finally:
            pool.shutdown(cancel_futures=True)
    facts = {name: result for name, result in results.items() if not isinstance(result, Problem)}
    return facts, [result for result in results.values() if isinstance(result, Problem)]


def _caption_problems(sample: Sample) -> Iterator[Problem]:
    worded = sum(bool(_WORD.search(caption)) for caption in sample.captions)
    total = len(sample.captions) + sample.blank_captions
    if not worded:
        yield Problem("no_caption", (sample.id,), f"{sample.id!r} has no words in any caption: write one or remove it")
    elif worded < total:
        yield Problem("empty_caption", (sample.id,), f"{sample.id!r} has no words in {total - worded} of {total}")
    for caption in sample.captions:
        if "|" in caption or "\n" in caption.strip():
            yield Problem("joined_captions", (sample.id,), f"{sample.id!r}: {caption!r:.100}")
        if " " not in caption.strip() and _UNSPACED.search(caption):
            yield Problem("unspaced_caption", (sample.id,), f"{sample.id!r}: {caption!r:.100}")


def _in_two_splits(keyed: Iterable[tuple[str | None, str, str]]) -> list[tuple[str, dict[str, list[str]]]]:
    """From (key, split, id) triples, the keys that are in several splits, with their ids in each."""
    members: dict[str, dict[str, list[str]]] = {}
    for key, split, name in keyed:
        if key is not None:
            members.setdefault(key, {}).setdefault(split, []).append(name)
    return [(key, splits) for key, splits in members.items() if len(splits) > 1]


def _ids(members: dict[str, list[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in members.values() for name in names))

"""The two protocols, and the hash that names a set of annotations. Published scores depend on both staying as is."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

from ..errors import InputError
from .corpus import SPLIT_ALIASES, SPLITS, Sample


def parse_split_names(text: str | None) -> dict[str, str]:
    """The usual split names, and those of `--split_names`, each with the split that it means."""
    aliases = dict(SPLIT_ALIASES)
    for pair in text.casefold().split(",") if text else ():
        given, _, meant = (part.strip() for part in pair.rpartition("="))
        if not given or meant not in SPLIT_ALIASES:
            raise InputError(f"cannot read {pair!r} in --split_names: write it as in a=train,b=validation,c=test")
        aliases[given] = SPLIT_ALIASES[meant]
    return aliases


def split_in_path(path: PurePath, aliases: dict[str, str], whole_names: bool) -> str | None:
    """The split that a file's name, or else its folders, mention: `val/metadata.csv`, `captions_train2017.json`."""
    for name in (re.sub(r"-\d+-of-\d+.*", "", path.stem), *reversed(path.parent.parts)):
        words = [name.casefold(), *([] if whole_names else re.findall(r"[a-z]+", name.casefold()))]
        found = {aliases[word] for word in words if word in aliases}
        if len(found) == 1:
            return found.pop()
    return None


def merge_samples(samples: Iterable[Sample], across_splits: bool = False) -> list[Sample]:
    """One sample per image and given split. A row that leaves its split or group blank takes its image's."""
    by_id: dict[str, list[Sample]] = {}
    for sample in samples:
        by_id.setdefault(sample.id, []).append(sample)
    merged = []
    for name, rows in by_id.items():
        if len(rows) == 1:
            merged += rows
            continue
        groups = sorted({row.group for row in rows if row.group})
        if len(groups) > 1:
            raise InputError(f"{name!r} is in two groups, {groups[0]!r} and {groups[1]!r}: give each image one group")
        first_split = next((row.given_split for row in rows if row.given_split), None)
        by_split: dict[str | None, list[Sample]] = {}
        for row in rows:
            by_split.setdefault(first_split if across_splits else row.given_split or first_split, []).append(row)
        merged += [
            replace(
                parts[0],
                captions=tuple(caption for part in parts for caption in part.captions),
                given_split=split,
                group=groups[0] if groups else None,
                blank_captions=sum(part.blank_captions for part in parts),
            )
            for split, parts in by_split.items()
        ]
    return merged


def annotation_hash(samples: Iterable[Sample]) -> str:
    """SHA-256 over ids, given splits, groups and captions, whatever their order and the spaces between words."""
    lines = sorted(
        json.dumps([sample.id, sample.given_split, sample.group, sorted(" ".join(c.split()) for c in sample.captions)])
        for sample in samples
    )
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def default_protocol(samples: Sequence[Sample]) -> str:
    # The Hub files a set that nobody has split under "train".
    return "random" if {sample.given_split for sample in samples} in ({None}, {"train"}) else "official"


def official_split(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    if not any(sample.given_split for sample in samples):
        raise InputError("the dataset has no split of its own: use --protocol random, or name its --split_column")
    splits: dict[str, list[Sample]] = {name: [] for name in SPLITS}
    for sample in samples:
        if sample.given_split is None:
            raise InputError(f"{sample.id!r} has no split, though other images do: fill it in or use --protocol random")
        if sample.given_split not in splits:
            raise InputError(
                f"{sample.id!r} is in the split {sample.given_split!r}, which is not train, validation or test. "
                f"Say what it means, as in --split_names '{sample.given_split}=test', or use --protocol random."
            )
        splits[sample.given_split].append(sample)
    return splits


def random_split(samples: Sequence[Sample], seed: int) -> dict[str, list[Sample]]:
    """In order of the SHA-256 of "seed:name", the first tenth is test and the next validation. Groups move whole."""

    def rank(name: str) -> str:
        return hashlib.sha256(f"{seed}:{name}".encode()).hexdigest()

    images = sorted(merge_samples(samples, across_splits=True), key=lambda sample: rank(sample.id))
    groups: dict[str, list[Sample]] = {}
    for sample in images:
        groups.setdefault(sample.group or sample.id, []).append(sample)
    left = {name: groups[name] for name in sorted(groups, key=rank)}
    test = _take_groups(left, len(images) // 10)
    validation = _take_groups(left, len(images) // 10)
    return {"train": [sample for group in left.values() for sample in group], "validation": validation, "test": test}


def _take_groups(groups: dict[str, list[Sample]], wanted: int) -> list[Sample]:
    """Remove groups until they hold `wanted` images, passing over any that would make it more than twice that."""
    taken: list[Sample] = []
    for name in list(groups):
        if len(taken) >= wanted:
            break
        if len(taken) + len(groups[name]) <= 2 * wanted:
            taken += groups.pop(name)
    if wanted and not taken and len(groups) > 1:
        return groups.pop(min(groups, key=lambda name: len(groups[name])))
    return taken

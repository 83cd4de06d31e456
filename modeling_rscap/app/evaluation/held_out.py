"""Which images a model may be scored on: by default its own split, and never those it was trained on."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...data import Corpus, DatasetOptions, Sample, check_corpus, load_corpus
from ...errors import InputError
from ..captioner import Captioner
from .predictions import list_names


def load_as_trained(captioner: Captioner, arguments: argparse.Namespace) -> Corpus:
    """The dataset with the model's protocol, seed, columns and bands, wherever no flag says otherwise.

    These describe the dataset that the model was trained on, so any other dataset keeps its own defaults.
    """
    options = DatasetOptions.from_arguments(arguments)
    trained = captioner.model.config.training_data or {}
    bands = captioner.processor.image_processor.bands
    inherited = replace(options, **{**trained.get("columns", {}), **options.columns()})
    if trained.get("protocol") == "random" and options.protocol != "official":
        seed = trained["split_seed"] if arguments.split_seed is None else options.split_seed
        inherited = replace(inherited, protocol="random", split_seed=seed)
    try:
        corpus = load_corpus(inherited)
    except InputError:  # another dataset need not have those columns
        corpus, inherited = load_corpus(options), options
    if is_training_dataset(corpus, trained):
        return replace(corpus, bands=corpus.bands or bands)
    if bands and not corpus.bands:
        raise InputError(
            f"the model was trained on bands {','.join(map(str, bands))} of another dataset. "
            f"Say which bands of {corpus.name} match them with --bands."
        )
    return corpus if inherited == options else load_corpus(options)


def is_training_dataset(corpus: Corpus, trained: dict[str, Any]) -> bool:
    """Moving a dataset keeps its hash, and correcting a caption keeps its name."""
    return corpus.annotation_hash == trained.get("annotation_hash") or corpus.name == trained.get("dataset")


def digests_of(corpus: Corpus, samples: Sequence[Sample]) -> dict[str, str]:
    """By id. Reads each image, and refuses with a list of all that cannot be used."""
    report = check_corpus(replace(corpus, splits={"": list(samples)}))
    report.raise_if_unusable()
    return {name: facts.digest for name, facts in report.facts.items()}


def seen_in_training(captioner: Captioner, corpus: Corpus, split: str, digests: dict[str, str]) -> list[str]:
    """The ids of the images whose pixels the model has seen, under whatever name."""
    pairs = list(digests.items())
    trained_bands = captioner.processor.image_processor.bands
    if corpus.bands != trained_bands:
        # A digest is of the chosen bands, and reading other bands does not make an image unseen.
        as_trained = check_corpus(replace(corpus, splits={split: corpus.split(split)}, bands=trained_bands))
        pairs += [(name, facts.digest) for name, facts in as_trained.facts.items()]
    seen = captioner.model.was_trained_on([digest for _, digest in pairs])
    return list(dict.fromkeys(name for (name, _), was_seen in zip(pairs, seen, strict=True) if was_seen))


def refusal(seen: Sequence[str], images: int, trained: dict[str, Any]) -> InputError:
    own_split = ""
    if trained:
        seed = f" --split_seed {trained['split_seed']}" if trained["protocol"] == "random" else ""
        own_split = f"It was last trained on {trained['dataset']} with --protocol {trained['protocol']}{seed}. "
    skip = "--seen_images skip leaves them out; " if len(seen) < images else ""
    return InputError(
        f"the model was trained on {len(seen):,} of these {images:,} images, so a score would overstate it: "
        f"{list_names(seen)}.\n{own_split}{skip}--seen_images score keeps them, and says so in the results."
    )

"""Any captioned image set as a `Corpus` of samples in splits. Importing this loads neither torch nor datasets."""

from typing import TYPE_CHECKING, Any

from .check import CheckReport, Problem, check_corpus
from .corpus import Corpus, Sample
from .loading import load_corpus
from .options import DatasetOptions, add_dataset_arguments

if TYPE_CHECKING:
    from .builder import load_captions

__all__ = [
    "CheckReport",
    "Corpus",
    "DatasetOptions",
    "Problem",
    "Sample",
    "add_dataset_arguments",
    "check_corpus",
    "load_captions",
    "load_corpus",
]


def __getattr__(name: str) -> Any:
    # `datasets` takes seconds to import.
    if name == "load_captions":
        from .builder import load_captions

        return load_captions
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

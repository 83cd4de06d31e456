"""Any captioned image set as a `Corpus` of samples in splits. Importing this loads neither torch nor datasets."""

from .check import CheckReport, Problem, check_corpus
from .corpus import Corpus, Sample
from .loading import load_corpus
from .options import DatasetOptions, add_dataset_arguments
lazy from .builder import load_captions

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

"""A corpus as Hugging Face datasets: `load_captions`, and the base of the scripts in `datasets_scripts`."""

import hashlib
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import datasets

from ..errors import InputError
from .corpus import Sample
from .loading import load_corpus
from .options import DatasetOptions

FEATURES = datasets.Features(
    {"image": datasets.Image(), "captions": datasets.List(datasets.Value("string")), "id": datasets.Value("string")}
)


def _example(sample: Sample) -> dict[str, Any]:
    source = sample.source()
    image = {"bytes": source, "path": None} if isinstance(source, bytes) else {"bytes": None, "path": str(source)}
    return {"image": image, "captions": list(sample.captions), "id": sample.id}


def load_captions(dataset: str | Path, **options: Any) -> datasets.DatasetDict:
    """Any dataset that rscap reads, as splits of (image, captions, id). `options` are those of `DatasetOptions`.

    Nothing is cached, so an edit to the annotations or an image always shows.
    """
    splits = load_corpus(DatasetOptions(str(dataset), **options)).splits
    return datasets.DatasetDict(
        {
            name: datasets.Dataset.from_list([_example(sample) for sample in samples], FEATURES, split=name)
            for name, samples in splits.items()
        }
    )


class CaptionBuilder(datasets.GeneratorBasedBuilder):
    """A published dataset in a local folder. A subclass gives the set's facts; the reading is `load_corpus`."""

    title: ClassVar[str]
    folder: ClassVar[str]
    annotation_file: ClassVar[str]
    image_folder: ClassVar[str]
    image_count: ClassVar[int]
    homepage: ClassVar[str]
    citation: ClassVar[str]

    def __init__(
        self, *, data_dir: str | Path | None = None, protocol: str | None = None, split_seed: int = 0, **kwargs: Any
    ) -> None:
        annotations = self.find_annotations(Path(data_dir) if data_dir else None)
        self._corpus = corpus = load_corpus(DatasetOptions(str(annotations), protocol=protocol, split_seed=split_seed))
        # The builder's cache is keyed by this alone, and would otherwise outlive an edit.
        key = hashlib.sha256(repr(corpus.splits).encode()).hexdigest()
        super().__init__(**{"dataset_name": self.folder.lower(), **kwargs, "hash": key})

    @classmethod
    def find_annotations(cls, data_dir: Path | None) -> Path:
        for folder in (data_dir, data_dir / cls.folder) if data_dir else ():
            if (folder / cls.annotation_file).is_file() and (folder / cls.image_folder).is_dir():
                return folder / cls.annotation_file
        raise InputError(
            f"{cls.title} {f'is not in {data_dir}' if data_dir else 'needs --data_dir'}. Download it from the links "
            f"at {cls.homepage}, unpack it, and give --data_dir the folder that holds {cls.annotation_file} and "
            f"{cls.image_folder}/."
        )

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(
            description=self.__doc__, features=FEATURES, homepage=self.homepage, citation=self.citation
        )

    def _split_generators(self, dl_manager: datasets.DownloadManager) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(name, gen_kwargs={"split": name}) for name in self._corpus.splits]

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        return enumerate(map(_example, self._corpus.splits[split]))


def load_builder_class(script: Path) -> type[CaptionBuilder]:
    """Run a builder script and return the builder that it defines."""
    # `datasets` imports a builder's module again by name.
    name = f"rscap_script_{script.stem}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(script)
    SourceFileLoader(name, str(script)).exec_module(module)
    for value in vars(module).values():
        if isinstance(value, type) and issubclass(value, CaptionBuilder) and value is not CaptionBuilder:
            return value
    raise InputError(f"{script.name} defines no subclass of modeling_rscap.data.builder.CaptionBuilder")

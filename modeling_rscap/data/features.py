"""A frozen encoder's features, worked out once per image and kept on disk.

An image's file is named by its pixels, in a folder named by the encoder's weights and the preprocessing, so a change to
any of them is a miss. Past the size cap, the files used longest ago go.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from torch import Tensor, nn
from tqdm import tqdm

from ..errors import InputError
from ..models.captioner import CaptionerModel
from ..models.processing import CaptionProcessor
from . import Corpus, Sample

DEFAULT_CACHE_GB = 40.0
PIXELS_PER_BATCH = 400_000  # on a CPU, larger batches fall out of the processor's cache
# Raise this when the same image, weights and settings would give other features.
FEATURES_VERSION = 1


@dataclass(frozen=True)
class FeatureTable:
    paths: list[Path]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor:
        return self.stack([index])[0]

    def pooled(self) -> Tensor:
        """Each image's mean over its regions: [images, channels]."""
        return torch.stack([self[index].mean(0) for index in range(len(self))])

    def stack(self, indices: Sequence[int]) -> Tensor:
        """[images, regions, channels]"""
        return torch.from_numpy(np.stack([np.load(self.paths[index], mmap_mode="r") for index in indices]))


def default_cache_dir() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("RSCAP_CACHE") or user_cache / "rscap")


def weights_digest(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(module.state_dict().items()):
        digest.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def encoder_batch_size(model: CaptionerModel, processor: CaptionProcessor) -> int:
    pixels = PIXELS_PER_BATCH * (1 if model.device.type == "cpu" else 8)
    return max(1, pixels // processor.image_processor.image_size**2)


def pixel_batch(processor: CaptionProcessor, corpus: Corpus, samples: Sequence[Sample]) -> Tensor:
    images = [corpus.read_rgb(sample, processor.image_processor.value_range) for sample in samples]
    return processor(images=images, return_tensors="pt")["pixel_values"]


def cached_features(
    model: CaptionerModel,
    processor: CaptionProcessor,
    corpus: Corpus,
    samples: Sequence[Sample],
    digests: Sequence[str],
    cache_dir: str | Path | None = None,
    cache_gb: float = DEFAULT_CACHE_GB,
    processes: PartialState | None = None,
) -> FeatureTable:
    """The features of `samples`, whose pixels have these `digests`. All of `processes` call this and share the work."""
    root = Path(cache_dir or default_cache_dir()).expanduser() / "features"
    folder = root / _encoder_key(model, processor, corpus)
    folder.mkdir(parents=True, exist_ok=True)
    table = FeatureTable([folder / f"{digest[:32]}.npy" for digest in digests])
    wanted = dict(zip(table.paths, samples, strict=True))
    model.backbone.eval()

    def encode(paths: Sequence[Path]) -> np.ndarray:
        # Always in full precision: the cache outlives any one run's mixed-precision setting.
        with torch.inference_mode():
            pixels = pixel_batch(processor, corpus, [wanted[path] for path in paths])
            return model.encode(pixels.to(model.device)).float().cpu().numpy()

    image_bytes = encode(table.paths[:1]).nbytes
    _make_room(root, set(wanted), image_bytes, cache_gb)
    size = encoder_batch_size(model, processor)
    rank, world = (processes.process_index, processes.num_processes) if processes else (0, 1)
    # The second round finds work only on machines that do not share a cache: each then fills in its own.
    for share in (list(wanted)[rank::world], list(wanted)):
        missing = [path for path in share if not _is_whole(path, image_bytes)]
        with tqdm(total=len(missing), desc="features", unit="image", disable=rank > 0 or not missing) as progress:
            for start in range(0, len(missing), size):
                paths = missing[start : start + size]
                _store(paths, encode(paths))
                progress.update(len(paths))
        if processes:
            processes.wait_for_everyone()
    return table


def _encoder_key(model: CaptionerModel, processor: CaptionProcessor, corpus: Corpus) -> str:
    images = processor.image_processor
    architecture = model.config.vision_config.to_dict()
    for bookkeeping in ("_name_or_path", "transformers_version", "architectures", "dtype", "id2label", "label2id"):
        architecture.pop(bookkeeping, None)
    preprocessing = [images.image_size, images.image_mean, images.image_std, images.value_range, corpus.bands]
    regions = [model.config.grid_size, model.config.feature_layers]
    parts = [FEATURES_VERSION, weights_digest(model.backbone), architecture, regions, preprocessing]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def _is_whole(path: Path, image_bytes: int) -> bool:
    return path.exists() and path.stat().st_size > image_bytes + 127  # an .npy header has 128 bytes


def _store(paths: Sequence[Path], features: np.ndarray) -> None:
    drafts = [path.with_suffix(f".{uuid.uuid4().hex}.part") for path in paths]
    for draft, image_features in zip(drafts, features, strict=True):
        with draft.open("wb") as file:
            np.save(file, image_features)
    for draft, path in zip(drafts, paths, strict=True):
        draft.replace(path)


def _make_room(root: Path, wanted: set[Path], image_bytes: int, cache_gb: float) -> None:
    needed = len(wanted) * image_bytes
    if needed > cache_gb * 1e9:
        raise InputError(
            f"the features of {len(wanted)} images take {needed / 1e9:.2g} GB, past the cache's cap of {cache_gb:g} GB;"
            " raise --cache_gb, or lower --grid_size"
        )
    to_write, others = needed, []
    for path in chain(root.glob("*/*.npy"), root.glob("*/*.part")):
        try:
            if path in wanted:
                os.utime(path)
                to_write -= image_bytes
            else:
                facts = path.stat()
                others.append((facts.st_mtime, facts.st_size, path))
        except FileNotFoundError:  # another process moved or evicted it
            continue
    excess = needed + sum(size for _, size, _ in others) - cache_gb * 1e9
    for _, size, path in sorted(others):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= size
    free = shutil.disk_usage(root).free
    if to_write > free:
        raise InputError(
            f"the feature cache needs {to_write / 1e9:.2g} GB more, but {root} has {free / 1e9:.2g} GB free;"
            " free some space, or name another disk with --cache_dir"
        )

"""Images and text -> model inputs, and token ids -> text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import BaseImageProcessor, BatchFeature, PreTrainedTokenizerBase, ProcessorMixin

from .pixels import as_rgb8
from .prefix_tree import IGNORED

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class CaptionImageProcessor(BaseImageProcessor):
    """Resizes the whole image to a square, with no crop, and normalises it.

    Attributes:
        value_range: What black and white were in the training images, if those were not 8-bit.
        bands: The red, green and blue band numbers that training was told to read, if any.
        ground_size: The side of a training tile in metres, if known.
        tile_pixels: The side of a training tile in pixels, before resizing.
    """

    _auto_class = "AutoImageProcessor"

    def __init__(
        self,
        image_size: int = 224,
        image_mean: Sequence[float] = IMAGENET_MEAN,
        image_std: Sequence[float] = IMAGENET_STD,
        value_range: Sequence[float] | None = None,
        bands: Sequence[int] | None = None,
        ground_size: float | None = None,
        tile_pixels: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.image_size = image_size
        self.image_mean, self.image_std = tuple(image_mean), tuple(image_std)
        self.value_range = None if value_range is None else (value_range[0], value_range[1])
        self.bands = None if bands is None else tuple(bands)
        self.ground_size = ground_size
        self.tile_pixels = tile_pixels or image_size

    def preprocess(self, images: Any, return_tensors: str | None = None) -> BatchFeature:
        """`images` is a Pillow image, a [height, width, channels] array, or a list or stack of either."""
        several = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
        squares = np.stack([self._square(image) for image in (images if several else [images])])
        # Channels stay last in memory, which is the layout that convolutions run fastest on.
        pixels = self.normalize_pixels(torch.from_numpy(squares).permute(0, 3, 1, 2))
        return BatchFeature({"pixel_values": pixels if return_tensors == "pt" else pixels.numpy()}, return_tensors)

    def normalize_pixels(self, pixels: torch.Tensor) -> torch.Tensor:
        """8-bit [..., 3, height, width] -> what the backbone takes."""
        mean, std = 255 * torch.tensor([self.image_mean, self.image_std], device=pixels.device)[:, :, None, None]
        return pixels.float().sub_(mean).div_(std)

    def _square(self, image: Any) -> np.ndarray:
        if not isinstance(image, Image.Image | np.ndarray):
            raise ValueError(f"An image must be a Pillow image or a NumPy array, not {type(image).__name__}.")
        rgb = Image.fromarray(as_rgb8(image, self.value_range))
        return np.asarray(rgb.resize((self.image_size, self.image_size), Image.Resampling.BICUBIC))


class CaptionProcessor(ProcessorMixin):
    _auto_class = "AutoProcessor"
    image_processor: CaptionImageProcessor
    tokenizer: PreTrainedTokenizerBase

    def __init__(self, image_processor: CaptionImageProcessor, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(image_processor, tokenizer)

    def __call__(
        self,
        images: Any = None,
        text: str | Sequence[str] | None = None,
        *,
        captions: Sequence[str | Sequence[str]] | None = None,
        return_tensors: str | None = None,
        **tokenizer_options: Any,
    ) -> BatchFeature:
        """`images` become `pixel_values`, `captions` (one or a list for each image) `labels`, `text` `input_ids`."""
        if tokenizer_options.keys() - {"padding"} and text is None:
            raise ValueError(f"{sorted(tokenizer_options)} only apply to text. Image settings are fixed by training.")
        inputs = {} if images is None else dict(self.image_processor(images, return_tensors=return_tensors))
        if text is not None:
            inputs.update(self.tokenizer(text, return_tensors=return_tensors, **tokenizer_options))
        if captions is not None:
            per_image = [[captions]] if isinstance(captions, str) else captions
            texts = [[entry] if isinstance(entry, str) else list(entry) for entry in per_image]
            inputs["labels"] = pad_labels([self.tokenizer(entry)["input_ids"] for entry in texts])
        return BatchFeature(inputs, return_tensors)


def pad_labels(ids: Sequence[Sequence[Sequence[int]]]) -> np.ndarray:
    """[image][caption][token] -> [images, captions, tokens]"""
    longest = max(len(caption) for captions in ids for caption in captions)
    labels = np.full((len(ids), max(map(len, ids)), longest), IGNORED, dtype=np.int64)
    for rows, captions in zip(labels, ids, strict=True):
        for row, caption in zip(rows, captions, strict=False):
            row[: len(caption)] = caption
    return labels

"""The `image-to-text` pipeline, which transformers no longer has."""

from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from PIL import Image
from transformers import Pipeline

URL_TIMEOUT_SECONDS = 60


class ImageToTextPipeline(Pipeline):
    """Takes an image, a path, a URL or a list of them. Keyword arguments go to `generate`."""

    _load_processor = True
    _load_image_processor = False
    _load_video_processor = False
    _load_feature_extractor = False
    _load_tokenizer = False

    def _sanitize_parameters(
        self, generate_kwargs: dict[str, Any] | None = None, **settings: Any
    ) -> tuple[dict[str, Any], ...]:
        return {}, {**(generate_kwargs or {}), **settings}, {}

    def preprocess(self, image: Any) -> Any:
        # Not transformers' load_image: its conversion to RGB clips a 16-bit file to white.
        if isinstance(image, str) and image.startswith(("http://", "https://", "data:")):
            with urlopen(image, timeout=URL_TIMEOUT_SECONDS) as reply:
                image = BytesIO(reply.read())
        if isinstance(image, str | Path | BytesIO):
            with Image.open(image) as opened:
                return self.processor(images=opened, return_tensors="pt")
        return self.processor(images=image, return_tensors="pt")

    def _forward(self, inputs: Any, **settings: Any) -> Any:
        sequences = self.model.generate(**inputs, **{**settings, "return_dict_in_generate": False})
        return sequences.unflatten(0, (len(inputs["pixel_values"]), -1))

    def postprocess(self, sequences: Any) -> list[dict[str, str]]:
        texts = self.processor.batch_decode(sequences.flatten(0, 1), skip_special_tokens=True)
        return [{"generated_text": text} for text in texts]

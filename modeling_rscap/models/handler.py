"""The Hub's image-to-text protocol, for Inference Endpoints and for `rscap serve`.

An endpoint runs this as a top-level file, so unlike its siblings it imports none of them.
"""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

MAX_PIXELS = 4096 * 4096
MAX_BEAMS = 10
MAX_TOKENS = 256
# name: (type, lowest, highest)
PARAMETERS: dict[str, tuple[type, float, float]] = {
    "num_beams": (int, 1, MAX_BEAMS),
    "num_return_sequences": (int, 1, MAX_BEAMS),
    "max_new_tokens": (int, 1, MAX_TOKENS),
    "min_new_tokens": (int, 0, MAX_TOKENS),
    "no_repeat_ngram_size": (int, 0, MAX_TOKENS),
    "length_penalty": (float, -10, 10),
    "consensus_temperature": (float, 0, 100),
    "consensus_length_spread": (float, 0, 100),
    "repetition_penalty": (float, 0.01, 100),
    "do_sample": (bool, False, True),
    "temperature": (float, 0.01, 100),
    "top_k": (int, 0, 1_000_000),
    "top_p": (float, 0, 1),
    "details": (bool, False, True),
}
# The protocol has had both names for a nested group of the same parameters.
_GROUPS = ("generate_kwargs", "generation_parameters")

Reply = list[dict[str, Any]]


class TooLargeError(ValueError):
    """A request past a limit on size."""


class Request(NamedTuple):
    image: bytes | Image.Image
    parameters: dict[str, Any]


def parse_request(data: Any) -> Request:
    """`data` is `{"inputs": an image, its file's bytes or their base64, "parameters": {...}}`."""
    if not isinstance(data, dict) or not isinstance(data.get("inputs"), str | bytes | Image.Image):
        raise ValueError('Send one image: its bytes as the body, or JSON with its base64 under "inputs".')
    image = data["inputs"]
    if isinstance(image, str):
        encoded = image.partition(";base64,")[2] if image.startswith("data:") else image
        try:
            image = base64.b64decode(encoded.replace("\n", "").replace("\r", ""), validate=True)
        except ValueError:
            raise ValueError('"inputs" is not base64. Send the image itself; a path or URL is never opened.') from None
    return Request(image, _checked(data.get("parameters")))


def _checked(parameters: Any, groups: Sequence[str] = _GROUPS) -> dict[str, Any]:
    if not isinstance(parameters, dict | None):
        raise ValueError('Parameters are an object, such as {"num_beams": 3}.')
    checked: dict[str, Any] = {}
    for name, value in (parameters or {}).items():
        if name in groups:
            checked |= _checked(value, groups=())
        elif name not in PARAMETERS:
            raise ValueError(f"There is no parameter {name!r:.50}. There are {', '.join(PARAMETERS)}.")
        elif value is not None:
            kind, lowest, highest = PARAMETERS[name]
            if type(value) not in (kind, int if kind is float else kind) or not lowest <= value <= highest:
                number = f"a {'whole ' * (kind is int)}number from {lowest} to {highest}"
                raise ValueError(f"{name} must be {'true or false' if kind is bool else number}.")
            checked[name] = value
    return checked


def require_few_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise TooLargeError(f"{width:,} x {height:,} pixels is over the limit of {MAX_PIXELS:,}. Send tiles.")


class EndpointHandler:
    def __init__(self, path: str = "", loaded: tuple[Any, Any] | None = None) -> None:
        """Takes a model's folder, or a model and processor that are `loaded` already."""
        if loaded is None:
            device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
            model = AutoModel.from_pretrained(path, trust_remote_code=True).to(device)
            loaded = model, AutoProcessor.from_pretrained(path, trust_remote_code=True)
        self.model, self.processor = loaded

    def __call__(self, data: Any) -> Reply:
        image, parameters = parse_request(data)
        try:
            if isinstance(image, bytes):
                image = Image.open(io.BytesIO(image), formats=("JPEG", "PNG", "WEBP", "TIFF", "JPEG2000"))
            require_few_pixels(*image.size)
            pixels = self.pixel_values(image)
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"This is not a readable JPEG, PNG, WebP, TIFF or JPEG 2000 image: {error}") from error
        return self.caption([pixels], **parameters)[0]

    def pixel_values(self, image: Any) -> torch.Tensor:
        return self.processor(images=image, return_tensors="pt")["pixel_values"]

    @torch.inference_mode()
    def caption(self, pixels: Sequence[torch.Tensor], details: bool = False, **settings: Any) -> list[Reply]:
        """A reply for each image. `details` adds each caption's score, and PMM's attention as [word][region]."""
        attends = details and self.model.config.model_type == "pmm"
        batch = torch.cat(list(pixels)).to(self.model.device)
        output = self.model.generate(batch, return_dict_in_generate=True, output_attentions=attends, **settings)
        texts = self.processor.batch_decode(output.sequences.tolist(), skip_special_tokens=True)
        rows: Reply = [{"generated_text": text} for text in texts]
        for index, row in enumerate(rows if details else ()):
            row["score"] = output.mean_log_probabilities[index].item()
            if attends:
                words = len(texts[index].split())
                row["attention"] = output.attentions[index, :words].cpu().double().round(decimals=5).tolist()
        count = len(rows) // len(pixels)
        return [rows[start : start + count] for start in range(0, len(rows), count)]

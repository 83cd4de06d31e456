"""A model as the files of a Hub repository. Each is written afresh, so nothing else in a run's folder can get out."""

import re
import shutil
from collections.abc import Sequence
from importlib.metadata import requires
from pathlib import Path

from PIL import Image

from .. import imagery
from ..errors import InputError
from ..models import handler
from ..models.captioner import CaptionerModel
from ..models.processing import CaptionProcessor
from .card import CardDetails, make_card

WIDGET_FOLDER = "widget"
MAX_WIDGET_IMAGES = 12
WIDGET_PIXELS = 512


def write_repository(
    folder: Path,
    model: CaptionerModel,
    processor: CaptionProcessor,
    details: CardDetails,
    widget_images: Sequence[Path] = (),
) -> None:
    """Into an empty folder."""
    widget = _write_widget(folder, model, processor, widget_images)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    shutil.copyfile(handler.__file__, folder / "handler.py")
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in _requirements(model)))
    make_card(model, processor, details, widget).save(folder / "README.md")
    for weights in folder.glob("*.safetensors"):  # written for their owner alone, which a container's user is not
        shutil.copymode(folder / "README.md", weights)


def _requirements(model: CaptionerModel) -> list[str]:
    """Our own bounds, for the libraries that the travelling code needs. An endpoint's torchvision must match torch."""
    needed = {"numpy", "pillow", "safetensors", "tokenizers", "torch", "torchvision", "transformers"}
    if model.config.vision_config.model_type == "timm_wrapper":
        needed.add("timm")
    return [line for line in requires("rscap") or () if re.split(r"[^\w-]", line)[0] in needed]


def _write_widget(
    folder: Path, model: CaptionerModel, processor: CaptionProcessor, paths: Sequence[Path]
) -> dict[str, str]:
    """Only pixels are stored: a file's name and tags can tell where it was taken."""
    if len(paths) > MAX_WIDGET_IMAGES:
        raise InputError(f"a card shows at most {MAX_WIDGET_IMAGES} images, not {len(paths)}")
    trained, captioner = processor.image_processor, handler.EndpointHandler(loaded=(model, processor))
    widget = {}
    for number, path in enumerate(paths, 1):
        picture = Image.fromarray(imagery.read_rgb(path, value_range=trained.value_range, trained_bands=trained.bands))
        if any(model.was_trained_on(_digests(path, trained.bands))):
            raise InputError(f"{path} is a training image, and none is ever published. Name another for --widget.")
        picture.thumbnail((WIDGET_PIXELS, WIDGET_PIXELS))
        name = f"{WIDGET_FOLDER}/{number}.png"
        (folder / WIDGET_FOLDER).mkdir(exist_ok=True)
        picture.save(folder / name)
        widget[name] = captioner({"inputs": picture})[0]["generated_text"]
    return widget


def _digests(path: Path, trained_bands: tuple[int, ...] | None) -> list[str]:
    """A digest is of the bands that were read: the file's own, or those that training was told to take."""
    digests = []
    for bands in {None, trained_bands}:
        try:
            digests.append(imagery.describe(path, bands).digest)
        except InputError:  # it has no such bands, so training cannot have read it this way
            continue
    return digests

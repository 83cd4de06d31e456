"""The captioner that comes with the package: our decoder, on a frozen backbone that is fetched from the Hub."""

import json
import logging
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, GenerationConfig, PreTrainedModel, PreTrainedTokenizerFast

from ..auto import MODELS
from ..data.features import weights_digest
from ..errors import InputError
from ..models.captioner import CaptionerModel
from ..models.processing import CaptionImageProcessor, CaptionProcessor

logger = logging.getLogger(__name__)

FOLDER = Path(__file__).with_name("model")
WEIGHTS, RECORD = "decoder.safetensors", "bundle.json"


class BackboneUnavailableError(InputError):
    """The backbone is not in the cache and cannot be downloaded."""


def read_record(folder: Path | None = None) -> dict[str, Any]:
    """The backbone's name and digest, and what the card says: the datasets, evaluations and notes."""
    try:
        return json.loads(((folder or FOLDER) / RECORD).read_bytes())
    except FileNotFoundError:
        raise InputError("this copy of rscap has no bundled model; name one with --model") from None


def load_bundled(folder: Path | None = None) -> tuple[CaptionerModel, CaptionProcessor]:
    folder = folder or FOLDER
    record = read_record(folder)
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    model = MODELS[config.model_type](config, _fetch_backbone(record["backbone"], config.vision_config))
    if weights_digest(model.backbone) != record["backbone_digest"]:
        raise InputError(
            f"{record['backbone']} does not have the weights that the bundled model was trained with, so its captions "
            f"would be wrong. Fetch it again with `hf download {record['backbone']} --force-download`; if that does "
            "not help, upgrade rscap or name another model with --model."
        )
    model.load_state_dict(model.backbone.state_dict(prefix="backbone.") | load_file(folder / WEIGHTS))
    model.generation_config = GenerationConfig.from_pretrained(folder)
    images, tokenizer = CaptionImageProcessor.from_pretrained(folder), PreTrainedTokenizerFast.from_pretrained(folder)
    return model.eval(), CaptionProcessor(images, tokenizer)


def _fetch_backbone(name: str, config: Any) -> PreTrainedModel:
    options = {"config": config, "dtype": torch.float32, "use_safetensors": True, "trust_remote_code": False}
    try:
        # The digest vouches for a cached copy, so only the first use waits for the network.
        return AutoModel.from_pretrained(name, local_files_only=True, **options)
    except OSError, SafetensorError:
        logger.info(f"Downloading {name}, the bundled model's backbone. This happens once.")
    try:
        return AutoModel.from_pretrained(name, **options)
    except Exception as error:  # the client's errors and its HTTP library's share no base class
        raise BackboneUnavailableError(
            f"the bundled model needs {name} from the Hugging Face Hub, and cannot get it. Check the network; on a "
            f"machine with none, pass --model a folder that `rscap export` wrote on another.\n({error})"
        ) from error

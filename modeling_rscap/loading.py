"""Opens a trained model with this package's own classes. No code from its folder runs."""

from pathlib import Path

from safetensors import SafetensorError
from transformers import PreTrainedConfig, PreTrainedTokenizerFast
from transformers.utils import logging as transformers_logging

from .auto import MODELS
from .bundled import load_bundled
from .errors import InputError
from .models.captioner import CaptionerModel
from .models.processing import CaptionImageProcessor, CaptionProcessor


def quieten_transformers() -> None:
    """For the commands: a progress bar for each load and save, and load reports, would bury their own output."""
    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()


def load_model(name: str | Path | None) -> tuple[CaptionerModel, CaptionProcessor]:
    """`name` is a folder or a Hub repository; `None` is the bundled model."""
    if name is None:
        return load_bundled()
    if Path(name).is_dir() and not (Path(name) / "config.json").exists():
        raise InputError(f"{name} has no config.json, so it is not a model folder; has its training run finished?")
    try:
        model_type = PreTrainedConfig.get_config_dict(name)[0].get("model_type")
        if model_type not in MODELS:
            raise ValueError(f"it is a {model_type} model, not an SFRC or PMM captioner")
        model, report = MODELS[model_type].from_pretrained(name, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError(f"its weights file lacks {sorted(report['missing_keys'])[:3]}")
        images, tokenizer = CaptionImageProcessor.from_pretrained(name), PreTrainedTokenizerFast.from_pretrained(name)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"cannot open the model {name}: {error}") from error
    return model, CaptionProcessor(images, tokenizer)

"""Every training setting, and how recipes and flags set them. The defaults here are the papers' where they agree."""

import argparse
import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from importlib import resources
from pathlib import Path
from types import NoneType
from typing import Any, get_args

import yaml

from ..errors import InputError

METHODS = ("sfrc", "pmm")
RECIPES = resources.files(__package__) / "recipes"
PMM_ONLY = ("attention_size", "memory_slots", "memory_size", "memory_update")
# A model given to `init_from` brings these with it.
ARCHITECTURE = (
    *("backbone", "random_start", "image_size", "grid_size", "feature_layers", "standardize_features"),
    *("embedding_size", "hidden_size", *PMM_ONLY),
)
# These do not change what is learned, so a run may be continued with other values.
OPERATIONAL = ("save_steps", "cache_dir", "cache_gb", "workers")

_SWITCH_WORDS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def _setting(default: Any, summary: str, low: float = 0, high: float = math.inf, choices: tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"summary": summary, "low": low, "high": high, "choices": choices})


@dataclass(frozen=True)
class Settings:
    backbone: str = _setting("microsoft/resnet-101", "a ResNet or ViT-family model, by Hub name or folder")
    random_start: bool = _setting(False, "take the backbone's architecture without its weights")
    image_size: int | None = _setting(None, "pixels a side; none keeps the training images' own size", 16, 2048)
    grid_size: int | None = _setting(None, "pool the features to this many regions a side; none keeps them", 1, 64)
    feature_layers: int = _setting(1, "join this many of a transformers ViT's layers, and its class token", 1)
    standardize_features: bool = _setting(False, "centre and scale each channel, unless the backbone starts at random")
    ground_size: float | None = _setting(None, "a tile's side in metres; none takes it from the files", 0.01)
    train_encoder: bool = _setting(False, "fine-tune the backbone in the cross-entropy stage")
    encoder_learning_rate: float = _setting(1e-5, "the backbone's rate when it is fine-tuned")
    init_from: str | None = _setting(None, "continue from this trained captioner, extending its vocabulary")

    embedding_size: int = _setting(512, "the width of a word's vector", 1)
    hidden_size: int = _setting(512, "the width of each LSTM and of the projected features", 1)
    attention_size: int = _setting(512, "the width of the attention", 1)
    memory_slots: int = _setting(20, "rows of the memory; 0 is plain UpDown")
    memory_size: int = _setting(512, "the width of the memory", 1)
    memory_update: str = _setting("paper", "as printed, or the Neural Turing Machine's", choices=("paper", "ntm"))
    dropout: float = _setting(0.5, "on the projected features and before the output layer", high=0.99)
    feature_dropout: float = _setting(0.0, "on whole channels of the backbone's features", high=0.99)
    min_word_count: int = _setting(5, "rarer words are left out of the vocabulary", 1)
    num_beams: int = _setting(5, "the beam width in validation and in the saved model", 1)
    length_penalty: float = _setting(0.0, "beams are ranked by log-probability / length ** this", -10, 10)
    consensus_temperature: float = _setting(0.0, "choose the beam that agrees most with the others; 0 is off")
    consensus_length_spread: float = _setting(0.0, "beams this many words apart in length agree less; 0 is off")

    pretrain: bool = _setting(False, "pre-train the backbone with BYOL and the local contrastive loss")
    pretrain_images: str | None = _setting(None, "a folder of uncaptioned images to pre-train on as well")
    pretrain_epochs: int = _setting(200, "passes over the images in pre-training", 1)
    pretrain_batch_size: int = _setting(32, "images per pre-training step", 2)
    pretrain_learning_rate: float = _setting(3e-4, "the constant rate of pre-training")
    pretrain_view_size: int = _setting(224, "pixels a side of each augmented view", 16, 2048)
    pretrain_hidden_size: int = _setting(4096, "the width of the projection and prediction MLPs", 1)
    pretrain_projection_size: int = _setting(256, "the width of their output", 1)
    pretrain_decay: float = _setting(0.996, "the target network's first decay, which rises to 1", high=1)
    local_weight: float = _setting(1.0, "the weight of the local contrastive loss; 0 leaves plain BYOL")
    local_temperature: float = _setting(0.2, "the temperature of the local contrastive loss", 1e-4)
    local_grid: int = _setting(14, "cells a side of the grid that the 5 x 5 and 7 x 7 slices are cut from", 7)

    cross_entropy: bool = _setting(True, "train on the reference captions")
    epochs: int = _setting(100, "the most passes over the training images", 1)
    min_steps: int = _setting(0, "a small set gets more epochs, to reach this many steps")
    batch_size: int = _setting(30, "images per step, over all processes and accumulation steps together", 1)
    learning_rate: float = _setting(5e-4, "the decoder's highest rate")
    schedule: str = _setting("step", "x 0.8 every 3 epochs, or warm-up and a cosine", choices=("step", "cosine"))
    weight_decay: float = _setting(0.0, "Adam's coupled L2 penalty")
    max_grad_norm: float = _setting(0.0, "clip the gradient to this length; 0 does not clip")
    patience: int = _setting(10, "stop a stage after this many validations with no gain; 0 never stops")
    validation_steps: int = _setting(1, "validate at the end of an epoch once this many steps have passed", 1)
    self_ensemble: bool = _setting(False, "keep a moving average of the weights, which validation may choose")
    ensemble_decay: float = _setting(0.99, "the moving average's alpha", high=1)
    self_distillation: bool = _setting(False, "pull the logits towards the teacher's")
    distillation_weight: float = _setting(1.0, "that term's beta")

    scst: bool = _setting(False, "end with self-critical training on CIDEr-D")
    scst_epochs: int = _setting(20, "the most passes over the training images in SCST", 1)
    scst_learning_rate: float = _setting(2e-5, "the constant rate of SCST")
    scst_captions: int = _setting(5, "captions per image, K", 1)
    scst_search: str = _setting("beam", "where the K captions come from", choices=("beam", "sample"))
    scst_baseline: str = _setting(
        "leave_one_out", "what a reward is compared with", choices=("leave_one_out", "greedy")
    )

    train_fraction: float = _setting(1.0, "train on this share of the training split; smaller shares nest", 1e-9, 1)
    seed: int = _setting(0, "for the starting weights, the order of images, dropout and augmentation", high=2**32 - 1)
    max_steps: int | None = _setting(None, "the most steps in each stage", 1)
    gradient_accumulation_steps: int = _setting(1, "take each batch in this many parts, to save memory", 1)
    mixed_precision: str = _setting("no", "fp16 needs a GPU", choices=("no", "bf16", "fp16"))
    save_steps: int | None = _setting(None, "save this often, as well as at each validation", 1)
    cache_dir: str | None = _setting(None, "where features are kept; none is $RSCAP_CACHE or ~/.cache/rscap")
    cache_gb: float = _setting(40.0, "the feature cache's size cap")
    workers: int | None = _setting(None, "processes that load images for each training process; none chooses")

    def __post_init__(self) -> None:
        if not (self.pretrain or self.cross_entropy or self.scst):
            raise InputError("pretrain, cross_entropy and scst are all off, which leaves nothing to train")
        if self.scst and not (self.cross_entropy or self.init_from):
            raise InputError("scst needs a trained model: turn cross_entropy on, or name one with --init_from")
        if self.scst and self.scst_baseline == "leave_one_out" and self.scst_captions < 2:
            raise InputError("the leave-one-out baseline needs --scst_captions of 2 or more")
        if self.pretrain and self.init_from:
            raise InputError("pre-training would change the features that init_from's decoder knows; add --no-pretrain")
        if self.pretrain_images and not self.pretrain:
            raise InputError("pretrain_images is only used in pre-training; add --pretrain")


_FIELDS = {setting.name: setting for setting in fields(Settings)}


def add_setting_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings (each overrides the recipe)")
    for name, setting in _FIELDS.items():
        options: dict[str, Any] = {"dest": name, "default": argparse.SUPPRESS, "help": setting.metadata["summary"]}
        if setting.type is bool:
            group.add_argument(f"--{name}", nargs="?", const="true", metavar="true|false", **options)
            group.add_argument(f"--no-{name}", action="store_false", **{**options, "help": argparse.SUPPRESS})
        else:
            group.add_argument(f"--{name}", metavar="|".join(setting.metadata["choices"]) or "VALUE", **options)


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in _FIELDS}


def resolve_settings(method: str, recipe: str = "fast", overrides: Mapping[str, Any] | None = None) -> Settings:
    """`recipe` is a shipped one's name, or a YAML file of changes to `fast` or to the recipe it names as `base`."""
    given = dict(overrides or {})
    if method == "sfrc" and (foreign := [name for name in PMM_ONLY if name in given]):
        raise InputError(f"--{foreign[0]} is a setting of PMM; SFRC has no attention or memory")
    values = {**_recipe_values(method, recipe), **given}
    settings = Settings(**{name: _parse(name, value) for name, value in values.items()})
    if settings.init_from and (fixed := [name for name in ARCHITECTURE if name in given]):
        raise InputError(f"--{fixed[0]} cannot be changed: it comes from the model given to --init_from")
    return settings


def _recipe_values(method: str, recipe: str) -> dict[str, Any]:
    shipped = {file.name.removesuffix(".yaml"): file for file in RECIPES.iterdir()}
    if recipe not in shipped and not Path(recipe).is_file():
        raise InputError(f"the recipe {recipe!r} is neither a file nor one of {', '.join(sorted(shipped))}")
    try:
        values = yaml.safe_load(shipped.get(recipe, Path(recipe)).read_bytes()) or {}
    except yaml.YAMLError as error:
        raise InputError(f"the recipe {recipe} is not valid YAML: {error}") from error
    if not isinstance(values, dict) or not all(isinstance(values.get(name) or {}, dict) for name in METHODS):
        raise InputError(f"the recipe {recipe} must hold lines of the form `setting: value`")
    base = values.pop("base", None if recipe in shipped else "fast")
    if base is not None and str(base) not in shipped:
        raise InputError(f"the base of {recipe} must be one of {', '.join(sorted(shipped))}, not {base!r}")
    sections = {name: values.pop(name, None) or {} for name in METHODS}
    for section in sections.values():
        for name, value in section.items():
            _parse(name, value)
    return {**(_recipe_values(method, base) if base else {}), **values, **sections[method]}


def _parse(name: str, value: Any) -> Any:
    """Flags give text, and so does YAML for `5e-4`; so every value is read from its text."""
    if name not in _FIELDS:
        close = difflib.get_close_matches(str(name), _FIELDS, n=1)
        raise InputError(f"there is no setting {name!r}" + (f"; did you mean {close[0]}?" if close else ""))
    kinds = get_args(_FIELDS[name].type) or (_FIELDS[name].type,)
    _, low, high, choices = _FIELDS[name].metadata.values()
    text = "no" if value is False else str(value)  # YAML reads a bare `no` as false
    if NoneType in kinds and text.lower() in ("none", "null"):
        return None
    if kinds[0] is bool:
        choices = tuple(_SWITCH_WORDS)
    if choices:
        if text.lower() not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        return _SWITCH_WORDS[text.lower()] if kinds[0] is bool else text.lower()
    if kinds[0] is str:
        return text
    try:
        number = int(text) if kinds[0] is int else float(text)
    except ValueError:
        number = math.nan
    if not (math.isfinite(number) and low <= number <= high):
        bounds = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a {'whole ' if kinds[0] is int else ''}number {bounds}, not {value!r}")
    return number

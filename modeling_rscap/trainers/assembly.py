"""The model that a run starts from: a new one on a backbone, or a trained one with more words."""

from dataclasses import asdict, fields, replace

import torch
from torch import nn
from transformers import PreTrainedTokenizerFast

from ..auto import MODELS
from ..data.vocabulary import build_tokenizer
from ..errors import InputError
from ..loading import load_model
from ..models.captioner import CaptionerModel
from ..models.encoder import usable_layers
from ..models.linear import Linear
from ..models.processing import CaptionImageProcessor, CaptionProcessor
from .backbones import TINY, Backbone
from .settings import Settings
from .training_data import TrainingData


def new_captioner(
    method: str, backbone: Backbone, images: CaptionImageProcessor, data: TrainingData, settings: Settings
) -> tuple[CaptionerModel, CaptionProcessor]:
    tokenizer = _tokenizer(data, settings)
    config_class = MODELS[method].config_class
    settings = replace(
        settings,
        feature_layers=usable_layers(backbone.model, settings.feature_layers),
        # An untrained network's features say nothing of what they will become.
        standardize_features=settings.standardize_features and not (settings.random_start or settings.backbone == TINY),
    )
    shared = {field.name for field in fields(config_class)} & asdict(settings).keys()
    config = config_class(
        vision_config=backbone.model.config,
        vocab_size=len(tokenizer),
        **{name: getattr(settings, name) for name in shared},
    )
    torch.manual_seed(settings.seed)
    model = MODELS[method](config, backbone.model)
    model.remember_training_images(backbone.training_images)
    return _describe_training(model, data, settings), CaptionProcessor(images, tokenizer)


def continued_captioner(method: str, data: TrainingData, settings: Settings) -> tuple[CaptionerModel, CaptionProcessor]:
    model, processor = load_model(str(settings.init_from))
    if model.config.model_type != method:
        raise InputError(
            f"{settings.init_from} is a {model.config.model_type} model, so it cannot continue as {method}"
        )
    tokenizer = _tokenizer(data, settings, extend=processor.tokenizer)
    torch.manual_seed(settings.seed)
    extend_vocabulary(model.float(), len(tokenizer))
    model.config.train_encoder = settings.train_encoder
    model.config.dropout = model.decoder.dropout.p = settings.dropout
    model.config.feature_dropout = settings.feature_dropout
    for name, value in data.tile_facts(settings.ground_size).items():
        setattr(processor.image_processor, name, value)
    return _describe_training(model, data, settings), CaptionProcessor(processor.image_processor, tokenizer)


@torch.no_grad()
def extend_vocabulary(model: CaptionerModel, size: int) -> None:
    """Known words keep their weights. A new word's logit starts as their mean, so it is never the likeliest."""
    decoder, known = model.decoder, model.config.vocab_size
    embedding, head = nn.Embedding(size, model.config.embedding_size), Linear(decoder.width, size)
    embedding.weight[:known] = decoder.embedding.weight
    for new, old in ((head.weight, decoder.head.weight), (head.bias, decoder.head.bias)):
        new[:known], new[known:] = old, old.mean(0)
    decoder.embedding, decoder.head, model.config.vocab_size = embedding, head, size


def _tokenizer(
    data: TrainingData, settings: Settings, extend: PreTrainedTokenizerFast | None = None
) -> PreTrainedTokenizerFast:
    captions = (caption for sample in data.train for caption in sample.captions)
    return build_tokenizer(captions, settings.min_word_count, extend)


def _describe_training(model: CaptionerModel, data: TrainingData, settings: Settings) -> CaptionerModel:
    corpus, decoding = data.corpus, model.generation_config
    model.remember_training_images(data.digests(data.train))
    model.config.training_data = {
        "dataset": corpus.name,
        "protocol": corpus.protocol,
        "split_seed": corpus.split_seed,
        "annotation_hash": corpus.annotation_hash,
        "columns": corpus.columns,
        "train_fraction": settings.train_fraction,
    }
    decoding.num_beams = settings.num_beams
    decoding.length_penalty = settings.length_penalty if settings.num_beams > 1 else None
    decoding.consensus_temperature = settings.consensus_temperature or None
    decoding.consensus_length_spread = settings.consensus_length_spread or None
    # Room for the longest caption that the model has seen, and for one that runs a little longer.
    decoding.max_new_tokens = max(decoding.max_new_tokens or 0, data.longest_caption + 4)
    return model

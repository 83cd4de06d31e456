"""From a `GenerationConfig` to captions. A setting that is not supported is an error."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList
from transformers.utils import ModelOutput

from .configuration import BOS, EOS, PAD
from .consensus import by_consensus
from .decoder import Context, Decoder
from .prefix_tree import IGNORED, PrefixTree
from .search import beam_search, draw
from .trail import Trail

DEFAULT_MAX_TOKENS = 40

# setting: (processor, the value that switches it off), in the order that transformers applies them
_PROCESSORS = {
    "sequence_bias": (transformers.SequenceBiasLogitsProcessor, None),
    "repetition_penalty": (transformers.RepetitionPenaltyLogitsProcessor, 1),
    "no_repeat_ngram_size": (transformers.NoRepeatNGramLogitsProcessor, 0),
    "bad_words_ids": (transformers.NoBadWordsLogitsProcessor, None),
    "suppress_tokens": (transformers.SuppressTokensLogitsProcessor, None),
}
_SAMPLING_PROCESSORS = {
    "temperature": (transformers.TemperatureLogitsWarper, 1),
    "top_k": (transformers.TopKLogitsWarper, 0),
    "top_p": (transformers.TopPLogitsWarper, 1),
    "min_p": (transformers.MinPLogitsWarper, 0),
    "typical_p": (transformers.TypicalLogitsWarper, 1),
    "epsilon_cutoff": (transformers.EpsilonLogitsWarper, 0),
    "eta_cutoff": (transformers.EtaLogitsWarper, 0),
}
_CONSENSUS = ("consensus_temperature", "consensus_length_spread")
_SUPPORTED = {
    *_PROCESSORS,
    *_SAMPLING_PROCESSORS,
    *("do_sample", "num_beams", "num_return_sequences", "length_penalty"),
    *_CONSENSUS,
    *("max_length", "max_new_tokens", "min_length", "min_new_tokens"),
    *("return_dict_in_generate", "output_scores", "output_attentions"),
}
# Settings that are accepted only with the value that describes what we do anyway.
_FIXED = {
    "pad_token_id": PAD,
    "bos_token_id": BOS,
    "eos_token_id": EOS,
    "use_cache": True,
    "early_stopping": "never",
    "output_hidden_states": False,
    "output_logits": False,
}


@dataclass
class GeneratedCaptions(ModelOutput):
    """One row per caption; an image's captions are next to each other.

    Attributes:
        sequences: [captions, 1 + tokens]: the start token, words, the end token, padding.
        sequences_scores: [captions]: log-probability / length ** `length_penalty`, which ranks beams.
        mean_log_probabilities: [captions]: log-probability per token.
        token_scores: [captions, tokens], with `output_scores`: the model's log-probability of each token.
        attentions: [captions, tokens, regions], with `output_attentions`: where the model looked for each token.
    """

    sequences: Tensor | None = None
    sequences_scores: Tensor | None = None
    mean_log_probabilities: Tensor | None = None
    token_scores: Tensor | None = None
    attentions: Tensor | None = None


def resolve_settings(default: GenerationConfig, given: GenerationConfig | None, overrides: dict[str, Any]) -> Any:
    """The model's defaults under a given config under keyword arguments, checked."""
    settings = copy.copy(default)
    for layer in (vars(given) if given else {}, overrides):
        chosen = {name: value for name, value in layer.items() if value is not None}
        for whole, new in (("max_length", "max_new_tokens"), ("min_length", "min_new_tokens")):
            if whole in chosen:
                setattr(settings, new, None)
        if chosen.get("do_sample"):  # the model's own beam width belongs to its deterministic default
            settings.num_beams = 1
        vars(settings).update(chosen)

    for name, value in vars(settings).items():
        if name.startswith("_") or name == "transformers_version" or name in _SUPPORTED or value is None:
            continue
        if name not in _FIXED or value not in (_FIXED[name], [_FIXED[name]]):
            raise ValueError(f"generate() does not support {name}={value!r}. It supports {sorted(_SUPPORTED)}.")
    if settings.max_new_tokens is None:
        settings.max_new_tokens = DEFAULT_MAX_TOKENS if settings.max_length is None else settings.max_length - 1
    for name in ("num_beams", "num_return_sequences", "max_new_tokens"):
        value = 1 if getattr(settings, name) is None else getattr(settings, name)
        if not isinstance(value, int) or value < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
        setattr(settings, name, value)
    if settings.length_penalty is None:
        settings.length_penalty = 1.0
    for name in _CONSENSUS:
        value = getattr(settings, name, None) or 0
        if not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise ValueError(f"{name} must be a number of at least 0, not {value!r}.")
        setattr(settings, name, value if value and settings.num_beams > 1 else None)

    if settings.do_sample and settings.num_beams > 1:
        raise ValueError("generate() does not support sampling within beam search. Drop do_sample or num_beams.")
    if not settings.do_sample:
        if settings.num_return_sequences > settings.num_beams:
            raise ValueError("num_return_sequences cannot exceed num_beams, unless do_sample is on.")
        for name, (_, off) in _SAMPLING_PROCESSORS.items():
            if getattr(settings, name) not in (None, off):
                raise ValueError(f"{name} only affects sampling. Drop it, or turn do_sample on.")
    if (settings.output_scores or settings.output_attentions) and not settings.return_dict_in_generate:
        raise ValueError("output_scores and output_attentions need return_dict_in_generate=True.")
    return settings


def _build_processors(settings: Any, custom: LogitsProcessorList | None, device: torch.device) -> LogitsProcessorList:
    def switched_on(table: dict[str, tuple[Any, Any]]) -> list[Any]:
        values = {name: getattr(settings, name) for name in table}
        return [
            build(float(values[name]) if name in ("temperature", "repetition_penalty") else values[name])
            for name, (build, off) in table.items()
            if values[name] not in (None, off)
        ]

    processors = switched_on(_PROCESSORS)
    min_length = settings.min_length if settings.min_new_tokens is None else settings.min_new_tokens + 1
    if min_length:
        processors.append(transformers.MinLengthLogitsProcessor(min_length, EOS, device=device))
    return LogitsProcessorList([*processors, *(custom or []), *switched_on(_SAMPLING_PROCESSORS)])


def as_labels(sequences: Tensor) -> Tensor:
    """Generated sequences as `forward` takes them."""
    return sequences[..., 1:].masked_fill(sequences[..., 1:] == PAD, IGNORED)


def generate_captions(
    decoder: Decoder, context: Context, settings: Any, custom: LogitsProcessorList | None, trail: Trail | None = None
) -> GeneratedCaptions:
    process = _build_processors(settings, custom, context[0].device)
    count = settings.num_beams if settings.consensus_temperature else settings.num_return_sequences
    common = {"count": count, "max_tokens": settings.max_new_tokens, "skip": context[0].is_cpu, "trail": trail}
    if settings.num_beams > 1:
        penalty = settings.length_penalty
        found = beam_search(decoder, context, process, beams=settings.num_beams, length_penalty=penalty, **common)
    else:
        found = draw(decoder, context, process, sample=bool(settings.do_sample), **common)
    if settings.consensus_temperature:
        temperature, spread = settings.consensus_temperature, settings.consensus_length_spread
        found = by_consensus(found, temperature, settings.num_return_sequences, spread)
    lengths = (found.sequences != PAD).sum(-1).flatten() - 1
    totals = found.log_probabilities.flatten()
    if not ((totals > -math.inf) & (lengths > 0)).all():
        raise ValueError(
            "Too few captions are possible: the settings forbid too much, or the image or weights are not finite."
        )
    sequences = found.sequences[:, :, : int(lengths.max()) + 1]
    output = GeneratedCaptions(sequences.flatten(0, 1), totals / lengths**settings.length_penalty, totals / lengths)
    if settings.output_scores or settings.output_attentions:
        # One more pass over the winners costs less than carrying these along with every beam.
        tree = PrefixTree.from_labels(as_labels(sequences), decoder.head.out_features)
        logits, attention = tree.run(decoder, context)
        if settings.output_scores:
            output.token_scores = tree.padded(tree.log_probabilities(logits)).flatten(0, 1)
        if settings.output_attentions:
            if attention is None:
                raise ValueError("This model has no attention to return. PMM has.")
            output.attentions = tree.padded(attention[tree.nodes]).flatten(0, 1)
    return output

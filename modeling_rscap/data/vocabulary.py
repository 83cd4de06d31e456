"""A word-level tokenizer from the training captions alone."""

from collections import Counter
from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from ..errors import InputError
from ..models.configuration import BOS, EOS, PAD, SPECIAL_TOKENS, UNK

# Letters, digits and marks of any script. Inner joiners stay ("t-shaped", "river's", "2.5"); other punctuation goes.
_PART = r"[\p{L}\p{N}\p{M}\p{Sc}%°&+\x{200C}\x{200D}]+"
_WORD = rf"{_PART}(?:(?:['/-]|(?<=\d)[.,:](?=\d)){_PART})*"

_NORMALIZER = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase(), normalizers.Replace("\u2019", "'")])
_SPLITTER = pre_tokenizers.Split(Regex(_WORD), behavior="removed", invert=True)


def split_words(caption: str) -> list[str]:
    return [word for word, _ in _SPLITTER.pre_tokenize_str(_NORMALIZER.normalize_str(caption))]


def build_tokenizer(
    captions: Iterable[str], min_count: int = 1, extend: PreTrainedTokenizerFast | None = None
) -> PreTrainedTokenizerFast:
    """Words seen at least `min_count` times, the commonest first. Those of `extend` keep their ids."""
    counts: Counter[str] = Counter()
    for caption, repeats in Counter(captions).items():
        counts.update(split_words(caption) * repeats)
    vocabulary = dict(extend.get_vocab()) if extend else {token: index for index, token in enumerate(SPECIAL_TOKENS)}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        if counts[word] >= min_count:
            vocabulary.setdefault(word, len(vocabulary))
    if len(vocabulary) == len(SPECIAL_TOKENS):
        raise InputError(f"no word occurs {min_count} times in the training captions; lower --min_word_count")

    pad, bos, eos, unk = (SPECIAL_TOKENS[index] for index in (PAD, BOS, EOS, UNK))
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token=unk))
    tokenizer.normalizer = _NORMALIZER
    tokenizer.pre_tokenizer = _SPLITTER
    tokenizer.post_processor = processors.TemplateProcessing(single=f"$A {eos}", special_tokens=[(eos, EOS)])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token=pad,
        bos_token=bos,
        eos_token=eos,
        unk_token=unk,
        split_special_tokens=True,  # "<eos>" in a caption is text
        clean_up_tokenization_spaces=False,
    )

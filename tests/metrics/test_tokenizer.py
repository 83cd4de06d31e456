import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeling_rscap.metrics import tokenize
from tests.metrics.oracle import ANNOTATIONS, TYPED, WORDS, java_tokens, needs_java, real_references


def disagreements(texts, expected):
    return {text: tokens for text, tokens in zip(texts, expected, strict=True) if " ".join(tokenize(text)) != tokens}


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Many planes, near a T-junction .", "many planes near a t-junction"),
        ("It's a \"river\" (wide); you can't cross.", "it 's a river -lrb- wide -rrb- you ca n't cross"),
        ("1,000 cars on 1.5km of St. Mary's road, etc.", "1,000 cars on 1.5 km of st. mary 's road etc."),
        ("A CAFÉ with <unk>", "a café with <unk>"),
        ("one\r\ntwo\rthree\u2028four", "one two three four"),
        ("we cannot", "we can not"),
        ("near- trees-", "near trees"),
        (" .", ""),
        ("", ""),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


@needs_java
def test_typed_captions_and_jumbles_equal_java():
    chance = random.Random(0)
    pieces = [*WORDS, *"adlnostxyADIOST", "The", "etc", "St", "no", "not", "can", "com", "png", "re", "é", "1", "200"]
    pieces += [*" " * 12, *".,'-" * 4, *'"()[]{}/:;!?\u2019\u2018“”`_&%$#@+*<>=°²½—…']
    texts = [*TYPED, *(" ".join(chance.choices(TYPED + WORDS, k=6)) for _ in range(2000))]
    texts += ["".join(chance.choices(pieces, k=chance.randint(2, 9))) for _ in range(10_000)]
    assert disagreements(texts, java_tokens(texts)) == {}


@needs_java
def test_every_real_caption_equals_java(real_data):
    texts = [text for name in ANNOTATIONS for group in real_references(real_data, name).values() for text in group]
    assert len(texts) == 5 * (2100 + 613 + 10921)
    assert disagreements(texts, java_tokens(texts, apart=False)) == {}


@given(st.text())
def test_any_text_gives_tokens_that_fit_on_a_line(text):
    for token in tokenize(text):
        assert token.splitlines() == [token] or set(token) & set("\x1c\x1d\x1e")
        assert " " not in token


def test_a_long_text_without_spaces_is_read_to_its_end():
    assert tokenize("a," * 2000 + "end") == ["a"] * 2000 + ["end"]
    assert tokenize("a,;" * 1000 + "end") == ["a"] * 1000 + ["end"]

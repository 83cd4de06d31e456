import pytest
from transformers import AutoTokenizer

from modeling_rscap.data.vocabulary import build_tokenizer, split_words
from modeling_rscap.errors import InputError
from modeling_rscap.models.configuration import EOS, UNK


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("Two T-shaped piers,and the river\u2019s bank .", "two t-shaped piers and the river's bank"),
        ("About 2.5 km (40%) of road.It bends", "about 2.5 km 40% of road it bends"),
        ("Cafe\u0301 près du fleuve", "café près du fleuve"),
        ("नदी के पास खेत।", "नदी के पास खेत"),
    ],
)
def test_words(caption, words):
    assert split_words(caption) == words.split()
    tokenizer = build_tokenizer([caption])
    assert tokenizer.decode(tokenizer(caption)["input_ids"], skip_special_tokens=True) == words


def test_rare_words_are_dropped():
    tokenizer = build_tokenizer(["a river"] * 4 + ["a road"], min_count=5)
    assert tokenizer("a river")["input_ids"] == [4, UNK, EOS]
    with pytest.raises(InputError, match="min_word_count"):
        build_tokenizer(["a river"], min_count=5)


def test_a_special_token_in_a_caption_is_text_also_after_saving(tmp_path):
    build_tokenizer(["a <eos> b"]).save_pretrained(tmp_path)
    assert AutoTokenizer.from_pretrained(tmp_path)("a <eos> b")["input_ids"] == [4, 6, 5, EOS]

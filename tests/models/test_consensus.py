import math
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

from modeling_rscap.models.configuration import BOS, EOS, PAD
from modeling_rscap.models.consensus import agreement, by_consensus
from modeling_rscap.models.search import Found
from tests.models.tiny import random_features, tiny_model


def as_sequences(captions):
    return pad_sequence([torch.tensor([BOS, *words, EOS]) for words in captions], batch_first=True, padding_value=PAD)


def plain_agreement(first, second):
    total = 0
    for n in range(1, 5):
        a, b = (Counter(tuple(words[i : i + n]) for i in range(len(words) - n + 1)) for words in (first, second))
        if a and b:
            total += sum(a[ngram] * b[ngram] for ngram in a) / math.hypot(*a.values()) / math.hypot(*b.values())
    return total / 4


@given(st.lists(st.lists(st.sampled_from([4, 5, 6, 70_000]), min_size=1, max_size=8), min_size=6, max_size=6))
def test_agreement_is_the_plain_cosine_of_ngram_counts(captions):
    expected = [plain_agreement(a, b) for own in (captions[:3], captions[3:]) for a in own for b in own]
    assert agreement(as_sequences(captions).unflatten(0, (2, 3))).flatten().tolist() == pytest.approx(
        expected, abs=1e-5
    )


def test_two_alike_outvote_a_likelier_loner_unless_the_vote_is_cold():
    sequences = as_sequences([[9, 9, 8, 8, 9], [4, 5, 6, 7, 4], [4, 5, 6, 7, 5], [4, 5, 6, 7]])
    found = Found(sequences[None], torch.tensor([[0.4, 0.31, 0.29, 0]]).log())
    assert by_consensus(found, 1, 3).sequences[0].tolist() == sequences[[1, 2, 0]].tolist()
    assert by_consensus(found, 0.01, 1).sequences[0].tolist() == sequences[:1].tolist()


def test_a_length_spread_favours_the_caption_of_middling_length():
    sequences = as_sequences([[4] * 4, [4] * 10, [4] * 16])
    found = Found(sequences[None], torch.tensor([[0.4, 0.25, 0.35]]).log())
    # Supports at 6 words: 0.60, 0.70, 0.56. At 3 words: 0.43, 0.35, 0.38.
    assert by_consensus(found, 1, 3, 6).sequences[0].tolist() == sequences[[1, 0, 2]].tolist()
    assert by_consensus(found, 1, 3, 3).sequences[0].tolist() == sequences[[0, 2, 1]].tolist()


@pytest.mark.parametrize("spread", [0, 0.7])
def test_generate_reorders_its_beams_whatever_the_batch(spread):
    model, features = tiny_model(sharpness=1), random_features(8)
    options = {"num_beams": 6, "max_new_tokens": 7, "min_new_tokens": 4, "length_penalty": 0.0}
    beams = model.generate(image_features=features, num_return_sequences=6, return_dict_in_generate=True, **options)
    model.generation_config.consensus_temperature = 2.0
    model.generation_config.consensus_length_spread = spread

    def alike(a, b):
        return plain_agreement(a, b) * math.exp(-((len(a) - len(b)) ** 2) / (2 * (spread or math.inf) ** 2))

    chosen = []
    for image, rows, scores in zip(features, beams.sequences.split(6), beams.sequences_scores.split(6), strict=True):
        captions, votes = [row[row > EOS].tolist() for row in rows], (scores / 2).softmax(0).tolist()
        support = [sum(v * alike(a, b) for b, v in zip(captions, votes, strict=True)) for a in captions]
        chosen.append(captions[support.index(max(support))])
        alone = model.generate(image_features=image[None], **options)[0]
        assert alone[alone > EOS].tolist() == chosen[-1]
    assert [row[row > EOS].tolist() for row in model.generate(image_features=features, **options)] == chosen
    likeliest = model.generate(image_features=features, consensus_temperature=0, **options)
    assert [row[row > EOS].tolist() for row in likeliest] == [row[row > EOS].tolist() for row in beams.sequences[::6]]
    assert [row[row > EOS].tolist() for row in likeliest] != chosen


@pytest.mark.parametrize("name", ["consensus_temperature", "consensus_length_spread"])
@pytest.mark.parametrize("value", [-1, math.nan, "hot"])
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        tiny_model().generate(image_features=random_features(1), **{name: value})

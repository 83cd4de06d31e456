from itertools import product

import pytest
import torch
from torch.testing import assert_close
from transformers import GenerationConfig, LogitsProcessorList, SuppressTokensLogitsProcessor

from modeling_rscap.models.configuration import BOS, EOS, PAD, UNK
from modeling_rscap.models.generation import as_labels
from modeling_rscap.models.prefix_tree import PrefixTree
from modeling_rscap.models.processing import pad_labels
from modeling_rscap.models.search import beam_search, draw
from modeling_rscap.models.trail import Trail
from tests.models.plain import plain_logits
from tests.models.tiny import DECODERS, random_features, tiny_model


def unpadded(sequences):
    return [[token for token in row[1:] if token != PAD] for row in sequences.tolist()]


def every_caption(words, max_tokens):
    ended = [[*caption, EOS] for length in range(1, max_tokens) for caption in product(words, repeat=length)]
    return ended + [list(caption) for caption in product(words, repeat=max_tokens)]


def log_probabilities(model, image, captions):
    labels = torch.from_numpy(pad_labels([captions]))
    chosen = plain_logits(model, image[None], labels).log_softmax(-1).gather(3, labels.clamp_min(0)[..., None])
    return (chosen[..., 0] * (labels >= 0)).sum(-1)[0].tolist()


def textbook_beam_search(model, image, beams, max_tokens, penalty):
    """Runs every beam to the last step. A caption ends if its end token is among the step's `beams` best."""
    running, ended = [[]], []
    for length in range(1, max_tokens + 1):
        words = [*range(UNK + 1, model.config.vocab_size), *([EOS] if length > 1 else [])]
        grown = [[*caption, word] for caption in running for word in words]
        ranked = sorted(zip(log_probabilities(model, image, grown), grown, strict=True), reverse=True)
        ended += [(p / length**penalty, c) for p, c in ranked[:beams] if c[-1] == EOS or length == max_tokens]
        running = [caption for _, caption in ranked if caption[-1] != EOS][:beams]
    return [caption for _, caption in sorted(ended, reverse=True)]


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize("penalty", [0.0, 1.0, -0.5])
def test_a_wide_beam_matches_exhaustive_search(kind, penalty):
    model, features = tiny_model(kind, vocab_size=7), random_features(3)
    captions = every_caption([4, 5, 6], 4)
    options = {"num_beams": 108, "num_return_sequences": 4, "max_new_tokens": 4, "length_penalty": penalty}
    output = model.generate(image_features=features, return_dict_in_generate=True, **options)
    best = []
    for image in features:
        scores = [p / len(c) ** penalty for p, c in zip(log_probabilities(model, image, captions), captions)]  # noqa: B905
        best += sorted(zip(scores, captions, strict=True), reverse=True)[:4]
    assert unpadded(output.sequences) == [caption for _, caption in best]
    assert output.sequences_scores.tolist() == pytest.approx([score for score, _ in best])


@pytest.mark.parametrize("seed", range(8))
def test_closing_hopeless_beams_never_changes_the_result(seed):
    model, features = tiny_model(seed=seed), random_features(3, seed=seed)
    penalty, count = [0.0, 1.0][seed % 2], 1 + seed % 3
    options = {"num_beams": 3, "num_return_sequences": count, "max_new_tokens": 7, "length_penalty": penalty}
    expected = [caption for image in features for caption in textbook_beam_search(model, image, 3, 7, penalty)[:count]]
    assert unpadded(model.generate(image_features=features, **options)) == expected


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize("beams", [1, 3])
def test_a_caption_does_not_depend_on_its_batch(kind, beams):
    model, features = tiny_model(kind), random_features(9)
    together = unpadded(model.generate(image_features=features, num_beams=beams))
    assert together == [unpadded(model.generate(image_features=image[None], num_beams=beams))[0] for image in features]
    assert len({tuple(caption) for caption in together}) > 1


@pytest.mark.parametrize(
    ("search", "options"), [(draw, {"sample": False}), (beam_search, {"beams": 3, "length_penalty": 0.5})]
)
@torch.no_grad()
def test_the_way_that_accelerators_take_gives_the_same_captions(search, options):
    decoder = tiny_model().decoder
    arguments = decoder, decoder.look(random_features(9)), lambda _, scores: scores
    skipping, full = (search(*arguments, count=2, max_tokens=20, skip=skip, **options) for skip in (True, False))
    assert unpadded(skipping.sequences.flatten(0, 1)) == unpadded(full.sequences.flatten(0, 1))
    assert_close(skipping.log_probabilities, full.log_probabilities)


@pytest.mark.parametrize(
    ("search", "options"), [(draw, {"sample": True}), (beam_search, {"beams": 3, "length_penalty": 0.5})]
)
def test_the_way_that_accelerators_take_leaves_a_true_trail(search, options):
    decoder, trail = tiny_model().decoder, Trail()
    context = decoder.look(random_features(9))
    found = search(
        decoder, context, lambda _, scores: scores, count=3, max_tokens=9, skip=False, trail=trail, **options
    )
    tree = PrefixTree.from_labels(as_labels(found.sequences), 9)
    assert_close(decoder.predict(trail.node_outputs(found.sequences, tree)), tree.run(decoder, context)[0])


def test_greedy_search_takes_the_likeliest_word():
    model, features = tiny_model(), random_features(4)
    for image, caption in zip(features, unpadded(model.generate(image_features=features)), strict=True):
        logits = plain_logits(model, image[None], torch.tensor([[caption]]))[0, 0].detach()
        logits[:, [PAD, BOS, UNK]] = logits[0, EOS] = -torch.inf
        assert logits.argmax(-1).tolist() == caption


def test_samples_follow_the_whole_distribution_with_no_hidden_top_k():
    model, features = tiny_model(vocab_size=84, sharpness=1), random_features(1)
    torch.manual_seed(0)
    words = model.generate(image_features=features, do_sample=True, num_return_sequences=20000, max_new_tokens=1)[:, 1]
    expected = plain_logits(model, features, torch.tensor([[[4]]]))[0, 0, 0, UNK + 1 :].softmax(0)
    assert_close(words.bincount()[UNK + 1 :].double() / len(words), expected, atol=0.004, rtol=0)


@pytest.mark.parametrize("options", [{}, {"num_beams": 4}, {"do_sample": True, "top_k": 2, "temperature": 2}])
@pytest.mark.parametrize("favourite", [PAD, BOS, EOS, UNK])
def test_captions_hold_words_and_only_words(options, favourite):
    model = tiny_model()
    model.decoder.head.bias.data[favourite] = 50
    for caption in unpadded(model.generate(image_features=random_features(3), max_new_tokens=5, **options)):
        assert min(caption[:-1]) > UNK and (caption[-1] == EOS or caption[-1] > UNK)


def test_scores_and_attention_on_request():
    model, features = tiny_model(), random_features(2)
    options = {"output_scores": True, "output_attentions": True, "return_dict_in_generate": True}
    output = model.generate(image_features=features, num_beams=3, num_return_sequences=2, **options)
    real = output.sequences[:, 1:] != PAD
    assert_close(output.token_scores.sum(1) / real.sum(1), output.mean_log_probabilities)
    assert_close(output.attentions.sum(2), real.double())


@pytest.mark.parametrize("beams", [1, 3])
def test_logits_processors_apply(beams):
    model, features = tiny_model(vocab_size=30), random_features(4)
    config = GenerationConfig(num_beams=beams, min_new_tokens=6, max_length=9, no_repeat_ngram_size=1)
    custom = LogitsProcessorList([SuppressTokensLogitsProcessor([5, 6])])
    sequences = model.generate(None, config, custom, image_features=features, bad_words_ids=[[7]])
    for caption in unpadded(sequences):
        assert 7 <= len(caption) == len(set(caption)) <= 8
        assert not {5, 6, 7} & set(caption)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_beam_groups": 2}, "num_beam_groups"),
        ({"generation_config": GenerationConfig(penalty_alpha=0.5)}, "penalty_alpha"),
        ({"num_baems": 2}, "num_baems"),
        ({"eos_token_id": 5}, "eos_token_id"),
        ({"temperature": 0.5}, "only affects sampling"),
        ({"do_sample": True, "num_beams": 2}, "sampling within beam search"),
        ({"num_return_sequences": 2}, "cannot exceed num_beams"),
        ({"num_beams": 0}, "at least 1"),
        ({"output_attentions": True}, "return_dict_in_generate"),
        ({"suppress_tokens": list(range(9))}, "Too few captions"),
        ({"input_ids": torch.tensor([[4, EOS]])}, "takes no prompt"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_an_error(options, message):
    with pytest.raises(ValueError, match=message):
        tiny_model().generate(image_features=random_features(1), **options)

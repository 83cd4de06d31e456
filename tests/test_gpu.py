"""A GPU against the CPU, whose results the other tests check."""

import copy
import math

import pytest
import torch
from torch.testing import assert_close

from modeling_rscap.app.captioner import Captioner
from modeling_rscap.imagery import read_rgb
from modeling_rscap.models.configuration import EOS
from tests.models.tiny import DECODERS, random_features, tiny_model
from tests.trainers.runs import EVERY_STAGE, logged, train, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SEARCHES = [
    {"num_beams": 1},
    {"num_beams": 4, "num_return_sequences": 3, "length_penalty": 0.0},
    {"num_beams": 4, "min_new_tokens": 3, "no_repeat_ngram_size": 2, "suppress_tokens": [5], "bad_words_ids": [[6]]},
    {"num_beams": 6, "consensus_temperature": 2.0, "consensus_length_spread": 3.0},
]


def on_both(kind, work):
    model, features = tiny_model(kind), random_features(5)
    return work(copy.deepcopy(model).cuda(), features.cuda()), work(model, features)


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.decoder.parameters()), materialize_grads=True)


@pytest.mark.parametrize("kind", DECODERS)
def test_the_loss_and_its_gradients(kind):
    def work(model, features):
        labels = features.new_tensor([[[4, 5, EOS], [4, EOS, -100]]] * 4 + [[[6, 7, EOS], [-100] * 3]]).long()
        loss = model(image_features=features, labels=labels).loss
        return loss, gradients(model, loss)

    assert_close(*on_both(kind, work), check_device=False)


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize("search", SEARCHES)
def test_search(kind, search):
    def work(model, features):
        return dict(model.generate(image_features=features, return_dict_in_generate=True, output_scores=True, **search))

    assert_close(*on_both(kind, work), check_device=False)


@pytest.mark.parametrize("kind", DECODERS)
def test_the_gradient_through_a_search(kind):
    def work(model, features):
        found = model(image_features=features, search={"num_beams": 3, "num_return_sequences": 3})
        return gradients(model, found.tree.log_probabilities(found.node_logits).sum())

    assert_close(*on_both(kind, work), check_device=False)


@pytest.mark.parametrize("method", ["pmm", "sfrc"])
@pytest.mark.parametrize("precision", ["no", "bf16", "fp16"])
def test_every_stage_trains_in_each_precision(scenes, tmp_path, method, precision):
    run = train(scenes, tmp_path, f"{EVERY_STAGE} --epochs 10 --mixed_precision {precision}", method)
    losses = logged(run, "cross_entropy", "loss")
    assert losses[-1] < 0.7 * losses[0]
    assert all(map(math.isfinite, logged(run, "pretrain", "loss") + logged(run, "scst", "loss")))
    assert {tensor.dtype for tensor in weights(run).values()} == {torch.float32, torch.int64}


def test_a_trained_model_gives_the_same_captions(trained_pmm, scenes):
    images = [read_rgb(path) for path in sorted(scenes.rglob("*.png"))[:20]]
    default, cpu = Captioner.load(trained_pmm), Captioner.load(trained_pmm, "cpu")
    assert default.model.device.type == "cuda" and len(images) == 20
    assert [each.text for each in default.caption(images)] == [each.text for each in cpu.caption(images)]

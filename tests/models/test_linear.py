"""The other tests' models are too small and too precise for oneDNN. Here it is held to them."""

import copy

import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel, ViTConfig

from modeling_rscap.models import linear
from modeling_rscap.models.encoder import region_features
from tests.models.plain import plain_loss
from tests.models.tiny import DECODERS, random_features, tiny_model

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
CLOSE = {"check_dtype": False, "atol": 1e-4, "rtol": 1e-4}


@pytest.fixture(autouse=True)
def always_onednn(monkeypatch):
    monkeypatch.setattr(linear, "_HAS_ONEDNN", True)
    monkeypatch.setattr(linear, "_VECTORS", "AVX512")
    monkeypatch.setattr(linear, "_FEWEST_WEIGHTS", 0)


@pytest.mark.parametrize("kind", DECODERS)
def test_a_decoder_has_the_plain_loss_gradients_and_captions(kind):
    exact, features = tiny_model(kind), random_features(2)
    quick = copy.deepcopy(exact).float()
    labels = torch.tensor([[[4, 5, 2], [4, 2, -100]], [[6, 7, 2], [5, 5, 2]]])
    losses = quick(image_features=features, labels=labels).loss, plain_loss(exact, features, labels)
    assert_close(*losses, **CLOSE)
    gradients = [
        torch.autograd.grad(loss, list(model.decoder.parameters()), materialize_grads=True)
        for loss, model in zip(losses, (quick, exact), strict=True)
    ]
    assert_close(*gradients, **CLOSE)
    assert_close(*(model.generate(image_features=features, num_beams=3, max_new_tokens=6) for model in (quick, exact)))


def test_a_backbone_uses_it_and_keeps_its_features_and_gradients():
    torch.manual_seed(0)
    config = ViTConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=9, image_size=32)
    backbone, pixels = AutoModel.from_config(config), torch.randn(2, 3, 32, 32, requires_grad=True)
    with torch.profiler.profile() as profile:
        quick = region_features(backbone, pixels, None)
    assert any(event.name == "mkldnn::_linear_pointwise" for event in profile.events())
    plain = backbone(pixels).last_hidden_state[:, 1:]
    assert_close(quick, plain, **CLOSE)
    assert_close(*(torch.autograd.grad(features[..., 0].sum(), pixels) for features in (quick, plain)), **CLOSE)


def test_onednn_sees_few_shapes_so_that_its_kernels_do_not_fill_the_memory():
    inputs, weight = torch.randn(160, 5), torch.randn(3, 5)
    with torch.profiler.profile(record_shapes=True) as profile:
        for rows in range(1, 161):
            assert_close(linear.product(inputs[:rows], weight), inputs[:rows] @ weight.T)
    shapes = {event.input_shapes[0][0] for event in profile.events() if event.name == "mkldnn::_linear_pointwise"}
    assert 0 < len(shapes) < 30

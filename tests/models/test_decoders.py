import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from modeling_rscap.models.configuration import EOS
from modeling_rscap.models.decoder import Dropout, Rows
from modeling_rscap.models.encoder import Standardizer
from modeling_rscap.models.memory import PersistentMemory
from modeling_rscap.models.prefix_tree import PrefixTree
from modeling_rscap.models.processing import pad_labels
from modeling_rscap.models.products import Products
from tests.models.plain import PlainPMM, plain_logits, plain_loss
from tests.models.tiny import DECODERS, random_features, tiny_model

# Few words, so that captions share prefixes, repeat, and are prefixes of each other.
captions = st.lists(st.integers(3, 5), max_size=5).map(lambda words: [*words, EOS])
batches = st.lists(st.lists(captions, max_size=4), min_size=1, max_size=4).filter(any)


def as_labels(batch):
    return torch.from_numpy(pad_labels(batch))


@pytest.mark.parametrize("kind", DECODERS)
@settings(max_examples=25)
@given(batch=batches, regions=st.integers(1, 5))
def test_logits_and_gradients_match_the_plain_equations(kind, batch, regions):
    model, labels = tiny_model(kind), as_labels(batch)
    features = random_features(len(batch), regions).requires_grad_()
    output, expected_loss = model(image_features=features, labels=labels), plain_loss(model, features, labels)

    assert_close(output.logits[labels >= 0], plain_logits(model, features, labels)[labels >= 0])
    assert_close(output.loss, expected_loss)
    inputs = [features, *model.decoder.parameters()]
    gradients = [torch.autograd.grad(loss, inputs, materialize_grads=True) for loss in (output.loss, expected_loss)]
    assert_close(*gradients)


@given(batch=batches)
def test_the_tree_has_one_node_for_each_distinct_prefix(batch):
    prefixes = {
        (image, *caption[:length])
        for image, own in enumerate(batch)
        for caption in own
        for length in range(len(caption))
    }
    assert len(PrefixTree.from_labels(as_labels(batch), 9).words) == len(prefixes)


def test_a_graph_can_be_differentiated_twice_over():
    model = tiny_model()
    loss = model(image_features=random_features(1), labels=torch.tensor([[4, 5, EOS]])).loss
    weights = list(model.decoder.parameters())
    assert_close(torch.autograd.grad(loss, weights, retain_graph=True), torch.autograd.grad(loss, weights))


def test_one_caption_per_image_needs_no_caption_axis():
    model, features, labels = tiny_model(), random_features(2), torch.tensor([[4, 5, EOS], [6, EOS, -100]])
    flat, nested = (model(image_features=features, labels=given) for given in (labels, labels[:, None]))
    assert_close(flat.logits, nested.logits[:, 0])


def test_attention_maps_are_the_plain_weights():
    model, features = tiny_model(), random_features(2)
    output = model(image_features=features, labels=torch.tensor([[4, EOS], [5, EOS]]), output_attentions=True)
    plain = PlainPMM(model.decoder, features)
    for time, words in enumerate(torch.tensor([[1, 1], [4, 5]])):
        plain.step(words)
        assert_close(output.attentions[:, time], plain.alpha)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([[4, -100, EOS]], "before a word"),
        ([[4, EOS, 0]], "pad with -100"),
        ([[4, 99]], "outside the model's vocabulary"),
        ([[-100]], "nothing but padding"),
        ([[4], [4]], "labels of shape"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        tiny_model()(image_features=random_features(1), labels=torch.tensor(labels))


@pytest.mark.parametrize("update", ["paper", "ntm"])
def test_the_memory_works_alone_with_rows_that_differ_and_a_read_that_depends_on_history(update):
    torch.manual_seed(0)
    memory = PersistentMemory(width=8, slots=20, size=6, update=update)
    state = memory(torch.randn(2, 8), memory.start(2))
    # Only the matrix is left to tell the two histories apart.
    state = memory(torch.randn(1, 8).expand(2, -1), memory.start(2)._replace(slots=state.slots))
    assert torch.pdist(state.slots[0]).min() > 0.1
    assert (state.read[0] - state.read[1]).abs().max() > 1e-3


def test_the_printed_addressing_is_never_sharp():
    torch.manual_seed(0)
    memory = PersistentMemory(width=8, slots=20, size=6)
    memory.log_precision.data.fill_(10)
    weights = memory(100 * torch.randn(50, 8), memory.start(50)).weights
    assert 0.046 < weights.min() < weights.max() < 0.126


def test_feature_dropout_hides_whole_channels_in_training_only():
    model, features, labels = tiny_model(), random_features(8), torch.tensor([[4, 2]] * 8)
    model.config.feature_dropout, seen = 0.5, []
    model.decoder.region_projection.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0] / features))
    model(image_features=features, labels=labels)
    model.train()(image_features=features, labels=labels)
    assert (seen[0] == 1).all()
    assert seen[1].unique().tolist() == [0, 2]
    assert (seen[1] == seen[1][:, :1]).all()


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_dropout_hides_its_share_of_every_column_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropout, ones = Dropout(share), torch.ones(50_001, 4)
    kept = dropout(ones)
    assert kept.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    assert (kept == 0).double().mean(0).tolist() == pytest.approx([share] * 4, abs=0.01)
    assert dropout.eval()(ones).equal(ones)


def test_attention_holds_with_keys_whose_exponential_would_overflow():
    model, features, labels = tiny_model("updown").float(), random_features(3).float(), torch.tensor([[4, 5, 2]] * 3)
    model.decoder.attention.key.bias.data[:2] = torch.tensor([500.0, -500])
    logits, expected = (
        model(image_features=features, labels=labels).logits,
        plain_logits(model, features, labels[:, None]),
    )
    assert_close(logits, expected[:, 0], atol=1e-4, rtol=1e-4)
    logits.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in model.decoder.parameters())


@pytest.mark.parametrize(("channels", "spread"), [(8, 0.4), (2048, 0.4), (4096, 0.2)])
def test_very_many_channels_are_standardised_to_a_smaller_spread(channels, spread):
    torch.manual_seed(0)
    standardizer, pooled = Standardizer(channels), 3 + 5 * torch.randn(50, channels)
    standardizer.fit(pooled)
    assert standardizer(pooled).std(0).mean().item() == pytest.approx(spread, rel=0.01)


def test_attention_and_its_weights_have_the_numerical_gradient():
    attention = tiny_model().decoder.attention
    hidden, regions = (torch.randn(*shape, dtype=torch.double, requires_grad=True) for shape in ((3, 8), (2, 4, 8)))
    rows = Rows(torch.tensor([0, 1, 1]), torch.tensor([0, 2, 3]), 2)
    assert torch.autograd.gradcheck(lambda a, b: attention(a, attention.look(b), rows, Products()), (hidden, regions))


@pytest.mark.parametrize("block_rows", [1, 3, 4])
@pytest.mark.parametrize("cells", [[0, 1, 2, 3, 4, 5], [0, 2, 3, 4, 5]])
def test_attention_in_blocks_of_rows_is_attention_on_all_at_once(block_rows, cells, monkeypatch):
    attention, cells = tiny_model().decoder.attention, torch.tensor(cells)
    inputs = [torch.randn(*shape, dtype=torch.double, requires_grad=True) for shape in ((len(cells), 8), (3, 4, 8))]

    def values_and_gradients():
        attended, weights = attention(inputs[0], attention.look(inputs[1]), Rows(cells // 2, cells, 2), Products())
        loss = attended.square().sum() + weights.square().sum()
        return attended, weights, *torch.autograd.grad(loss, [*inputs, *attention.parameters()])

    whole = values_and_gradients()
    monkeypatch.setattr("modeling_rscap.models.attention._BLOCK_ELEMENTS", block_rows * 4 * attention.key.out_features)
    assert_close(values_and_gradients(), whole)

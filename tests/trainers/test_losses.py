import math
from itertools import product
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

from modeling_rscap.models.configuration import BOS, EOS, PAD, UNK
from modeling_rscap.models.generation import as_labels
from modeling_rscap.models.prefix_tree import PrefixTree
from modeling_rscap.models.processing import pad_labels
from modeling_rscap.trainers.backbones import load_backbone
from modeling_rscap.trainers.cross_entropy import summed_loss
from modeling_rscap.trainers.scst import CollapseGuard, Reward, leave_one_out, summed_policy_loss
from modeling_rscap.trainers.self_supervision import SelfSupervision, byol_loss, local_loss, target_decay
from modeling_rscap.trainers.settings import resolve_settings
from modeling_rscap.trainers.stage import rate_factor
from modeling_rscap.trainers.teacher import EmaTeacher
from modeling_rscap.trainers.views import augmentation, draw_views, local_slice
from tests.models.plain import plain_logits
from tests.models.tiny import DECODERS, random_features, tiny_model


def test_byol_loss_by_hand():
    predictions, targets = torch.tensor([[3.0, 4], [1, 0], [1, 0]]), torch.tensor([[5.0, 0], [7, 0], [-2, 0]])
    assert byol_loss(predictions, targets).tolist() == pytest.approx([2 - 2 * 0.6, 0, 4])


def test_local_loss_by_hand():
    # Squared distances on the unit circle: 0.8 to the positive, 2 and 4 to the negatives.
    loss = local_loss(torch.tensor([[2.0, 0]]), torch.tensor([[0, 3.0], [3, 4], [-1, 0]]), torch.tensor([1]), 0.5)
    assert loss.item() == pytest.approx(-math.log(math.exp(-1.6) / (math.exp(-1.6) + math.exp(-4) + math.exp(-8))))


def test_pretraining_compares_each_view_with_the_other_and_moves_the_target_without_gradient():
    torch.manual_seed(0)
    model = SelfSupervision(load_backbone("tiny-resnet", True, 32).model, resolve_settings("sfrc", "demo")).eval()
    views, rows = torch.randn(6, 3, 3, 32, 32), torch.arange(3)
    outputs = model(views, rows, 3)
    m, n, m5, n5, m7, n7 = (model.backbone(view).last_hidden_state.mean((2, 3)) for view in views)
    predict, project = lambda y: model.predictor(model.projector(y)), model.local_projector
    assert_close(outputs["byol"], byol_loss(predict(m), model.projector(n)) + byol_loss(predict(n), model.projector(m)))
    assert_close(outputs["local"], sum(local_loss(project(a), project(b), rows, 0.2) for a, b in ((m5, n7), (m7, n5))))

    outputs["byol"].sum().backward()
    assert all(weight.grad is None for weight in model.target_backbone.parameters())
    online, target = model.projector[0].bias.data.fill_(1), model.target_projector[0].bias.data.fill_(0)
    model.update_target(0.9)
    assert_close(target, 0.1 * online)
    assert [target_decay(0.996, step, 10) for step in (0, 5, 10)] == pytest.approx([0.996, 0.998, 1])


def test_a_slice_is_whole_cells_of_the_grid_resized_back():
    cells = torch.arange(196, dtype=torch.uint8).view(1, 14, 14).repeat_interleave(2, 1).repeat_interleave(2, 2)
    torch.manual_seed(0)
    for size in (5, 7):
        piece = local_slice(cells, size, 14)
        assert piece.shape == cells.shape
        assert piece[0, -1, -1] - piece[0, 0, 0] == (size - 1) * 14 + (size - 1)
    assert draw_views(cells.expand(3, -1, -1), augmentation(16), 14).shape == (6, 3, 16, 16)


def test_the_teacher_is_the_moving_average_with_buffers_and_no_dropout():
    student = tiny_model()
    student.config.train_encoder = True
    teacher = EmaTeacher(student.train(), 0.99)
    before = {name: tensor.clone() for name, tensor in student.state_dict().items()}
    for tensor in student.state_dict().values():
        tensor += 2
    teacher.on_step_end()
    teacher.on_step_end()
    for name, tensor in teacher.model.state_dict().items():
        assert_close(tensor, before[name] + (2 * (1 - 0.99**2) if tensor.is_floating_point() else 2))
    assert not any(module.training for module in teacher.model.modules())


def test_distillation_loss_by_hand():
    tree = PrefixTree.from_labels(torch.tensor([[[4, EOS], [EOS, -100]]]), 5)  # the root predicts two labels
    student = torch.tensor([[1.0, 1, 2, 1, 5], [1, 1, 4, 1, 1]]).log()
    teacher = student + torch.tensor([[1.0, 0, 0, 0, 2], [0, 0, 3, 0, 0]])
    cross_entropy = -math.log(0.5) - math.log(0.2) - math.log(0.5)
    assert summed_loss(tree, student).item() == pytest.approx(cross_entropy)
    assert summed_loss(tree, student, teacher, 0.5).item() == pytest.approx(cross_entropy + 0.5 * (2 * 1 + 9 / 5))


def test_the_printed_schedule():
    assert [rate_factor("step", step, 1000, 10) for step in (0, 29, 30, 60)] == pytest.approx([1, 1, 0.8, 0.64])


def test_policy_loss_by_hand():
    assert leave_one_out(torch.tensor([[1.0, 2, 6]])).tolist() == [[4, 3.5, 1.5]]
    tree = PrefixTree.from_labels(torch.tensor([[[4, EOS], [5, EOS]]]), 6)
    logits = torch.tensor([[9.0, 9, 9, 9, 1, 3], [9, 9, 2, 9, 1, 1], [9, 9, 8, 9, 1, 1]]).log()
    loss = summed_policy_loss(tree, logits, torch.tensor([[2.0, -1]]))
    assert loss.item() == pytest.approx(-(2 * math.log(0.25 * 0.5) - math.log(0.75 * 0.8)))


def policy(model, features, captions):
    """Each caption's probability under sampling, from the plain equations."""
    labels = torch.from_numpy(pad_labels([captions]))
    forbidden = torch.zeros(labels.shape[-1], model.config.vocab_size)
    forbidden[:, [PAD, BOS, UNK]] = forbidden[0, EOS] = -math.inf
    chances = (plain_logits(model, features, labels) + forbidden).softmax(-1).gather(3, labels.clamp_min(0)[..., None])
    return torch.where(labels >= 0, chances[..., 0], 1).prod(-1)[0]


def scst_gradient(model, features, labels, advantages):
    tree = PrefixTree.from_labels(labels, model.config.vocab_size)
    logits = model(image_features=features, tree=tree).node_logits
    gradients = torch.autograd.grad(summed_policy_loss(tree, logits, advantages), list(model.decoder.parameters()))
    return torch.cat([gradient.flatten() for gradient in gradients])


def test_the_sampled_gradient_is_the_gradient_of_the_expected_reward():
    model, features = tiny_model(vocab_size=6, sharpness=1), random_features(1)
    captions = [[4, EOS], [5, EOS], *([*pair, last] for pair in product((4, 5), repeat=2) for last in (4, 5, EOS))]
    chances = policy(model, features, captions)
    assert chances.sum().item() == pytest.approx(1)
    torch.manual_seed(0)
    rewards = torch.rand(len(captions), dtype=torch.double)
    exact = torch.autograd.grad(-(chances * rewards).sum(), list(model.decoder.parameters()))
    exact = torch.cat([gradient.flatten() for gradient in exact])

    # Exactly: every pair of captions that K = 2 could draw, weighted by its chance.
    pairs = torch.cartesian_prod(torch.arange(len(captions)), torch.arange(len(captions)))
    labels = torch.from_numpy(pad_labels([captions]))[0]
    advantages = (rewards[pairs] - leave_one_out(rewards[pairs])) * chances[pairs].prod(1, keepdim=True).detach() / 2
    assert_close(scst_gradient(model, features, labels[pairs].view(1, -1, 3), advantages.view(1, -1)), exact)

    # And with the captions that `generate` really draws, K = 5.
    drawn = as_labels(model.generate(image_features=features, do_sample=True, num_return_sequences=40000, max_length=4))
    earned = rewards[(drawn[:, None] == labels).all(-1).int().argmax(1)].view(-1, 5)
    estimate = scst_gradient(model, features, drawn[None], (earned - leave_one_out(earned)).view(1, -1) / len(drawn))
    assert (estimate - exact).norm() < 0.05 * exact.norm()


def test_the_end_token_gets_gradient_and_nothing_after_it_does():
    tree = PrefixTree.from_labels(as_labels(torch.tensor([[[BOS, 4, EOS, PAD, PAD], [BOS, 5, 5, 5, EOS]]])), 6)
    logits = torch.zeros(len(tree.words), 6, requires_grad=True)
    summed_policy_loss(tree, logits, torch.tensor([[1.0, 0]])).backward()
    assert tree.words.tolist() == [BOS, 4, 5, 5, 5]  # no step follows an end token
    assert logits.grad[1, EOS].item() == pytest.approx(1 / 3 - 1)
    assert not logits.grad[2:].any()


def test_the_reward_counts_the_end_token():
    caption = ["a", "river", "with", "a", "bridge"]
    reward = Reward([[caption], [["green", "trees", "on", "hills"]], [["many", "cars", "in", "rows"]]])
    whole, unfinished, cut = reward([caption, caption, caption[:4]], [True, False, True], [0, 0, 0])
    assert whole == pytest.approx(10) and cut < unfinished < 9


@pytest.mark.parametrize(
    ("later", "stops"),
    [([2.5, 0.2, 9, 0.1], False), ([0.5, 0.2, 10, 0], True), ([2, 0.2, 3, 0], True), ([2, 0.2, 10, 0.5], True)],
)
def test_a_collapse_stops_the_run(later, stops):
    guard, control = CollapseGuard(), SimpleNamespace(should_training_stop=False)
    for step, signals in enumerate([[2, 0.2, 10, 0]] + [later] * 10):
        guard.sums += [1, *signals]
        guard.on_optimizer_step(None, SimpleNamespace(global_step=step), control)
    assert control.should_training_stop == stops


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize("search", [{"num_beams": 4}, {"do_sample": True}], ids=["beams", "samples"])
def test_the_search_keeps_the_gradient_of_the_plain_equations(kind, search):
    model, features = tiny_model(kind, sharpness=2), random_features(5)
    search = {**search, "num_return_sequences": 3, "max_new_tokens": 7}
    torch.manual_seed(0)
    found = model(image_features=features, search=search)
    torch.manual_seed(0)
    assert torch.equal(found.sequences.flatten(0, 1), model.generate(image_features=features, **search))

    advantages, weights = torch.randn(5, 3, dtype=torch.double), list(model.decoder.parameters())
    captions = [[row[row >= 0].tolist() for row in image] for image in as_labels(found.sequences)]
    chances = torch.stack([policy(model, image[None], own) for image, own in zip(features, captions, strict=True)])
    expected = torch.autograd.grad(-(advantages * chances.log()).sum(), weights)
    assert_close(torch.autograd.grad(summed_policy_loss(found.tree, found.node_logits, advantages), weights), expected)

from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from duet_engine.detectors.base import Batch, Outputs
from duet_engine.detectors.softmax import masked_cross_entropy
from duet_engine.detectors.ultralytics.yolo import Yolo
from duet_engine.methods.duet_plus import subspaces
from duet_engine.methods.duet_plus.method import DuetPlus, old_share
from duet_engine.methods.duet_plus.protected import distill_weight
from duet_engine.methods.duet_plus.subspaces import INPUT, OUTPUT
from duet_engine.methods.shared import losses, refit
from duet_engine.methods.shared.pseudo_labels import pseudo_labels


def test_damping_by_hand():
    gram = torch.diag(torch.tensor([0.0, 1, 3]))[None]
    assert torch.allclose(subspaces.damping(gram)[0], torch.diag(torch.tensor([2, 1, 0.5])))
    assert torch.equal(subspaces.damping(gram * 0)[0], 2 * torch.eye(3))


@given(st.integers(0, 10**6), st.sampled_from([(6, 4), (6, 4, 3, 3)]), st.sampled_from([1, 2]))
def test_a_damped_step_is_adamw_on_the_factored_weight(seed, shape, blocks):
    torch.manual_seed(seed)
    roots = {side: torch.randn(blocks, width // blocks, 8) for side, width in ((OUTPUT, 6), (INPUT, 4))}
    sides = {side: subspaces.damping(root @ root.mT) for side, root in roots.items()}
    outer, inner = (torch.block_diag(*sides[side]) for side in (OUTPUT, INPUT))
    start, goal = torch.randn(shape), torch.randn(shape)
    weight, change, method = nn.Parameter(start.clone()), nn.Parameter(torch.zeros(shape)), DuetPlus()
    method.dampers = {weight: sides}
    ours, plain = (torch.optim.AdamW([tensor], 0.01, eps=1e-3, weight_decay=0) for tensor in (weight, change))

    def factored():
        return start + torch.einsum("po,oi...,ij->pj...", outer, change, inner)

    for _ in range(3):
        ours.zero_grad(), plain.zero_grad()
        ((weight - goal).square().sum() + (factored() - goal).square().sum()).backward()
        with method.stepping(None):
            ours.step()
        plain.step()
    assert torch.allclose(weight, factored(), atol=1e-4)


def test_gram_matrices_are_those_of_inputs_and_of_output_gradients():
    net = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 1))
    detector = SimpleNamespace(net=net, class_layers=lambda: ["1"], parameters=net.parameters)
    net[1].weight.data = torch.tensor([[3.0, 1]])
    with subspaces.recording(detector) as grams:
        net(torch.tensor([[1.0, 0], [1, 2]])).sum().backward()
    assert list(grams) == ["input/0.weight", "output/0.weight"] and net[0].weight.requires_grad
    assert torch.allclose(grams["input/0.weight"][0], torch.tensor([[2.0, 2], [2, 4]]) / 3)
    assert torch.allclose(grams["output/0.weight"][0], torch.tensor([[9.0, 3], [3, 1]]) / 5)


def test_gaussians_need_three_images_and_draws_follow_them():
    torch.manual_seed(0)
    features = torch.randn(400, 2) @ torch.tensor([[2.0, 1], [0, 1]]) + 5
    groups, images = (torch.arange(400) < 10).long(), torch.arange(400) // 5
    stored = refit.gaussians(refit.Rows(features, None, torch.full((400,), 2.0), groups, images))
    drawn, weights = refit.draw(stored)
    assert stored.counts.tolist() == [780] and weights.sum() == pytest.approx(780)
    assert torch.allclose(drawn.mean(0), torch.tensor(5.0), atol=0.5)
    assert torch.allclose(drawn.T.cov(), torch.tensor([[4.0, 2], [2, 2]]), atol=1)


def test_the_refit_separates_classes_and_moves_only_free_rows():
    torch.manual_seed(0)
    detector = Yolo.build("yolo11-demo", {"tower_width": 8}, ["kept", "a", "b"])
    layer = detector.class_layers()[0]
    targets = torch.eye(3)[torch.arange(600) % 2 + 1]
    features = torch.randn(600, 8) + 4 * targets.repeat(1, 3)[:, :8]
    before = detector.weights()[f"{layer}.weight"]
    refit.refit(detector, layer, features, targets, torch.ones(600), torch.tensor([False, True, True]), 20)
    assert ((detector.classify(layer, features) > 0) == targets).float().mean() > 0.98
    assert torch.equal(detector.weights()[f"{layer}.weight"][0], before[0])


@pytest.mark.parametrize(("earlier", "own", "share"), [(900, 100, 0.9), (500, 500, 0.5), (100, 900, 0.5), (0, 7, 0.5)])
def test_a_small_task_moves_the_model_little(earlier, own, share):
    assert old_share(earlier, own) == share


@pytest.mark.parametrize(
    ("keeps", "classes", "given", "weight"),
    [
        (True, ["sofa", "drone"], None, 1),
        (True, ["sofa", "Cat"], None, 0),
        (True, ["sofa"], 0.3, 0.3),
        (False, ["drone"], None, 0),
    ],
)
def test_there_is_a_teacher_where_kept_classes_are_joined_by_new_ones(keeps, classes, given, weight):
    task = SimpleNamespace(continues=True, keeps_classes=keeps, pretrained_classes=("cat", "couch"))
    task.classes = lambda: classes
    assert distill_weight(task, given) == weight


def outputs(logits, box_logits):
    return Outputs(torch.tensor([logits]), torch.tensor([box_logits]), {}, None, None)


def test_confident_distillation_by_hand():
    teacher = outputs([[1.0], [0], [0]], [[[0.0, 0]]] * 3)
    student = outputs([[3.0, 9], [0, 9], [7, 9]], [[[0.0, 0]], [[0, 1.0986123]], [[5, 0]]])
    divergence = 0.5 * torch.tensor(4 / 3).log()  # (1/2, 1/2) from (1/4, 3/4)
    found = losses.confident_distillation(student, teacher, torch.tensor([[1, 0.25, 0.001]]))
    assert found == pytest.approx((4 + 0.5 * divergence) / 1.5)


def test_an_untaught_class_counts_as_background_in_a_softmax():
    logits, taught = torch.tensor([[2.0, 5]] * 2).log(), torch.tensor([False, True])
    found = masked_cross_entropy(logits, torch.tensor([[0.0, 0], [0, 1]]), taught)
    assert torch.allclose(found, -torch.tensor([3 / 8, 5 / 8]).log())


@pytest.mark.parametrize(("suppresses", "expected"), [(False, [1, 2]), (True, [1, 3])])
def test_pseudo_labels_are_the_top_predictions_less_those_on_a_label(suppresses, expected):
    boxes = torch.tensor([[[0.0, 0, 10, 10], [20, 20, 40, 40], [21, 20, 40, 40], [40, 0, 60, 20], [0, 40, 20, 60]]])

    class Teacher:
        def scores(self, logits):
            return logits

        def boxes(self, _):
            return boxes

        def __call__(self, _):
            return SimpleNamespace(logits=torch.diag(torch.tensor([0.9, 0.8, 0.7, 0.6, 0.5]))[None])

    Teacher.suppresses, batch = suppresses, Batch(torch.zeros(1, 3, 64, 64), boxes[:, :1] + 0.1, None, None)
    found, labels = pseudo_labels(Teacher(), batch, 3, 0.7, 0)
    assert (
        labels[0, :2].tolist() == expected and torch.equal(found[0, :2], boxes[0, expected]) and not found[0, 2].any()
    )

"""One suite over a tiny configuration of every detector."""

import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torchvision.ops import box_convert, box_iou

from duet_engine import api
from duet_engine.detectors.agreement import check_export
from duet_engine.detectors.base import Batch
from duet_engine.detectors.export import export_detector
from duet_engine.detectors.storage import adapter, load_detector, load_pretrained, save_detector
from duet_engine.errors import UserError
from duet_engine.methods.duet import DuET
from duet_engine.operations.export import FOLDER, kinds_of
from duet_engine.spec.catalogue import built_in
from tests.detectors import tiny
from tests.helpers import experiment
from tests.training.stages import adopt, on_each_device

BOXES = torch.tensor([[[4.0, 8, 36, 40], [40, 24, 60, 60]], [[16, 12, 56, 48], [0, 0, 0, 0]]])
SCHEDULES = {  # the rate and the steps that overfit two images
    "rtdetr-l": (0.003, 100),
    "detr": (0.003, 250),
    "deformable-detr": (0.003, 100),
    "vitdet": (0.003, 50),
    "faster-rcnn": (0.002, 120),
}
TWO_STAGE = ("vitdet", "faster-rcnn")
LABELS = torch.tensor([[0, 1], [2, 0]])


def batch_of(classes):
    """A red and a green box in one image, and a blue one in the other."""
    images = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0)) * 0.2
    for image, boxes, labels in zip(images, BOXES.int().tolist(), LABELS, strict=True):
        for (x1, y1, x2, y2), label in zip(boxes, labels, strict=True):
            image[label, y1:y2, x1:x2] = 1
    return Batch(images, BOXES, LABELS, torch.ones(2, classes, dtype=torch.bool))


IMAGES = batch_of(3).images


@pytest.fixture(scope="module", params=tiny.NAMES)
def given(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        tiny.shrink(patch)
        stock = tiny.stock_model(request.param)
        path = tiny.saved(stock, tmp_path_factory.mktemp("weights"))
        yield SimpleNamespace(name=request.param, stock=stock, path=path, info=built_in().detector(request.param))


@pytest.fixture(scope="module")
def fitted(given):
    torch.manual_seed(0)
    detector, batch = load_pretrained(given.name, given.path).train(), batch_of(3)
    detector.set_classes(["red", "green", "blue"])
    for layer in detector.modules():
        layer.momentum = 0.3  # so that batch norms' statistics keep up with so few steps
    rate, steps = SCHEDULES.get(given.name, (0.004, 60))
    optimiser = torch.optim.Adam([tensor for tensor in detector.parameters() if tensor.requires_grad], rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        if step == steps // 2:  # two images' statistics are not those used at test
            detector.fix_statistics()
        optimiser.zero_grad()
        sum(detector.loss(detector(batch.images, batch), batch).values()).backward()
        torch.nn.utils.clip_grad_norm_(detector.parameters(), detector.clip_norm)
        optimiser.step()
        schedule.step()
    assert all(tensor.grad is not None for tensor in detector.parameters() if tensor.requires_grad), "DDP needs that"
    return detector.eval()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_overfits_a_few_images(fitted, dtype):
    frozen = fitted.frozen(dtype)
    outputs = frozen(IMAGES)
    scores, boxes = frozen.scores(outputs.logits), frozen.boxes(outputs)
    for image, column in batch_of(3).real.nonzero():
        row = scores[..., LABELS[image, column]].flatten().argmax()
        assert row // scores.shape[1] == image
        assert box_iou(boxes.flatten(0, 1)[row][None], BOXES[image, column][None]) > 0.5


def test_features_give_the_logits_and_targets_lie_on_the_objects(fitted):
    outputs = fitted(IMAGES, batch_of(3))
    again = torch.cat([fitted.classify(layer, features) for layer, features in outputs.features.items()], 1)
    real = outputs.logits > -30
    assert torch.allclose(again[real], outputs.logits[real], atol=1e-4)
    assert (fitted.targets(outputs, batch_of(3)).amax(1) > 0).tolist() == [[True, True, False], [False, False, True]]


def test_plain_torch_gives_the_same_outputs_and_gradients(fitted, monkeypatch):
    def computed(kernels):
        monkeypatch.setenv("DUET_KERNELS", kernels)
        outputs = fitted(IMAGES)
        learnt = [tensor for tensor in fitted.parameters() if tensor.requires_grad]
        total = outputs.logits.sigmoid().sum() + outputs.box_logits.square().mean()
        gradients = torch.autograd.grad(total, learnt, materialize_grads=True)
        return outputs.logits, outputs.box_logits, torch.cat([tensor.flatten() for tensor in gradients])

    for fast, plain in zip(computed("on"), computed("off"), strict=True):
        assert (fast - plain).norm() < 2e-3 * plain.norm()


def test_growing_the_head_keeps_old_logits(fitted):
    grown = copy.deepcopy(fitted)
    grown.set_classes([*fitted.classes, "new"])
    for name in grown.class_rows():
        if name.endswith("enc_score_head.bias"):  # RT-DETR selects queries by these; a fresh row may select others
            grown.net.get_parameter(name).data[-1] = -100
    before, after = fitted(IMAGES), grown(IMAGES)
    assert torch.allclose(after.logits[..., :3], before.logits, atol=1e-4)
    assert grown.scores(after.logits)[..., 3].median() < 0.05


def test_every_tensor_is_shared_or_task_specific(fitted):
    grown = copy.deepcopy(fitted)
    grown.set_classes([*fitted.classes, "new"])
    before, after = fitted.weights(), grown.weights()
    assert {name for name in before if before[name].shape != after[name].shape} == set(fitted.class_rows())
    assert (
        len(fitted.state_dict()) == len(before) == len({tensor.data_ptr() for tensor in fitted.state_dict().values()})
    )
    head = [name for layer in fitted.predictors() for name in before if name.startswith(f"{layer}.")]
    assert set(fitted.class_rows()) < set(head) and not any(map(fitted.is_shared, head))
    grown.load(after | {name: after[name] * 2 for name in after if not fitted.is_shared(name)})
    assert torch.equal(grown(IMAGES).scene, fitted(IMAGES).scene) and any(map(fitted.is_shared, before))


def test_merging_a_model_with_itself_changes_nothing(given, fitted):
    models = {0: load_pretrained(given.name, given.path), 1: fitted}
    task = SimpleNamespace(number=2, detector=copy.deepcopy(fitted), model=models.get, report={})
    task.new_rows = lambda: torch.tensor([False, True, True])
    DuET().finish(task)
    assert all(torch.equal(tensor, task.detector.net.state_dict()[name]) for name, tensor in fitted.weights().items())


def test_saving_and_loading_are_exact(given, fitted, tmp_path):
    save_detector(tmp_path / "w.safetensors", given.name, fitted)
    loaded = load_detector(tmp_path / "w.safetensors").eval()
    assert loaded.classes == fitted.classes and torch.equal(loaded(IMAGES).logits, fitted(IMAGES).logits)
    first, second = (load_pretrained(given.name, given.path).weights() for _ in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_a_class_that_is_not_taught_is_not_pushed_down(fitted):
    detector = copy.deepcopy(fitted).train()
    empty = Batch(IMAGES, BOXES[:, :0], LABELS[:, :0], torch.tensor([[False, True, True]] * 2))
    sum(detector.loss(detector(IMAGES, empty), empty).values()).backward()
    gradient = detector.net.get_parameter(detector.class_rows()[-1]).grad
    assert gradient[0] <= 0 and (gradient[1:] > 0).all()


def test_a_teacher_lines_up_with_its_student(fitted):
    student = fitted(IMAGES, batch_of(3))
    if not fitted.suppresses:
        student = replace(student, logits=student.logits.flip(1), box_logits=student.box_logits.flip(1))
    teacher = fitted.frozen(torch.float32).beside(IMAGES, student)
    assert torch.allclose(teacher.logits, student.logits, atol=0.01)
    assert torch.allclose(teacher.box_logits, student.box_logits, atol=0.01)


def test_the_loss_equals_the_librarys(given, monkeypatch):
    monkeypatch.setattr("duet_engine.detectors.huggingface.detr.CLASS_GAIN", 1)
    if given.name in TWO_STAGE:
        return _equals_torchvisions(load_pretrained(given.name, given.path))
    stock, ours, batch = copy.deepcopy(given.stock).train(), load_pretrained(given.name, given.path), batch_of(5)
    image, column = batch.real.nonzero(as_tuple=True)
    labels, boxes = LABELS[image, column], box_convert(BOXES[image, column] / 64, "xyxy", "cxcywh")
    torch.manual_seed(1)
    found = sum(ours.train().loss(ours(IMAGES, batch), batch).values()) * ours.loss_scale(2)
    torch.manual_seed(1)
    if given.info.hub:
        targets = [{"class_labels": labels[image == row], "boxes": boxes[image == row]} for row in range(2)]
        normal = (IMAGES - torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)) / torch.tensor(
            [0.229, 0.224, 0.225]
        ).view(3, 1, 1)
        expected = stock(normal, labels=targets).loss
    else:
        stock.args = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5, epochs=1)
        expected = stock.loss({"img": IMAGES, "batch_idx": image, "cls": labels, "bboxes": boxes})[0].sum()
    assert found.item() == pytest.approx(expected.item(), rel=2e-3)


def _equals_torchvisions(ours):
    from torchvision.models.detection.roi_heads import fastrcnn_loss

    ours.set_classes(list("abc"))
    outputs = ours(IMAGES, batch_of(3))
    real, found = outputs.layout.labels >= 0, ours.loss(outputs, batch_of(3))
    logits, deltas = torch.nn.functional.pad(outputs.logits[real], (1, 0)), outputs.box_logits[real].repeat(1, 4, 1)
    expected = fastrcnn_loss(logits, deltas.flatten(1), [outputs.layout.labels[real]], [outputs.layout.deltas[real]])
    assert torch.allclose(torch.stack([found["cls"], found["box"]]), torch.stack(expected))


def test_every_export_passes_its_check_and_a_wrong_one_would_not(given, fitted, tmp_path):
    if given.name in TWO_STAGE:  # so small a proposal network ends with dead units, and its ties fall either way
        fitted = load_pretrained(given.name, given.path).eval()
        fitted.set_classes(["red", "green", "blue"])
    save_detector(source := tmp_path / "w.safetensors", given.name, fitted)
    for kind in kinds_of(given.info):
        export_detector(source, target := tmp_path / f"m{kind}", 64)
        assert (target / "model.safetensors" if kind == FOLDER else target).stat().st_size > 1000
        if kind != ".onnx":
            again = load_pretrained(given.name, target).eval()
            assert again.classes == fitted.classes and torch.equal(again(IMAGES).logits, fitted(IMAGES).logits)
    outputs = fitted(IMAGES)
    with pytest.raises(UserError, match="differ from ours"):
        check_export(fitted, IMAGES, fitted.scores(outputs.logits), fitted.boxes(outputs) + 0.5, tmp_path)


def test_the_pretrained_classes_are_known_without_loading(given):
    expected = {"detr": [f"LABEL_{row}" for row in range(5)], "vitdet": [], "faster-rcnn": []}
    expected["deformable-detr"] = expected["detr"]
    classes = adapter(given.name).pretrained_classes(given.name, given.path)
    assert classes == expected.get(given.name, list("01234")) == load_pretrained(given.name, given.path).classes


def test_weights_of_another_architecture_are_refused(given):
    other = {"yolo11n": "yolov8n", "detr": "deformable-detr"}.get(given.name, "detr" if given.info.hub else "yolo11n")
    with pytest.raises(UserError, match=f"{given.path.name}.* {other} "):
        load_pretrained(other, given.path)


@on_each_device
def test_two_tasks_run_with_duet_and_the_methods_made_for_other_detectors(given, scenes, tmp_path, device):
    """The stages run in this process, where the architectures are tiny."""
    methods = ["duet", "duet-plus", "cl-detr", "ldb"]
    document = experiment(
        scenes, methods=methods, epochs=1, image_size=64, batch_size=16, learning_rate=1e-4, device=device
    )
    document["tasks"][1]["domain"] = "day"
    document["detector"] = {"name": given.name, "weights": str(given.path)}
    workspace, plan, run = adopt(document, tmp_path)
    workspace.record("small").set_status("done")
    for stage in plan.stages:
        assert run(stage) == {"outcome": "done"}, workspace.stage(stage).failure()
    assert all(np.isfinite(cell["map50"]) for row in api.results("small", tmp_path) for cell in row["cells"])
    first, second = plan.runs[0].steps
    stages = (first.model, second.train, second.model)
    old, new, merged = (load_detector(workspace.stage(stage).weights) for stage in stages)
    name = [name for name, tensor in merged.shared_parameters().items() if tensor.requires_grad][-1]
    old, new, middle = (model.weights()[name] for model in (old, new, merged))
    assert merged.classes == ["car", "person", "bus", "bicycle"]
    assert 0.39 < (middle - old).norm() / (new - old).norm() < 0.61


def test_transformers_fetches_no_kernels_for_a_model(tmp_path, monkeypatch):
    folder = tiny.saved(tiny.stock_model("detr"), tmp_path)
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *_, **__: pytest.fail("it would download code"))
    assert load_pretrained("detr", folder).classes

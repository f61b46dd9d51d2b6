"""One suite over every method, on three real tasks."""

import json

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from duet_engine import api
from duet_engine.data.boxes import Boxes
from duet_engine.data.image_cache import ImageCache
from duet_engine.detectors.storage import load_detector, load_pretrained, load_tensors
from duet_engine.inference.detect import as_tested
from duet_engine.methods.registry import describe_built_in
from duet_engine.methods.shared.arithmetic import duet_layer
from duet_engine.methods.task import DTYPES
from duet_engine.operations.merge_plan import plan_trial
from duet_engine.operations.try_merge import run_trial
from duet_engine.places import resource
from duet_engine.report.costs import carried_bytes
from duet_engine.spec.catalogue import built_in
from tests.helpers import TASKS, experiment
from tests.training.stages import adopt

METHODS = built_in().methods
CLASSES = [name for task in TASKS for name in task["classes"]]


def weights(run, label, task, part="model"):
    workspace, plan, _ = run
    return load_detector(workspace.stage(getattr(plan.pick(label)[0].steps[task - 1], part)).weights).weights()


def coco_map50(found, images, classes):
    """By pycocotools."""

    def annotations(boxes):
        rows = zip(boxes.image.tolist(), boxes.label.tolist(), boxes.xyxy.tolist(), boxes.score.tolist(), strict=True)
        for number, (image, label, (left, top, right, bottom), score) in enumerate(rows, 1):
            box = [left, top, right - left, bottom - top]
            identity = {"id": number, "image_id": image, "category_id": label}
            yield identity | {"bbox": box, "area": 1, "iscrowd": 0, "score": score}

    def as_coco(boxes):
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in range(len(images))],
            "categories": [{"id": label} for label in range(len(classes))],
            "annotations": list(annotations(boxes.only(classes))),
        }
        coco.createIndex()
        return coco

    evaluation = COCOeval(as_coco(images.boxes), as_coco(found), "bbox")
    evaluation.params.iouThrs = np.array([0.5])
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][0, :, :, 0, -1]
    return 100 * precision[precision >= 0].mean()


def test_the_stored_catalogue_is_current():
    for kind, items in describe_built_in().items():
        assert json.loads(resource(f"catalogue/{kind}.json").read_text()) == items, "run `duet internal catalogue`"


@pytest.mark.parametrize("name", METHODS)
def test_it_scores_every_cell_with_a_row_per_class(run, name):
    workspace, plan, rows = run
    cells = [cell for cell in rows[name]["cells"] if cell["task"] == 3]
    assert [cell["role"] for cell in cells] == ["new", "old", "old", "unseen", "unseen"]
    assert load_detector(api.checkpoint("small", name, workspace=workspace.path)).classes == CLASSES
    predictions = Boxes.load(workspace.stage(plan.pick(name)[0].steps[2].predictions["day"]).predictions)[0]
    assert sorted(predictions.classes) == sorted(CLASSES)
    assert (len(predictions) > 0) == METHODS[name].trains  # the base detector knows none of these classes
    expected = coco_map50(predictions, workspace.record("small").images(plan.tests["day"]), TASKS[2]["classes"])
    assert cells[0]["map50"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", METHODS)
def test_tables_mark_what_is_not_one_exemplar_free_trained_model(run, name):
    info = METHODS[name]
    caveat = run.rows[name]["caveat"] or ""
    keeps_images = info.rehearses or info.keeps_memory
    assert ("not exemplar-free" in caveat) == keeps_images
    assert ("not one model" in caveat) == info.experts
    assert bool(caveat) == (keeps_images or info.experts or not info.trains)


@pytest.mark.parametrize("name", METHODS)
def test_it_reads_no_earlier_tasks_data_unless_it_is_marked(run, opened, name):
    """That holds for a memory too, which has its own copy of its images."""
    first, second, _ = run.plan.pick(name)[0].steps
    stages = filter(None, [second.train, second.finish, *second.predictions.values()])
    files = [file for stage in stages for file in opened[stage]]
    assert files or not METHODS[name].trains
    assert any("day/JPEGImages/train" in file for file in files) == METHODS[name].rehearses
    assert run.plan.stages[first.train].data not in files


def test_duet_and_duet_plus_forget_less_than_fine_tuning(copied, scenes):
    document = experiment(scenes, methods=["finetune", "duet", "duet-plus"], epochs=12)
    finetune, duet, duet_plus = (row["avg_ri"] for row in api.run(document, copied.path))
    assert duet > finetune + 10
    assert duet_plus > finetune + 10


def test_methods_share_what_they_can_and_differ_otherwise(run):
    first = {name: run.plan.pick(name)[0].steps[0].train for name in METHODS}
    second = {name: run.plan.pick(name)[0].steps[1].train for name in METHODS}
    for name, info in METHODS.items():
        assert (first[name] == first["finetune"]) == (info.trains and not info.trains_first_task), name
        assert (second[name] == second["duet"]) == (info.trainer.name == "distilled"), name
    first_layers = {weights(run, name, 3)["model.0.conv.weight"].numpy().tobytes() for name in METHODS}
    assert len(first_layers) == len(METHODS) - 1  # ldb and frozen both keep task 1's


def test_duet_merges_layers_and_statistics_and_concatenates_rows(run):
    origin = load_pretrained("yolo11-demo", resource("demo/base.safetensors")).weights()
    old, new, merged = weights(run, "duet", 2), weights(run, "duet", 3, "train"), weights(run, "duet", 3)
    for name in ("model.0.conv.weight", "model.4.cv1.bn.running_var", "model.23.cv2.0.2.bias"):
        assert torch.equal(merged[name], duet_layer(origin[name], old[name], new[name], 0.5, 0.1)[0])
    rows = "model.23.cv3.1.2.weight"
    assert torch.equal(merged[rows], torch.cat([old[rows], new[rows][4:]])) and not torch.equal(
        old[rows], new[rows][:4]
    )


def test_each_component_switches_off_alone(run):
    old, new = weights(run, "duet", 1), weights(run, "duet", 2, "train")
    trunk, tower, rows = "model.0.conv.weight", "model.23.cv2.0.2.bias", "model.23.cv3.1.2.weight"
    head_only, merge_only = weights(run, "head-only", 2), weights(run, "merge-only", 2)
    assert torch.equal(head_only[trunk], new[trunk]) and torch.equal(head_only[rows][:2], old[rows])
    assert torch.equal(merge_only[trunk], weights(run, "duet", 2)[trunk])
    assert torch.equal(merge_only[rows], new[rows]) and torch.equal(merge_only[tower], old[tower])


def test_baselines_use_all_task_vectors_and_average_statistics(run):
    origin = load_pretrained("yolo11-demo", resource("demo/base.safetensors")).weights()
    trained, merged = (
        [weights(run, "task-arithmetic", task, "train") for task in (1, 2, 3)],
        weights(run, "task-arithmetic", 3),
    )
    name, variance = "model.0.conv.weight", "model.0.bn.running_var"
    assert torch.allclose(
        merged[name], origin[name] + 0.3 * sum(item[name] - origin[name] for item in trained), atol=1e-6
    )
    assert torch.allclose(merged[variance], sum(item[variance] for item in trained) / 3)


def test_a_method_that_is_not_one_model_is_not_exported(run, tmp_path):
    with pytest.raises(api.UserError, match="not one model"):
        api.export("small", "emr", tmp_path / "m.pt", workspace=run[0].path)


def test_frozen_forgets_nothing(run):
    first, last = weights(run, "frozen", 1), weights(run, "frozen", 3)
    assert all(torch.equal(first[name], last[name]) for name in first if not name.startswith("model.23."))
    assert all(cell["map50"] == cell["baseline"] for cell in run[2]["frozen"]["cells"] if cell["role"] == "old")


def test_ldb_trains_only_biases_and_predictors_and_picks_the_model_of_the_nearest_domain(run):
    workspace, plan, _ = run
    first, second = weights(run, "ldb", 1), weights(run, "ldb", 2)
    changed = {name for name in first if not torch.equal(first[name], second[name])}
    assert "model.0.bn.bias" in changed
    assert {name for name in changed if not name.endswith("bias")} == {
        f"model.23.cv{tower}.{level}.2.weight" for tower in (2, 3) for level in range(3)
    }
    run, sent_back, answered = plan.pick("ldb")[0], 0, 0
    means = torch.stack([load_tensors(workspace.stage(step.finish).state)[0]["mean"] for step in run.steps[:2]])
    model = load_detector(workspace.stage(run.steps[0].model).weights)
    model = model.frozen(DTYPES[plan.stages[run.steps[0].model].recipe.compute.precision])
    for domain, stage in run.steps[1].predictions.items():
        found = Boxes.load(workspace.stage(stage).predictions)[0].only(["bus", "bicycle"])
        for rows, batch in as_tested(
            ImageCache(workspace.record("small").images(plan.tests[domain]), 96), model.device
        ):
            to_first, to_second = torch.cdist(model(batch).scene.float().mean((2, 3)), means).T
            assert not np.isin(rows[(to_first < 0.99 * to_second).numpy()], found.image).any()
            sent_back, answered = sent_back + (to_first < 0.99 * to_second).sum(), answered + len(found)
    assert sent_back > 0 and answered > 0


def test_duet_plus_merges_damped_weights_and_keeps_only_statistics(run):
    workspace, plan, _ = run
    steps = plan.pick("duet-plus")[0].steps
    old, new, merged = weights(run, "duet-plus", 2), weights(run, "duet-plus", 3, "train"), weights(run, "duet-plus", 3)
    name, rows = "model.4.cv1.conv.weight", "model.23.cv3.0.2.weight"
    counts = [len(workspace.record("small").images(plan.stages[step.train].data)) for step in steps]
    share = sum(counts[:2]) / sum(counts)
    assert share > 0.5
    assert torch.equal(merged[name], new[name].lerp(old[name], share)) and not torch.equal(old[name], new[name])
    assert all(torch.equal(old[key], merged[key]) for key in old if ".bn." in key)
    assert not torch.equal(merged[rows][:4], old[rows]) and not torch.equal(merged[rows][4:], new[rows][4:])
    states = [load_tensors(workspace.stage(step.finish).state)[0] for step in steps]
    assert {key.partition("/")[0] for key in states[2]} == {
        "input",
        "output",
        "counts",
        "means",
        "covariances",
        "images",
        "known",
    }
    assert len(states[0]["means/model.23.cv3.0.2"]) < len(states[2]["means/model.23.cv3.0.2"]) <= 5 + 9 + 13
    used = torch.linalg.eigh(states[1][f"input/{name}"][0]).eigenvectors
    moved = ((new[name] - old[name]).flatten(1) @ used).norm(dim=0)
    assert moved[-1] < 0.1 * moved[0]


def test_duet_plus_protects_the_pretrained_weights_at_the_first_task(run):
    origin = load_pretrained("yolo11-demo", resource("demo/base.safetensors")).weights()
    trained = weights(run, "duet-plus", 1, "train")
    merged = weights(run, "duet-plus", 1)
    name = "model.4.cv1.conv.weight"
    assert torch.equal(merged[name], trained[name].lerp(origin[name], 0.4))
    assert not torch.equal(origin[name], trained[name])
    assert all(torch.equal(origin[key], merged[key]) for key in origin if ".bn." in key)


def test_a_rule_can_be_tried_on_another_methods_training(run):
    outcome = run_trial(run[0], plan_trial(run[0], "small", "duet-plus", 0, 2, "duet", {}))
    assert outcome.geometry.rows[1][1].value > 0


def test_what_duet_carries_does_not_grow_with_the_tasks(scenes, tmp_path):
    document = experiment(scenes, methods=["duet", "average"], epochs=1, image_size=64, batch_size=32)
    document["tasks"] = [{"domain": "day", "classes": [name]} for name in ("car", "bus", "dog", "car", "bus")]
    workspace, plan, run_stage = adopt(document, tmp_path)
    for stage in plan.stages.values():
        if stage.kind != "predict":
            run_stage(stage.id)
    duet, average = ([carried_bytes(workspace, run, task) for task in (3, 4, 5)] for run in plan.runs)
    assert max(duet) < 1.002 * min(duet)  # only the class rows grow
    assert average[-1] > 1.4 * average[0]
    assert load_detector(workspace.stage(plan.runs[0].steps[-1].model).weights).classes == ["car", "bus", "dog"]

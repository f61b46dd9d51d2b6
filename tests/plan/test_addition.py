"""Adding classes, up to the plan, and its report. No model runs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from duet_engine.data.boxes import CHECKED, DIFFICULT, PLAIN, Boxes
from duet_engine.data.imageset import ImageSet
from duet_engine.errors import UserError
from duet_engine.operations import add_classes, checklist
from duet_engine.operations.checklist import Choices
from duet_engine.plan import planner
from duet_engine.plan.checkpoint_summary import CheckpointSummary
from duet_engine.plan.recipes import Registered
from duet_engine.plan.statistics import statistics_file, write_statistics
from duet_engine.plan.training_sets import background_of
from duet_engine.report.before_after import old_class_changes
from duet_engine.spec.catalogue import built_in
from tests.helpers import picture, voc_object, voc_xml, write
from tests.store.pretend import FP32

KNOWN = ["person", "couch", "car"]
OBJECTS = {
    "train": [["drone", "Person"], ["drone", "kite"], ["sofa"], ["DontCare"], []],
    "test": [["drone", "kite", "sofa", "Person", "ghost"]],
}


def dataset(folder, objects):
    for split, images in objects.items():
        for number, names in enumerate(images):
            picture(folder / f"JPEGImages/{split}{number}.jpg")
            write(folder / f"Annotations/{split}{number}.xml", voc_xml(*map(voc_object, names)))
        write(folder / f"ImageSets/Main/{split}.txt", "\n".join(f"{split}{number}" for number in range(len(images))))
    return folder


@pytest.fixture
def classes(tmp_path, monkeypatch):
    """The checklist for a model file that is never opened."""
    monkeypatch.setattr(checklist, "read_summary", lambda _: CheckpointSummary(KNOWN, True))
    monkeypatch.setattr(planner, "class_names", lambda *_: KNOWN)
    monkeypatch.setattr(add_classes, "ask", lambda *_: {"name": "yolo11n", "image_size": 64})
    return checklist.read_checklist(write(tmp_path / "mine.pt", "weights"), dataset(tmp_path / "new", OBJECTS))


def planned(classes, **choices):
    return planner.plan_experiment(add_classes.addition(classes, {}, **choices), hardware=FP32)


def stages(plan, kind):
    return [stage for stage in plan.stages.values() if stage.kind == kind]


def test_only_real_classes_that_the_model_lacks_are_chosen_at_first(classes):
    assert {item.name: (item.status, classes.action(item)) for item in classes.items} == {
        "drone": ("new", "add"),
        "kite": ("new", "add"),
        "Person": ("known", "leave as it is"),
        "sofa": ("known as couch", "leave as it is"),
        "DontCare": ("probably no real class", "leave out"),
        "ghost": ("no training boxes", "leave out"),
    }


@pytest.mark.parametrize(
    ("choices", "taught"),
    [
        (Choices(only=["kite", "DRONE"]), {"kite": 1, "drone": 2}),
        (Choices(only=["sofa", "dontcare"]), {"sofa": 1, "DontCare": 1}),
        (Choices(skip=["drone", "kite"], adapt=["sofa"]), {"couch": 1}),
        (Choices(skip=["drone", "kite", "sofa"], adapt_known=True), {"person": 1}),
        (Choices(only=["kite"], rename={"person": "pilot"}), {"kite": 1, "pilot": 1}),
        (Choices(rename={"kite": "drone"}), {"drone": 3}),
    ],
)
def test_choices_decide_which_boxes_teach_which_class(classes, choices, taught):
    plan, data = planned(classes.with_choices(choices))
    [training] = stages(plan, "train")
    assert list(data[training.data].boxes.counts().items()) == list(taught.items())


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        (Choices(skip=["dron"]), "drone"),
        (Choices(only=["ghost"]), "no training boxes"),
        (Choices(adapt=["kite"]), "no class 'kite' to adapt"),
        (Choices(only=["kite"], skip=["kite"]), "both chosen and skipped"),
        (Choices(skip=["kite", "drone"]), "no class is chosen"),
        (Choices(rename={"kite": " "}), "is empty"),
        (Choices(rename={"kite": "sofa"}), "which the dataset has too"),
    ],
)
def test_impossible_choices_are_refused(classes, choices, message):
    with pytest.raises(UserError, match=message):
        planned(classes.with_choices(choices))


@pytest.mark.parametrize(("background", "images"), [(True, 5), (False, 2)])
def test_background_images_are_trained_on(classes, background, images):
    plan, data = planned(classes, background_images=background)
    [training] = stages(plan, "train")
    assert (len(data[training.data]), len(data[training.data].boxes)) == (images, 3)


def test_an_image_is_background_only_if_it_surely_lacks_the_classes():
    def background(image, label, kind):
        boxes = Boxes.of(["cat", "dog"], image, label, np.zeros((len(image), 4)), kind=kind)
        return background_of(ImageSet(list("abcd"), np.ones((4, 2)), np.ones(4), np.ones(4), boxes), ["cat"]).paths

    assert background([0, 1, 2], [0, 0, 1], [PLAIN, DIFFICULT, PLAIN]) == ["c", "d"]
    assert background([0, 0, 1], [0, 0, 0], [PLAIN, CHECKED, CHECKED]) == ["b"]


def test_another_share_or_check_is_the_same_experiment_and_the_same_training(classes):
    usual = planned(classes).plan
    other = planned(classes, old_share=0.33, check=classes.dataset).plan
    assert other.name == usual.name and stages(other, "train") == stages(usual, "train")
    assert other.pick("duet-plus")[0].options["old_share"] == 0.33
    assert len(stages(other, "finish")) == len(add_classes.OFFERED_SHARES) + 1


def test_old_classes_are_checked_under_the_models_names_and_never_on_training_images(classes, tmp_path):
    old = dataset(tmp_path / "old", {"test": [["sofa", "tree"], ["CAR"], ["CAR"]]})
    write(old / "JPEGImages/test2.jpg", (classes.dataset / "JPEGImages/train0.jpg").read_bytes())
    plan, data = planned(classes, check=old)
    assert data[plan.check.images].boxes.counts() == {"couch": 1, "car": 1}
    with pytest.raises(UserError, match="no image is labelled with a class that the model knows"):
        planned(classes, check=dataset(tmp_path / "trees", {"test": [["tree"]]}))


def keep_statistics(model, value, version=None):
    state = model.with_name("state.safetensors")
    safetensors.numpy.save_file({"gram": np.full(2, value, np.float32)}, state)
    write_statistics(
        state, model, Registered(name="duet-plus", version=version or built_in().method("duet-plus").version)
    )


def test_statistics_name_the_stages_and_reach_the_method(classes):
    import torch

    from duet_engine.methods.task import Task

    trainings = stages(planned(classes).plan, "train")
    for value in (1, 2):
        keep_statistics(classes.model, value)
        plan = planned(classes).plan
        trainings += stages(plan, "train")
    assert len({stage.id for stage in trainings}) == 3

    recipe = stages(plan, "finish")[0].recipe
    task = Task(torch.device("cpu"), None, recipe, None, None, Path(plan.files[recipe.statistics]))
    assert task.kept(0)["gram"].tolist() == [2, 2]
    assert replace(task, _statistics=None).kept(0) == {}


def test_the_statistics_of_release_0_4_are_still_used(classes):
    keep_statistics(classes.model, 1, version="2")
    assert all(stage.recipe.statistics for stage in stages(planned(classes).plan, "train"))


@pytest.mark.parametrize(("weights", "version", "cause"), [("new", None, "other weights"), ("weights", "0", "version")])
def test_stale_statistics_are_never_used(classes, weights, version, cause):
    keep_statistics(classes.model, 1, version)
    write(classes.model, weights)
    plan = planned(classes).plan
    assert not any(stage.recipe.statistics for stage in stages(plan, "train") + stages(plan, "finish"))
    assert any(cause in note and "not used" in note for note in plan.notes)


@pytest.mark.parametrize("content", [b"", b"not tensors", safetensors.numpy.save({"gram": np.ones(1)})])
def test_damaged_statistics_are_refused(classes, content):
    write(statistics_file(classes.model), content)
    with pytest.raises(UserError, match="damaged, or not statistics"):
        planned(classes)


def test_agreement_takes_the_originals_confident_detections_as_labels():
    corners = [[0, 0, 10, 10]] * 3
    before = Boxes.of(["cat"], [0, 1, 2], [0, 0, 0], corners, [0.9, 0.5, 0.1])
    after = Boxes.of(["cat", "drone"], [0, 1], [0, 1], corners[:2], [0.8, 0.7])
    [cat] = old_class_changes(None, before, after, "voc")
    assert (cat.objects, cat.before, cat.after) == (2, 100, 50)

    labels = Boxes.of(["cat"], [1], [0], corners[:1])
    [cat] = old_class_changes(labels, before, after, "voc")
    assert (cat.objects, cat.before, cat.after) == (1, 50, 0)
    assert old_class_changes(None, before[2:], after) == []

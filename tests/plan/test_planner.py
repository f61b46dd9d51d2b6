import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import yaml

from duet_engine.data.boxes import DIFFICULT, PLAIN
from duet_engine.errors import UserError
from duet_engine.launch.local import in_order_of_need
from duet_engine.plan.changes import retraining
from duet_engine.plan.hardware import Hardware
from duet_engine.plan.planner import plan_experiment
from duet_engine.plan.slots import choose_slots
from duet_engine.plan.weights import WeightsSource, download
from duet_engine.spec.catalogue import built_in
from duet_engine.spec.experiment_file import parse_experiment
from tests.helpers import voc_folder, voc_object, voc_xml, write

CPU = Hardware({"cpu": "bf16"}, [])


@pytest.fixture
def document(tmp_path):
    return {
        "name": "x",
        "domains": {name: {"path": voc_folder(tmp_path / name, {"train": 3, "test": 2})} for name in "ab"},
        "tasks": [{"domain": "a", "classes": ["cat"]}, {"domain": "b", "classes": ["dog"]}],
        "detector": "yolo11-demo",
    }


def plan(document, hardware=CPU):
    return plan_experiment(parse_experiment(document), hardware=hardware).plan


def new_training(before, after):
    return sorted(
        stage.title.split(" · seed")[0]
        for key, stage in after.stages.items()
        if key not in before.stages and stage.kind == "train"
    )


def test_editing_a_label_invalidates_exactly_the_stages_that_used_it(document, tmp_path):
    def edit(file, cat=(10, 5, 60, 45), dog=(10, 5, 60, 45)):
        before = plan(document)
        write(tmp_path / file, voc_xml(voc_object("cat", cat), voc_object("dog", dog)))
        return before, plan(document)

    assert new_training(*edit("b/Annotations/train0.xml", dog=(11, 5, 60, 45))) == [
        "Train task 2 · duet",
        "Train task 2 · finetune",
    ]
    assert new_training(*edit("a/Annotations/train0.xml", dog=(11, 5, 60, 45))) == ["Train reference a [dog]"]
    assert new_training(*edit("a/Annotations/train1.xml", cat=(11, 5, 60, 45))) == [
        "Train task 1",
        "Train task 2 · duet",
        "Train task 2 · finetune",
    ]
    before, after = edit("a/Annotations/test0.xml", cat=(11, 5, 60, 45))
    assert before.stages.keys() == after.stages.keys() and before.tests["a"] != after.tests["a"]


def test_stages_are_named_by_content_settings_and_precision(document, tmp_path):
    first = plan(document)
    moved = document | {
        "name": "y",
        "domains": {name: {"path": shutil.copytree(tmp_path / name, tmp_path / "new" / name)} for name in "ab"},
    }
    assert (
        plan(moved).stages.keys() == first.stages.keys() == plan(document | {"training": {"epochs": 100}}).stages.keys()
    )
    for other in (
        plan(document | {"seeds": [1]}),
        plan(document | {"training": {"epochs": 2}}),
        plan(document, Hardware({"cpu": "fp32"}, [])),
    ):
        assert not other.stages.keys() & first.stages.keys()
    assert (
        new_training(
            first,
            plan(
                document
                | {"methods": [{"name": "duet", "gamma": 0.3}, {"name": "ties", "dc_weight": 0, "distill_weight": 0}]}
            ),
        )
        == []
    )


def test_a_list_is_a_sweep(document):
    swept = plan(
        document | {"methods": [{"name": "duet", "gamma": [0, 0.2]}], "training": {"epochs": [1, 2]}, "seeds": [0, 1]}
    )
    assert swept.labels == [f"duet gamma={gamma} epochs={epochs}" for epochs in (1, 2) for gamma in (0.0, 0.2)]
    assert len({tuple(run.references) for run in swept.runs}) == 4


def test_a_test_image_is_never_trained_on(document, tmp_path):
    shutil.copy(tmp_path / "b/JPEGImages/test0.jpg", tmp_path / "a/JPEGImages/train1.jpg")
    planned = plan_experiment(parse_experiment(document), hardware=CPU)
    assert "train1.jpg" in planned.plan.notes[0]
    assert not any(
        path.endswith("a/JPEGImages/train1.jpg") for images in planned.data.values() for path in images.paths
    )


def test_joint_does_not_teach_unlabelled_objects_as_background(document, tmp_path):
    write(tmp_path / "a/Annotations/train0.xml", voc_xml(voc_object("cat")))
    planned = plan_experiment(parse_experiment(document | {"methods": ["joint"]}), hardware=CPU)
    boxes = planned.data[planned.plan.stages[planned.plan.runs[0].steps[1].train].data].boxes
    hidden = boxes[boxes.kind == DIFFICULT]
    assert [(image, boxes.classes[label]) for image, label in zip(hidden.image, hidden.label, strict=True)] == [
        (0, "dog"),
        (1, "dog"),
        (2, "dog"),
        (3, "cat"),
        (4, "cat"),
        (5, "cat"),
    ]


def test_near_misses_between_domains_are_suggested(document, tmp_path):
    voc_folder(tmp_path / "a", {"train": 3, "test": 2}, ["motorbike"])
    voc_folder(tmp_path / "b", {"train": 3, "test": 2}, ["motor", "dog"])
    document["tasks"][0]["classes"] = ["Motorbike"]
    assert any("rename: {motor: Motorbike}" in note for note in plan(document).notes)


def test_mistakes_in_the_data_are_found_before_training(document, tmp_path):
    def message(**changes):
        with pytest.raises(UserError) as caught:
            plan(document | changes)
        return str(caught.value)

    assert (
        message(tasks=[{"domain": "a", "classes": ["cats"]}])
        == "task 1, domain a: unknown class 'cats'. Did you mean 'cat'?"
    )
    assert (
        message(domains={"a": {"path": tmp_path / "gone"}, "b": {"path": tmp_path}})
        == f"domain a: {tmp_path / 'gone'}: no such folder or file"
    )
    assert "two methods are labelled 'duet'" in message(methods=["duet", "duet"])
    assert "no cuda device" in message(training={"device": "cuda"})
    assert "no such weights file" in message(detector={"weights": tmp_path / "x.pt"})
    write(tmp_path / "a/Annotations/train0.xml", voc_xml(voc_object("cow")))
    assert "class 'cow' has no test boxes" in message(tasks=[{"domain": "a", "classes": ["cow"]}])


def test_weights_download_or_the_message_says_where_to_put_them(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write(tmp_path / "served/w.pt", "weights")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as server:
        url, thread = f"http://127.0.0.1:{server.server_port}/w.pt", threading.Thread(target=server.handle_request)
        thread.start()
        download(WeightsSource(tmp_path / "w.pt", url), print)
        thread.join()
    assert (tmp_path / "w.pt").read_text() == "weights"
    with pytest.raises(UserError, match=f"Get it from {url} and put it at {tmp_path / 'x.pt'}"):
        download(WeightsSource(tmp_path / "x.pt", url), print)
    assert not (tmp_path / "x.pt").exists()


def test_gpus_are_shared_between_stages(document, monkeypatch):
    def devices(processes, gpus=4, gigabytes=24, **training):
        machine = Hardware({"cuda": "bf16"}, ["x"] * gpus, gigabytes * 10**9)
        planned = plan(document | {"seeds": [0, 1, 2], "training": {"processes": processes, **training}}, machine)
        return choose_slots(planned, list(planned.stages.values()), machine).devices

    monkeypatch.setattr("duet_engine.plan.slots.cores", lambda: 16)
    monkeypatch.setattr("duet_engine.plan.slots._GPU_WORKER_BYTES", 1)
    assert [len(devices(1, 1, size, image_size=256, batch_size=16)) for size in (0, 16, 80)] == [1, 2, 4]
    assert devices(1) == [["cuda:0"], ["cuda:1"], ["cuda:2"], ["cuda:3"]]
    assert devices(2) == [["cuda:0", "cuda:1"], ["cuda:2", "cuda:3"]]


@pytest.mark.parametrize(
    ("detector", "method", "words"),
    [
        ("yolo26n", "yolo-lwf", "yolo-lwf cannot work on yolo26n, which has no box bins: it distils"),
        ("vitdet", "zero-shot", "zero-shot cannot work on vitdet, which has no pretrained classes"),
        ({"name": "vitdet", "copy_rows": True}, "duet", "copy_rows cannot work on vitdet"),
        ({"name": "yolo11n", "keep_classes": True}, "joint", "keep_classes cannot work with joint"),
        ({"name": "yolo11n", "weights": "owner/model"}, "duet", "owner/model: no such weights file"),
        ({"name": "detr", "weights": __file__}, "duet", "not a model's folder, with config.json and model.safetensors"),
    ],
)
def test_what_cannot_work_is_refused_before_training(document, detector, method, words):
    with pytest.raises(UserError, match=words):
        plan(document | {"detector": detector, "methods": [method]})


def test_a_missing_extra_is_named(document, monkeypatch):
    monkeypatch.setattr("duet_engine.health.find_spec", lambda name: name != "timm")
    with pytest.raises(UserError, match=r"^detr needs the transformers extra.*pip install"):
        plan(document | {"detector": "detr"})


def test_weights_are_a_hub_name_unless_that_folder_exists_and_bring_their_defaults(document, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    document |= {"detector": {"name": "detr", "weights": "owner/model"}, "training": {"batch_size": 2}}
    named = plan(document)
    assert named.notes[-1].endswith("downloaded from owner/model")
    assert [named.runs[0].settings[key] for key in ("learning_rate", "batch_size")] == [0.0002, 2]
    write(tmp_path / "owner/model/config.json", {})
    write(tmp_path / "owner/model/model.safetensors", "a")
    local = plan(document)
    assert list(local.files.values()) == [str(tmp_path / "owner/model")]
    write(tmp_path / "owner/model/model.safetensors", "b")
    assert not set(local.stages) & set(plan(document).stages)


def test_duet_plus_trains_once_for_all_its_merges(document):
    methods = ["duet-plus", {"name": "duet-plus", "label": "other", "old_share": 0.5, "refit": False}]
    first, second = (run.steps[1] for run in plan(document | {"methods": methods}).runs)
    assert first.train == second.train and first.finish != second.finish


def test_rows_that_an_earlier_probe_fitted_are_fitted_again(document, monkeypatch):
    fitting = document | {"training": {"fit_rows": True}}
    plain, fitted = plan(document), plan(fitting)
    monkeypatch.setattr("duet_engine.plan.graph._PROBE_VERSION", 1)
    assert plan(document).stages.keys() == plain.stages.keys()
    [sentence] = retraining(plan(fitting), fitted, finished=lambda stage: stage not in fitted.stages)
    assert "because the code of fit_rows changed" in sentence


def test_a_setting_retrains_only_the_stages_that_read_it(document):
    first = plan(document)
    later = plan(document | {"training": {"later_weight_decay": 0.1}})
    assert new_training(first, later) == ["Train task 2 · duet", "Train task 2 · finetune"]
    assert not plan(document, Hardware({"cuda": "bf16"}, ["x"])).stages.keys() & first.stages.keys()


def test_a_recipe_names_no_source_file(document):
    planned = plan(document | {"methods": list(built_in().methods)})
    recipes = [stage.recipe.model_dump_json() for stage in planned.stages.values()]
    assert not [recipe for recipe in recipes if "duet_engine" in recipe]


def test_a_task_and_a_method_have_settings_of_their_own(document):
    document["tasks"][1]["training"] = {"epochs": 7, "learning_rate": 0.5}
    slow = {"name": "finetune", "label": "slow", "training": {"learning_rate": [0.1, 0.2]}}
    planned = plan(document | {"methods": ["finetune", slow], "training": {"epochs": 3}})

    def trained(stage):
        settings = planned.stages[stage].recipe.settings
        return settings.epochs, settings.learning_rate

    assert {run.label: [trained(step.train) for step in run.steps] for run in planned.runs} == {
        "finetune": [(3, None), (7, 0.5)],
        "slow learning_rate=0.1": [(3, 0.1), (7, 0.1)],
        "slow learning_rate=0.2": [(3, 0.2), (7, 0.2)],
    }
    (references,) = {tuple(run.references) for run in planned.runs}
    assert [trained(planned.stages[stage].needs[0]) for stage in references] == [(3, None), (7, 0.5)]


def test_a_task_takes_several_domains_and_all_their_classes(document, tmp_path):
    document["domains"]["c"] = {"path": voc_folder(tmp_path / "c", {"train": 4, "test": 2}, ["cat", "cow"])}
    document["tasks"] = [{"domain": ["a", "c"], "classes": "all"}, {"domain": "b", "classes": ["dog"]}]
    planned = plan_experiment(parse_experiment(document), hardware=CPU)
    assert [(cell.task, cell.role, str(cell.subset)) for cell in planned.plan.cells] == [
        (1, "new", "a [cat, dog]"),
        (1, "new", "c [cat, cow]"),
        (2, "new", "b [dog]"),
        (2, "old", "a [cat, dog]"),
        (2, "old", "c [cat, cow]"),
        (2, "unseen", "b [cat]"),
    ]
    boxes = planned.data[planned.plan.stages[planned.plan.runs[0].steps[0].train].data].boxes
    assert boxes[boxes.kind == PLAIN].counts() == {"cat": 7, "dog": 3, "cow": 4}
    assert parse_experiment(yaml.safe_load(planned.plan.file)) == parse_experiment(document)


def test_disjoint_images_go_to_one_task_each(document, tmp_path):
    document["domains"]["a"]["path"] = voc_folder(tmp_path / "more", {"train": 30, "test": 2})
    document["tasks"][1]["domain"] = "a"
    planned = plan_experiment(parse_experiment(document | {"disjoint_images": True}), hardware=CPU)
    first, second = (
        set(planned.data[planned.plan.stages[step.train].data].paths) for step in planned.plan.runs[0].steps
    )
    assert first and second and not first & second and len(first | second) == 30


def test_the_untrained_detector_is_scored_where_it_knows_the_classes(document, tmp_path):
    assert plan(document).runs[0].pretrained == {}
    voc_folder(tmp_path / "b", {"train": 3, "test": 2}, ["sofa", "unicorn"])
    document["tasks"][1]["classes"] = ["sofa", "unicorn"]
    planned = plan(document | {"detector": "yolo11n"})
    assert planned.pretrained_classes == ("cat", "sofa")
    assert list(planned.runs[0].pretrained) == ["a", "b"] and planned.runs[0].pretrained == planned.runs[1].pretrained


def test_a_reference_is_trained_before_the_task_that_needs_it(document):
    planned = plan(document | {"methods": ["duet"]})
    order = [stage.title.split(" · ")[0] for stage in in_order_of_need(planned, list(planned.stages.values()))]
    assert order[-4:] == ["Train task 1", "Train reference a [dog]", "Train reference b [cat]", "Train task 2"]

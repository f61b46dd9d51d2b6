import pytest
from PySide6.QtWidgets import QLabel

from app.views.builder import start_bar
from app.views.builder.tune_dialog import TuneDialog
from app.views.runs import versions
from duet_engine import api
from duet_engine.launch import control
from duet_engine.plan.hardware import this_machine
from duet_engine.spec.experiment_file import document_of
from tests.store import pretend


@pytest.fixture
def pets(tmp_path):
    """An experiment that has run with 3 epochs, and then with 4."""
    document = pretend.pets(tmp_path)
    for epochs in (3, 4):
        pretend.run(document | {"training": {"epochs": epochs}}, tmp_path / "workspace", this_machine())
    return document


@pytest.fixture
def window(open_window, pets, tmp_path):
    return open_window(tmp_path / "workspace")


def test_versions_are_listed_compared_opened_and_deleted(window, qtbot, tmp_path, monkeypatch):
    watcher = window.session.watcher
    runs = window.go("Runs")
    runs.tabs.setCurrentWidget(runs.versions)
    window.settle()
    listed = runs.versions.list
    rows = [(item.text(0), item.text(2)) for item in map(listed.topLevelItem, range(listed.topLevelItemCount()))]
    assert rows == [("pets@2", "epochs: 3 → 4"), ("pets@1", "")]
    assert runs.list.count() == 1
    shown = {entry.value for row in runs.versions.table.model.rows for entry in row}
    assert {api.results(name, tmp_path / "workspace")[0]["avg_ri"] for name in ("pets", "pets@1")} <= shown

    listed.setCurrentItem(listed.topLevelItem(1))
    runs.versions.open.click()
    qtbot.waitUntil(lambda: window.windowTitle() == "pets@1 — DuET Lab")
    assert watcher.state.snapshot.plan.runs[0].settings["epochs"] == 3
    assert window.bar.version.currentText() == "Version 1 (earlier)"

    monkeypatch.setattr(versions, "ask", lambda *_: "Delete")
    window.go("Runs").delete.click()
    qtbot.waitUntil(lambda: [item.name for item in watcher.state.overviews] == ["pets"])
    assert watcher.state.snapshot.plan.runs[0].settings["epochs"] == 4


def test_the_builder_says_what_is_trained_again_and_asks_first(window, pets, qtbot, monkeypatch):
    questions = []
    monkeypatch.setattr(start_bar, "ask", lambda _, question, detail, answers: questions.append(detail))
    window.session.draft.reset(pets | {"detector": {"name": "yolo11-demo"}, "training": {"epochs": 5}})
    bar = window.go("Build").bar
    qtbot.waitUntil(bar.start.isEnabled, timeout=30_000)
    assert "Trained again, because epochs changed from 4 to 5" in bar.changes.text()
    bar.start.click()
    assert "kept, as 'pets@2'" in questions[0]
    assert not window.session.workspace.record("pets").status().live


def test_the_builder_warns_that_the_weights_know_the_classes(window, pets, qtbot):
    window.session.draft.reset(pets | {"name": "other", "detector": {"name": "yolo11n"}})
    bar = window.go("Build").bar
    qtbot.waitUntil(bar.start.isEnabled, timeout=30_000)
    assert bar.notes.text().startswith("The weights already know all 2 of the classes (cat, dog)")


def test_an_export_does_not_replace_an_input(window, tmp_path):
    split = tmp_path / "a/ImageSets/Main/test.txt"
    before = split.read_bytes()
    window.session.save(split, lambda _: split.write_bytes(b"a table"))
    window.settle()
    assert split.read_bytes() == before
    assert "is an input of 'pets'" in window.error.text()
    window.banner.hide()


def test_tuning_runs_from_the_builder_and_gives_back_the_best_settings(window, pets, qtbot, monkeypatch):
    def start_at_once(workspace, experiment, profile):
        pretend.run(document_of(experiment), workspace.path, this_machine())
        return workspace.record(experiment.name)

    monkeypatch.setattr(control, "start", start_at_once)
    monkeypatch.setattr(TuneDialog, "exec", lambda dialog: dialog.trials.setValue(3) or True)
    window.session.draft.reset(pets | {"detector": {"name": "yolo11-demo"}, "methods": ["finetune"]})
    bar = window.go("Build").bar
    qtbot.waitUntil(bar.tune.isEnabled, timeout=30_000)
    bar.tune.click()
    qtbot.waitUntil(lambda: window.current == "Runs" and window.views["Runs"].tuning.use.isEnabled(), timeout=30_000)
    tuning = window.views["Runs"].tuning
    rows = tuning.table.model.rows
    best = max(rows, key=lambda row: row[3].value)
    tuning.use.click()
    (method,) = window.session.draft.document["methods"]
    assert (len(rows), window.current) == (3, "Build")
    assert best[2].text == f"later_rate_scale={method['training']['later_rate_scale']}"


def test_a_view_hides_one_experiment_as_soon_as_another_is_chosen(window, qtbot):
    page = window.go("Results")
    window.settle()
    assert page.body.isVisible()
    window.session.watcher.select("pets@1")
    assert not page.body.isVisible()
    assert "Opening pets@1" in [text.text() for text in page.findChildren(QLabel) if text.isVisible()]
    qtbot.waitUntil(lambda: window.session.watcher.state.name == "pets@1")
    assert page.body.isVisible()

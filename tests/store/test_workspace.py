import json
import shutil

import pytest

from duet_engine import api
from duet_engine.errors import UserError
from duet_engine.report.overview import overview
from duet_engine.store import events
from duet_engine.store.workspace import Workspace
from tests.helpers import ROOT, experiment, stage_files, write


@pytest.mark.parametrize("damage", [None, b"not a database" * 99])
def test_a_deleted_or_corrupt_index_repairs_itself_and_needs_no_model(finished, copied, damage):
    (index,) = copied.path.glob("index-*.sqlite")
    write(index, damage) if damage else index.unlink()
    for file in copied.path.glob("stages/*/weights.safetensors"):
        file.unlink()
    assert api.results("small", copied.path) == api.results("small", finished.path)
    assert index.read_bytes().startswith(b"SQLite")


def test_deleting_keeps_stages_that_others_use(copied, scenes):
    expected = api.run(experiment(scenes, "other", methods=["finetune"], epochs=12), copied.path)
    assert copied.delete("small") > 0
    assert stage_files(copied.path, "done.json").keys() == copied.record("other").plan().stages.keys()
    assert api.results("other", copied.path) == expected


def test_a_replaced_plan_keeps_its_stages_until_a_clean_up(copied, scenes):
    everything = stage_files(copied.path)
    api.run(experiment(scenes, methods=["finetune"], epochs=12), copied.path)
    assert (
        stage_files(copied.path) == everything
        and "duet" in next(copied.path.glob("experiments/small/earlier/*")).read_text()
    )
    spare = copied.usage()[1]
    assert copied.clean() == spare > 0 and len(stage_files(copied.path)) == len(everything) - 2


def test_a_newer_format_and_someone_elses_folder_are_refused(tmp_path):
    write(tmp_path / "new/workspace.json", {"format": 2})
    with pytest.raises(UserError, match="new has format version 2"):
        Workspace(tmp_path / "new")
    write(tmp_path / "theirs/stages/notes/a.txt", "precious")
    with pytest.raises(UserError, match="is not a workspace"):
        Workspace(tmp_path / "theirs").clean()


def test_a_workspace_of_format_1_still_opens(tmp_path):
    folder = shutil.copytree(ROOT / "tests/store/workspace-v1", tmp_path / "old")
    expected = json.loads((folder / "expected.json").read_text())
    assert api.status("small", folder) == "done"
    assert [[row["rai"], row["avg_new_map"]] for row in api.results("small", folder)] == [
        pytest.approx(row) for row in expected
    ]


def test_a_log_survives_half_lines_and_repeated_epochs(tmp_path):
    path = tmp_path / "events.jsonl"
    history = events.History(path)
    for at in (0.25, 0.5):
        events.append(path, "epoch", at=at, value="first")
    with path.open("a") as file:
        file.write('{"event": "epo')
    assert history.refresh() and not history.refresh()
    events.append(path, "start")
    events.append(path, "epoch", at=0.5, value="second")
    history.refresh()
    assert [event["value"] for event in history.series["epoch"]] == ["first", "second"] and "start" in history.last


def test_a_damaged_plan_is_reported_and_mended_by_running_again(finished, copied):
    record = copied.record("small")
    write(record.plan_file, "{")
    assert "plan.json: not valid JSON" in overview(copied, record).status.message
    assert api.run(record.file, copied.path) == api.results("small", finished.path)

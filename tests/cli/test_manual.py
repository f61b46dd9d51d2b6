"""The manual's own commands and examples."""

import re
import shlex

import pytest
import typer

from duet_engine.cli import cli
from duet_engine.spec import presets
from duet_engine.spec.catalogue import built_in
from duet_engine.spec.training import TRAINING_OPTIONS
from tests.helpers import ROOT, duet, voc_folder, write


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def block(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.S)[1]


def test_the_first_experiment_runs_as_written(tmp_path, monkeypatch, capsys):
    for name in ("indoor", "outdoor"):
        voc_folder(tmp_path / name, {"train": 4, "test": 2})
    write(
        tmp_path / "pets.yaml",
        block("first-experiment", "yaml").replace("yolo11n", "yolo11-demo").replace("256", "64").replace("15", "2"),
    )
    for line in (block("first-experiment", "console") + block("sharing", "console")).splitlines():
        done = duet(*shlex.split(line)[1:], *["--workspace", "work"] * ("inspect" not in line), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert (tmp_path / "forgetting.pdf").read_bytes().startswith(b"%PDF")
    monkeypatch.chdir(tmp_path)
    exec(block("python", "python"))
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["finetune", "duet", "duet-plus"]
    written = ("pets.pt.md", "pets.onnx", "marked/detections.json", "pets.html", "work/experiments/pets-2/plan.json")
    assert all((tmp_path / name).stat().st_size for name in written)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("reference", [f"duet {name}" for name in typer.main.get_command(cli).commands if name != "internal"]),
        ("reference", [option.name for option in TRAINING_OPTIONS]),
        ("methods", [word for info in built_in().methods.values() for word in (info.name, *info.defaults)]),
        ("detectors", [name for name in built_in().detectors if name[-1] not in "smlx"]),
        ("paper", [*presets.sequences(), *presets.studies()]),
    ],
)
def test_everything_is_in_the_manual(name, words):
    assert [word for word in words if f"`{word}" not in page(name)] == []

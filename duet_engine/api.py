"""The Python API. It imports neither torch nor Qt; training happens in worker processes."""

from pathlib import Path
from typing import Any

from duet_engine.data.index import open_dataset
from duet_engine.errors import UserError
from duet_engine.launch import control
from duet_engine.launch.export import export_model
from duet_engine.launch.run import run_experiment
from duet_engine.metrics.external import score_detections
from duet_engine.metrics.protocol import Protocol
from duet_engine.plan.planner import plan_experiment
from duet_engine.report.scores import read_results
from duet_engine.spec.experiment import Experiment
from duet_engine.spec.files import load_experiment, parse_experiment
from duet_engine.store.workspace import Workspace

__all__ = ["UserError", "checkpoint", "export", "inspect", "plan", "results", "run", "score", "start", "status", "stop"]

Place = str | Path
Given = Place | dict[str, Any]


def _experiment(given: Given) -> Experiment:
    return parse_experiment(given) if isinstance(given, dict) else load_experiment(Path(given))


def plan(experiment: Given, workspace: Place | None = None) -> list[dict[str, Any]]:
    """The stages of an experiment, given as a file or as a dictionary of the same shape."""
    return Workspace(workspace).describe(plan_experiment(_experiment(experiment)).plan)


def run(
    experiment: Given, workspace: Place | None = None, jobs: int | None = None, on: str = ""
) -> list[dict[str, Any]]:
    """Run to the end and give `results`. Raises `UserError` if a stage failed; finished ones are kept."""
    parsed = _experiment(experiment)
    outcome = run_experiment(parsed, Workspace(workspace), jobs, on)
    if outcome.state != "done":
        raise UserError(outcome.message)
    return results(parsed.name, workspace)


def start(experiment: Given, workspace: Place | None = None, on: str = "") -> None:
    """Run in the background. It goes on after this program ends."""
    control.start(Workspace(workspace), _experiment(experiment), on)


def status(name: str, workspace: Place | None = None) -> str:
    """queued, running, done, failed, stopped or interrupted."""
    return Workspace(workspace).find(name).status().state


def stop(name: str, workspace: Place | None = None) -> None:
    control.stop(Workspace(workspace), name)


def results(
    name: str, workspace: Place | None = None, ap: str = "coco", test_images: str = "all"
) -> list[dict[str, Any]]:
    """The rows of `duet results --format json`."""
    return [result.to_json() for result in read_results(Workspace(workspace), name, Protocol(ap, test_images))[1]]


def checkpoint(
    name: str, method: str, seed: int | None = None, task: int | None = None, workspace: Place | None = None
) -> Path:
    """The safetensors file of a method after a task: by default the first seed and the last task."""
    opened = Workspace(workspace)
    return opened.weights(*opened.planned(name).plan().pick(method, seed, task))


def export(
    name: str, method: str, to: Place, seed: int | None = None, task: int | None = None, workspace: Place | None = None
) -> None:
    """Write a `.pt` file that plain Ultralytics loads, with a model card beside it."""
    export_model(Workspace(workspace), name, method, seed, task, Path(to))


def inspect(path: Place, images: Place | None = None) -> dict[str, Any]:
    """The JSON of `duet inspect`."""
    return open_dataset(Path(path), Path(images) if images else None).summary()


def score(
    path: Place, detections: Place, images: Place | None = None, ap: str = "coco", split: str | None = None
) -> dict[str, Any]:
    """The JSON of `duet score`."""
    dataset = open_dataset(Path(path), Path(images) if images else None)
    return score_detections(dataset, Path(detections), Protocol(ap), split)[0]

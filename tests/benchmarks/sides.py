"""The two sides of `speed.py`: DuET Lab and stock Ultralytics, each in a cold process with all cores.

Every measurement has a folder that is named after all that it was asked, and is not made twice.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import matplotlib
import numpy as np

from duet_engine import api
from duet_engine.demo.objects import TRAFFIC
from duet_engine.demo.scenes import write_dataset
from duet_engine.files import digest
from duet_engine.operations.run import plan_in
from duet_engine.plan.hardware import cores, this_machine
from duet_engine.plan.plan import Plan
from duet_engine.plan.planner import plan_experiment
from duet_engine.report.forecast import forecast
from duet_engine.spec.experiment_file import parse_experiment, to_yaml
from duet_engine.store.workspace import Workspace
from duet_engine.training.loop import automatic_rate
from tests.helpers import DUET, ROOT, events, experiment, write

NAME = "speed"  # of each experiment that is run
PEERS_SETTINGS = {"epochs", "image_size", "batch_size", "learning_rate", "warmup", "weight_decay", "mosaic"}


class Finished(NamedTuple):
    """An experiment that DuET Lab has run."""

    workspace: Workspace
    plan: Plan
    seconds: float

    def training(self, method, task=1):
        return self.plan.stages[self.plan.pick(method)[0].steps[task - 1].train]

    def summary(self, stage_id):
        return self.workspace.stage(stage_id).summary()

    def epoch_ends(self, stage_id):
        return [event["time"] for event in events(self.workspace.path, "epoch")[stage_id]]

    def new_map(self, task):
        """The mAP50 of the first method on the classes of `task`, just after it."""
        cells = api.results(NAME, self.workspace.path)[0]["cells"]
        return next(cell["map50"] for cell in cells if cell["task"] == task and cell["role"] == "new")


def write_yolo_labels(file, boxes, size):
    corners = boxes.xyxy / np.tile(size, 2)
    centres = (corners[:, :2] + corners[:, 2:]) / 2
    sides = corners[:, 2:] - corners[:, :2]
    lines = []
    for label, numbers in zip(boxes.label, np.hstack([centres, sides]), strict=True):
        lines.append(" ".join(map(str, [label, *numbers])))
    write(file, "\n".join(lines))


class Sides:
    """Runs either side on variants of one experiment, which `document` holds."""

    def __init__(self, document, folder):
        self.document = document | {"name": NAME, "methods": ["finetune"], "seeds": [0]}
        self.folder = folder
        self.machine = this_machine()
        self.gpu = self.machine.device(document["training"].get("device", "auto")) == "cuda"
        font = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"
        write(folder / "Ultralytics/Arial.ttf", font.read_bytes())  # or it would download one

    def variant(self, training=None, **changes):
        return self.document | changes | {"training": self.document["training"] | (training or {})}

    def once(self, side, asked, measure):
        """What `measure(folder)` gives, now or in an earlier run."""
        folder = self.folder / side / digest([asked, self.machine, cores()])
        stored = folder / "measured.json"
        if not stored.exists():
            shutil.rmtree(folder, ignore_errors=True)  # what an interrupted run left
            folder.mkdir(parents=True)
            write(stored, measure(folder))
        return json.loads(stored.read_text())

    def timed(self, command, **variables):
        offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(self.folder)}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
        began = time.perf_counter()
        done = subprocess.run(command, cwd=ROOT, env=inherited | offline | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return time.perf_counter() - began

    def ours(self, document, *options):
        """In a new workspace, and with no dataset index."""

        def measure(folder):
            file = write(folder / "experiment.yaml", to_yaml(document))
            command = [*DUET, "run", file, "--workspace", folder / "workspace", *options]
            seconds = self.timed(command, DUET_HOME=str(folder / "home"))
            return {"seconds": seconds, "workspace": str(folder / "workspace")}

        measured = self.once("ours", [document, options], measure)
        workspace = Workspace(measured["workspace"])
        return Finished(workspace, workspace.record(NAME).plan(), measured["seconds"])

    def forecast(self, document):
        """The seconds that the builder shows on a machine that has only trained the demo's detector on 64 images."""

        def measure(folder):
            write_dataset(folder / "day", ("day",), TRAFFIC, {"train": 64, "test": 4})
            tiny = experiment(folder, tasks=1, methods=["finetune"], epochs=4, image_size=128)
            del tiny["domains"]["night"]
            workspace = Workspace(folder / "workspace")
            with patch.dict(os.environ, DUET_HOME=str(folder / "home")):
                api.run(tiny, workspace.path)
                return {"seconds": forecast(workspace, plan_in(workspace, parse_experiment(document)).plan).seconds}

        return self.once("ours", ["forecast", document], measure)["seconds"]

    def scoring(self, checkpoint, task):
        """Our predictions from one of the peer's checkpoints, on the classes of `task`."""
        detector = self.document["detector"] | {"weights": checkpoint}
        tasks = [self.document["tasks"][task - 1]]
        return self.ours(self.variant(detector=detector, tasks=tasks, methods=["zero-shot"]), "--jobs", "1")

    def peer(self, job, mode, **request):
        request |= {"job": job, "mode": mode, "gpu": self.gpu, "cores": cores()}

        def measure(folder):
            command = [sys.executable, "-m", "tests.benchmarks.peer", json.dumps(request | {"folder": str(folder)})]
            threads = {} if mode == "defaults" else {"OMP_NUM_THREADS": str(cores())}
            seconds = self.timed(command, **threads)
            return json.loads((folder / "answer.json").read_text()) | {"seconds": seconds}

        return self.once("peer", request, measure)

    def peer_experiment(self, document, mode):
        """The answers of the peer's trainings: one for each task, and then one for each reference."""
        planned = plan_experiment(parse_experiment(document))
        plan = planned.plan
        run = plan.runs[0]
        start = plan.files[plan.detector.weights]
        answers = []
        for number, step in enumerate(run.steps, 1):
            weights = answers[-1]["checkpoint"] if answers else start
            domains = dict.fromkeys(cell.subset.domain for cell in plan.cells if cell.task == number)
            answers.append(self._peer_training(planned, step.train, weights, domains, mode))
        for subset, predictions in zip(plan.references, run.references, strict=True):
            (stage_id,) = plan.stages[predictions].needs
            answers.append(self._peer_training(planned, stage_id, start, [subset.domain], mode))
        return answers

    def _peer_training(self, planned, stage_id, weights, domains, mode):
        """On the images, and with the settings, of one of our stages. It validates once on each of `domains`."""
        plan, data = planned
        recipe = plan.stages[stage_id].recipe
        images = data[recipe.data]
        names = list(dict.fromkeys(name for link in recipe.history for name in link.classes))
        tests = {domain: data[plan.tests[domain]] for domain in domains}
        settings = recipe.settings.model_dump(include=PEERS_SETTINGS) | {"copy_rows": recipe.copy_rows}
        settings["learning_rate"] = settings["learning_rate"] or automatic_rate(len(images.classes))

        # It validates after its last epoch whatever it is told, so at its best that set is tiny.
        watched = next(iter(tests.values())) if mode == "defaults" else images.take(np.arange(2))
        return self.peer(
            "train",
            mode,
            weights=weights,
            seed=recipe.seed,
            settings=settings,
            data=self._yolo_data(names, self._yolo_split(images, names), self._yolo_split(watched, names)),
            tests={domain: self._yolo_test(test, names) for domain, test in tests.items()},
        )

    def _yolo_test(self, images, names):
        split = self._yolo_split(images, names)
        return self._yolo_data(names, split, split)

    def _yolo_data(self, names, train, val):
        described = {"train": train, "val": val, "names": names}
        return str(write(self.folder / "data" / f"{digest(described)}.yaml", to_yaml(described)))

    def _yolo_split(self, images, names):
        """The folder of a copy of `images` in the peer's layout."""

        def copy(folder):
            boxes = images.boxes.only(names)
            for row, path in enumerate(map(Path, images.paths)):
                write(folder / f"images/{row}{path.suffix}", path.read_bytes())
                write_yolo_labels(folder / f"labels/{row}.txt", boxes[boxes.image == row], images.sizes[row])
            return {"images": str(folder / "images")}

        return self.once("data", [images.digest(), names], copy)["images"]

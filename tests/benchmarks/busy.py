"""How much longer a training stage takes beside as many busy processes as there are cores.

    python -m tests.benchmarks.busy
    python -m tests.benchmarks.busy --also GOMP_SPINCOUNT=10000 OMP_WAIT_POLICY=PASSIVE

Run it on a quiet machine. Each way for threads to wait gets a warm worker, and the workers take turns at one stage.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

import psutil

from duet_engine import api
from duet_engine.demo.objects import TRAFFIC
from duet_engine.demo.scenes import write_dataset
from duet_engine.launch.worker_process import Job, Worker
from duet_engine.plan.hardware import cores
from duet_engine.store.workspace import Workspace
from tests.helpers import experiment

TARGET = 2.6
OPENMP_DEFAULT = "GOMP_SPINCOUNT=300000,KMP_BLOCKTIME=200"


@contextmanager
def busy_processes(count):
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def prepared_job(folder, options):
    """A training stage that has run once, so that its plan and its compiled kernels are there."""
    write_dataset(folder / "day", ("day",), TRAFFIC, {"train": options.images, "test": 4})
    training = {"epochs": options.epochs, "image_size": options.image_size, "batch_size": options.batch_size}
    document = experiment(folder, tasks=1, methods=["finetune"], **training)
    del document["domains"]["night"]
    if options.detector:
        document["detector"] = {"name": options.detector, "weights": "none"}
    workspace = Workspace(folder / "workspace")
    api.run(document, workspace.path)
    stage = workspace.record("small").plan().pick("finetune")[0].steps[0].train
    return Job(str(workspace.path), "small", stage, ["cpu"], cores())


def worker_with(setting):
    """`setting` is `ours`, or variables as in `A=1,B=2`."""
    variables = {} if setting == "ours" else dict(pair.split("=") for pair in setting.split(","))
    with patch.dict(os.environ, variables):
        return Worker(cores())


def train_again(worker, job):
    """Gives the seconds, the CPU seconds, and the name of the weights' content."""
    folder = Workspace(job.workspace).stage(job.stage)
    shutil.rmtree(folder.path)
    process = psutil.Process(worker.pid)
    cpu_before = sum(process.cpu_times()[:2])
    began = time.perf_counter()
    answer = worker.run(job)
    seconds = time.perf_counter() - began
    assert answer["outcome"] == "done", answer
    return seconds, sum(process.cpu_times()[:2]) - cpu_before, folder.content()


def main(options):
    for name in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"):
        os.environ.pop(name, None)
    settings = ["ours", *options.also]
    seconds = defaultdict(list)
    cpu_seconds = defaultdict(list)
    contents = set()
    with ExitStack() as stack:
        job = prepared_job(Path(stack.enter_context(tempfile.TemporaryDirectory())), options)
        workers = {setting: stack.enter_context(worker_with(setting)) for setting in settings}
        for worker in workers.values():
            train_again(worker, job)
        for _ in range(options.rounds):
            for load, count in (("quiet", 0), ("busy", cores())):
                with busy_processes(count):
                    for setting, worker in workers.items():
                        wall, cpu, content = train_again(worker, job)
                        seconds[setting, load].append(wall)
                        cpu_seconds[setting, load].append(cpu)
                        contents.add(content)

    print(f"{cores()} cores, medians of {options.rounds}. The target for busy / quiet is at most {TARGET}.\n")
    print("| Setting | Quiet s | Busy s | Busy / quiet | Quiet / ours | CPU s, quiet | CPU s, busy |")
    print("|---|---|---|---|---|---|---|")
    ours = median(seconds["ours", "quiet"])
    for setting in settings:
        quiet = median(seconds[setting, "quiet"])
        busy = median(seconds[setting, "busy"])
        cpu = [median(cpu_seconds[setting, load]) for load in ("quiet", "busy")]
        figures = [quiet, busy, busy / quiet, quiet / ours, *cpu]
        print(f"| {setting} | {' | '.join(f'{figure:.2f}' for figure in figures)} |")
    assert len(contents) == 1, "the weights differ"
    print("\nEvery run gave the same weights.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--also", nargs="*", default=[OPENMP_DEFAULT], metavar="NAME=VALUE", help="settings to compare")
    parser.add_argument("--detector", default="yolo11n", help="empty for the demo's small one")
    parser.add_argument("--images", type=int, default=64)
    parser.add_argument("--image-size", type=int, default=320)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    main(parser.parse_args())

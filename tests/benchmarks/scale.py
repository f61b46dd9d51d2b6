"""Every command and view on a generated dataset, by default of COCO's size; on a display or under xvfb-run.

    python -m tests.benchmarks.scale [--train 118000] [--test 5000] [--classes 80] [--keep DIR]

Nothing is trained on the large set: the runs that are read are made up. `speed.py` times training and predicting.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from duet_engine import api
from duet_engine.spec.experiment_file import document_of, parse_experiment, to_yaml
from duet_engine.store.workspace import Workspace
from tests.benchmarks import synthetic
from tests.helpers import DUET, ROOT, write

OBJECTS_AN_IMAGE = 7  # about COCO's mean
DETECTIONS_AN_OBJECT = 25


def measured(*arguments):
    """Wall time of a whole `duet` command, and the most memory that any one of its processes held."""
    began = time.perf_counter()
    peak = 0
    with tempfile.TemporaryFile() as errors:
        process = psutil.Popen([*DUET, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, *(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(min(0.005 + (time.perf_counter() - began) / 100, 0.5))
        errors.seek(0)
        assert process.returncode == 0, (arguments, errors.read()[-2000:])
    return f"{time.perf_counter() - began:.2f} s; {peak / 1e9:.2f} GB"


def called(function, *arguments):
    """Wall time of a function of the API."""
    began = time.perf_counter()
    function(*arguments)
    return f"{time.perf_counter() - began:.2f} s"


def saved(folder, document):
    return write(folder / f"{document['name']}.yaml", to_yaml(document_of(parse_experiment(document))))


def many_runs(folder):
    small = [synthetic.dataset(folder / name, 60, 60) for name in ("one", "two")]
    where = ("--workspace", folder / "workspace")
    many = synthetic.document("many", *small, methods=["finetune", "duet", "lwf", "erd"], seeds=list(range(50)))
    synthetic.pretend_finished(Workspace(where[1]), many)
    yield "`--help`", measured("--help")
    yield f"`plan`, {len(api.plan(many, where[1]))} stages", measured("plan", saved(folder, many), *where)
    yield "`results`, 200 runs, first time", measured("results", "many", *where)
    yield "`results`, 200 runs", measured("results", "many", *where)


def commands(folder, data, classes):
    name = "large"
    workspace = folder / "workspace"
    where = ("--workspace", workspace)
    document = synthetic.document(name, data, data, classes, methods=["finetune", "duet"])
    document["tasks"][1]["domain"] = "a"
    del document["domains"]["b"]
    yield "`inspect`, first time", measured("inspect", data)
    yield "`inspect`, again", measured("inspect", data)
    yield "`plan`, first time", measured("plan", saved(folder, document), *where)
    yield "`plan`, again", measured("plan", saved(folder, document), *where)
    yield "`api.plan`", called(api.plan, document, workspace)
    yield "`plan`, holding out validation images", measured("plan", saved(folder, document | {"evaluate_on": "val"}))

    synthetic.pretend_finished(Workspace(workspace), document, DETECTIONS_AN_OBJECT)
    yield "`results`, first time", measured("results", name, *where)
    yield (
        "`results --format latex --table classes`",
        measured("results", name, "--format", "latex", "--table", "classes", *where),
    )
    yield "`api.results`", called(api.results, name, workspace)
    yield "`versions`", measured("versions", name, *where)
    yield "`errors`, first time", measured("errors", name, *where)
    yield (
        "`errors --figure confusion`",
        measured("errors", name, "--figure", "confusion", "--to", folder / "confusion.pdf", *where),
    )
    for kind in ("forgetting", "heat-map", "images"):
        yield (
            f"`figure --kind {kind}`",
            measured("figure", name, "--kind", kind, "--to", folder / f"{kind}.pdf", *where),
        )
    yield "`report --images`", measured("report", name, "--images", "--to", folder / "report.html", *where)
    yield "`archive`", measured("archive", name, "--to", folder / "archive.zip", *where)
    yield "`open`", measured("open", folder / "archive.zip", "--workspace", folder / "other")
    yield "`score`", measured("score", data, synthetic.detections(folder / "found.json", data))
    command = [sys.executable, "-m", "tests.benchmarks.views", workspace, name]
    yield from json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout).items()
    yield "`delete`", measured("delete", name, "--yes", *where)


def generated(folder, options, classes):
    data = folder / f"set-{options.train}-{options.test}-{options.classes}"
    if not (data / "ImageSets/Main/test.txt").exists():  # the last file that is written
        synthetic.dataset(data, options.train, options.test, OBJECTS_AN_IMAGE, classes=classes)
        os.sync()  # or the first reading competes with writing the files out
    return data


def main(scratch, options):
    os.environ["DUET_HOME"] = str(scratch)
    classes = [f"class{number}" for number in range(options.classes)]
    data = generated((options.keep or scratch).absolute(), options, classes)
    print("| Command or view | Time; memory, or the window's CPU time and longest pause |\n|---|---:|")
    for rows in (many_runs(scratch / "many"), commands(scratch / "large", data, classes)):
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", type=int, default=118_000)
    parser.add_argument("--test", type=int, default=5000)
    parser.add_argument("--classes", type=int, default=80)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where the generated dataset stays")
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), parser.parse_args())

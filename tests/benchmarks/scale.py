"""Commands on large inputs: `python -m tests.benchmarks.scale [IMAGES]`. The default is 250,000 images."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from duet_engine import api
from duet_engine.spec.files import document_of, parse_experiment, to_yaml
from duet_engine.store.workspace import Workspace
from tests.benchmarks import synthetic
from tests.helpers import DUET, events, write


def show(what, *arguments):
    """Wall time and peak memory of a whole `duet` command."""
    began = time.perf_counter()
    process = subprocess.Popen([*DUET, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    times = f"{time.perf_counter() - began:.2f} s | {usage.ru_utime:.2f} s"
    print(f"| {what} | {times} | {usage.ru_inblock / 2000:.0f} MB | {usage.ru_maxrss / 1000:.0f} MB |", flush=True)


def main(folder, most):
    os.environ["DUET_HOME"] = str(folder)
    where = ("--workspace", folder / "workspace")
    small = [synthetic.dataset(folder / name, 60, 60) for name in ("one", "two")]

    def file(document):
        return write(folder / "x.yaml", to_yaml(document_of(parse_experiment(document))))

    print("| Command | Time | User CPU | Read from disk | Peak memory |\n|---|---:|---:|---:|---:|")
    many = synthetic.document("many", *small, methods=["finetune", "duet", "lwf", "erd"], seeds=list(range(50)))
    synthetic.pretend_finished(Workspace(where[1]), many)
    show("`--help`", "--help")
    show(f"`plan`, {len(api.plan(many, where[1]))} stages", "plan", file(many), *where)
    show("`results`, 200 runs, with the index deleted", "results", "many", *where)
    show("`results`, 200 runs", "results", "many", *where)
    show("`status`", "status", *where)

    quick = synthetic.document("quick", *small, methods=["zero-shot"], seeds=[0, 1, 2], training={"image_size": 64})
    api.run(quick | {"tasks": quick["tasks"][:1]}, folder / "scheduled", jobs=1)
    starts, ends = (
        sorted(found[0]["time"] for found in events(folder / "scheduled", kind).values()) for kind in ("start", "done")
    )
    print(
        "| The longest gap between two stages | "
        f"{max(b - a for a, b in zip(ends, starts[1:], strict=False)):.2f} s | | | |"
    )

    for count in (most // 10, most):
        data = synthetic.dataset(folder / f"set{count}", count * 4 // 5, count // 5)
        os.sync()  # or the first reading competes with writing the files out
        show(f"`inspect`, {count:,} images, first time", "inspect", data)
        show(f"`inspect`, {count:,} images, again", "inspect", data)
    show(f"`plan`, {most:,} images", "plan", file(synthetic.document("large", data, small[1])), *where)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 250_000)

"""Whole experiments on a GPU."""

import gc

import pytest
import torch

from duet_engine import api
from duet_engine.spec.catalogue import built_in
from tests.helpers import experiment
from tests.training.stages import adopt, needs_gpu

pytestmark = needs_gpu


@pytest.mark.parametrize(
    ("precision", "methods"),
    [
        ("auto", [name for name, info in built_in().methods.items() if info.trains]),
        ("fp16", ["duet", "duet-plus"]),
        ("fp32", ["duet"]),
    ],
)
def test_methods_learn(scenes, tmp_path, precision, methods):
    rows = api.run(experiment(scenes, methods=methods, epochs=30, device="cuda", precision=precision), tmp_path)
    assert len(rows) == len(methods) and all(row["cells"][0]["map50"] > 50 for row in rows)
    new = {
        row["method"]: next(cell["map50"] for cell in row["cells"] if cell["task"] == 2 and cell["role"] == "new")
        for row in rows
    }
    assert all(new[name] > 30 for name in {"finetune", "lwf", "joint", "duet-plus"} & set(new)), new


def test_a_small_gpu_gives_up_its_graphs_and_then_cuts_the_batch(scenes, tmp_path):
    workspace, plan, run = adopt(
        experiment(scenes, methods=["duet"], image_size=640, batch_size=32, device="cuda"), tmp_path
    )
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1.2e9 / torch.cuda.get_device_properties(0).total_memory)
    try:
        for step in plan.runs[0].steps:
            assert run(step.train) == {"outcome": "done"}, workspace.stage(step.train).failure()
            assert workspace.stage(step.train).summary()["accumulation"] > 1
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

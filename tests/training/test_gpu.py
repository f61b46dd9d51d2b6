"""Whole experiments on a GPU."""

import pytest

from duet_engine import api
from duet_engine.spec.catalogue import built_in
from tests.helpers import experiment
from tests.training.stages import needs_gpu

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

import json
import os
import shutil
import subprocess
import sys

import pytest

from duet_engine import api
from tests.helpers import ROOT


@pytest.mark.skipif(not (shutil.which("xvfb-run") and shutil.which("xdotool")), reason="it needs xvfb-run and xdotool")
def test_import_build_run_watch_compare_and_export_with_a_real_mouse(scenes, tmp_path):
    settings = {
        "tasks": [{"domain": "day", "classes": ["car", "person"]}, {"domain": "night", "classes": ["bicycle", "bus"]}],
        "detector": {},
        "training": {"epochs": 30, "image_size": 64, "batch_size": 16},
    }
    command = [
        sys.executable,
        "-m",
        "tests.app.journey",
        scenes,
        tmp_path / "workspace",
        tmp_path,
        json.dumps(settings),
    ]
    environment = os.environ | {"QT_QPA_PLATFORM": "xcb", "DUET_HOME": str(tmp_path / "home")}
    done = subprocess.run(
        ["xvfb-run", "-a", "-s", "-screen 0 1600x900x24", *command],
        cwd=ROOT,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    rai = api.results("my-experiment", tmp_path / "workspace")[1]["rai"]
    assert f"{rai:.1f}" in (tmp_path / "table.tex").read_text()

"""Running finished checkpoints on new images, in a subprocess."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from duet_engine.data.boxes import Boxes
from duet_engine.data.imageset import ImageSet
from duet_engine.processes import ask
from duet_engine.store.workspace import Workspace

Checkpoint = tuple[str, int | None, int | None]  # a label, a seed and a task


def detect_with(workspace: Workspace, name: str, checkpoints: Sequence[Checkpoint], images: ImageSet) -> list[Boxes]:
    plan, stages = workspace.planned(name).plan(), []
    for checkpoint in checkpoints:
        run, task = plan.pick(*checkpoint)
        workspace.weights(run, task)
        stages.append(next(iter(run.steps[task - 1].predictions.values())))
    with tempfile.TemporaryDirectory() as scratch:
        images.save(Path(scratch) / "images.npz")
        ask("detect", json.dumps([str(workspace.path), name, stages, scratch]))
        return [Boxes.load(Path(scratch) / f"{stage}.npz")[0] for stage in stages]


def as_coco(images: ImageSet, found: Boxes) -> dict[str, Any]:
    """The form that `duet score` reads."""
    files = zip(images.paths, images.sizes.tolist(), strict=True)
    rows = zip(found.image.tolist(), found.label.tolist(), found.xyxy.tolist(), found.score.tolist(), strict=True)
    return {
        "images": [{"id": key, "file_name": path, "width": w, "height": h} for key, (path, (w, h)) in enumerate(files)],
        "categories": [{"id": key, "name": name} for key, name in enumerate(found.classes)],
        "annotations": [
            {"image_id": image, "category_id": label, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
            for image, label, (x1, y1, x2, y2), score in rows
        ],
    }

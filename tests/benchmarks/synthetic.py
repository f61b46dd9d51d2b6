"""Large made-up inputs for timing. Their scores mean nothing."""

import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from duet_engine.data.boxes import Boxes
from duet_engine.data.dataset_cache import open_dataset
from duet_engine.files import write_bytes
from duet_engine.operations.run import plan_in
from duet_engine.spec.experiment_file import parse_experiment
from tests.helpers import voc_object, voc_xml, write

CLASSES = [f"class{number}" for number in range(20)]
SIZE = (640, 480)


def dataset(folder, train, test, boxes=4, quality=30, copies=0.0, classes=CLASSES):
    """A VOC folder of blurred noise. A share `copies` of the training images are mirrored test images."""
    rng = np.random.default_rng(0)
    copied = min(round(train * copies), test)
    for split, count in (("train", train), ("test", test)):
        names = [f"{split}{number}" for number in range(count)]
        (folder / "JPEGImages").mkdir(parents=True, exist_ok=True)
        for number, name in enumerate(names):
            if split == "train" and number < copied:
                image = ImageOps.mirror(_picture(f"{folder.name}/test{number}"))
            else:
                image = _picture(f"{folder.name}/{name}")
            image.save(folder / f"JPEGImages/{name}.jpg", quality=quality)
            corners = rng.integers(0, 300, (boxes, 3)).tolist()
            objects = (voc_object(classes[kind % len(classes)], (x, y, x + 90, y + 120)) for x, y, kind in corners)
            write(folder / f"Annotations/{name}.xml", voc_xml(*objects, size=SIZE))
        write(folder / f"ImageSets/Main/{split}.txt", "\n".join(names))
    return folder


def _picture(name):
    noise = random.Random(name).randbytes(32 * 24 * 3)
    return Image.frombytes("RGB", (32, 24), noise).resize(SIZE, Image.Resampling.BILINEAR)


def document(name, first, second, classes=CLASSES, **changes):
    half = len(classes) // 2
    tasks = [{"domain": "a", "classes": classes[:half]}, {"domain": "b", "classes": classes[half:]}]
    return {
        "name": name,
        "domains": {"a": {"path": first}, "b": {"path": second}},
        "tasks": tasks,
        "detector": "yolo11-demo",
        **changes,
    }


def scattered(truth, per_object, rng):
    near = truth[np.repeat(np.arange(len(truth)), per_object)]
    corners = (near.xyxy + rng.normal(0, 18, near.xyxy.shape)).astype(np.float32)
    return Boxes.of(near.classes, near.image, near.label, corners, rng.random(len(near)) ** 6)


def detections(file, data):
    """Another tool's, in COCO's format: five to each object of a dataset's test images."""
    dataset = open_dataset(Path(data))
    images = dataset.images.take(dataset.splits["test"])
    found = scattered(images.boxes, 5, np.random.default_rng(0))
    names = [Path(path).name for path in images.paths]
    boxes = np.hstack([found.xyxy[:, :2], abs(found.xyxy[:, 2:] - found.xyxy[:, :2])]).astype(float).round(1)
    rows = zip(found.image.tolist(), found.label.tolist(), boxes.tolist(), found.score.tolist(), strict=True)
    return write(
        file,
        [
            {"image_id": names[image], "category_id": found.classes[label], "bbox": box, "score": score}
            for image, label, box, score in rows
        ],
    )


def pretend_finished(workspace, given, per_object=8):
    """Store an experiment as done, with detections scattered round the true boxes."""
    experiment = parse_experiment(given)
    rng = np.random.default_rng(0)
    planned = plan_in(workspace, experiment)
    record = workspace.record(experiment.name)
    workspace.create()
    record.adopt(*planned)
    for stage in planned.plan.stages.values():
        folder = workspace.stage(stage.id)
        if folder.done:
            continue
        folder.begin(stage, 1, {})
        if stage.kind == "predict":
            scattered(planned.data[stage.data].boxes, per_object, rng).save(folder.predictions)
        else:
            write_bytes(folder.weights, stage.id.encode())
        read = [workspace.stage(need).content() for need in stage.needs]
        folder.complete({"seconds": 1, "peak_memory": 1, "parameters": 1, "gflops": 1, "inference_ms": 1}, read)
    record.set_status("done")

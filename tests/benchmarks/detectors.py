"""A training step of each detector, ours against its library's own: `python -m tests.benchmarks.detectors [NAME]...`.

Full-size architectures from random weights, so nothing is downloaded. Each step ends with clipping and AdamW.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from duet_engine.launch.worker_process import worker_environment
from duet_engine.plan.hardware import cores

NAMES = ("yolo11n", "yolo26n", "rtdetr-l", "detr", "deformable-detr", "vitdet", "faster-rcnn")
SIZE, BATCH, WARM, TIMED = 224, 4, 2, 5


def stock_model(name):
    from duet_engine.detectors.huggingface.model_folders import library
    from tests.detectors import tiny

    if name == "faster-rcnn":
        import timm

        return timm.create_model("resnet50")
    with library() as hub:
        if name == "detr":
            return hub.DetrForObjectDetection(hub.DetrConfig(num_labels=5))
        if name == "deformable-detr":
            return hub.DeformableDetrForObjectDetection(hub.DeformableDetrConfig(num_labels=5))
        if name == "vitdet":
            return hub.Dinov2Model(hub.Dinov2Config(hidden_size=384, num_attention_heads=6))
    return tiny.stock_model(name)


def stock_loss(name, stock, ours, batch):
    """The model that its library would train, and a function that gives its loss."""
    import copy

    import torch
    from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
    from torchvision.models.detection.image_list import ImageList
    from torchvision.ops import box_convert

    images, labels = batch.images.contiguous(), batch.labels
    boxes = box_convert(batch.boxes / SIZE, "xyxy", "cxcywh")
    if name in ("vitdet", "faster-rcnn"):  # torchvision's own proposal network and heads, on the same trunk and regions
        twin, sizes = copy.deepcopy(ours), [(SIZE, SIZE)] * BATCH
        twin.net.roi.box_predictor = FastRCNNPredictor(twin.net.box.in_features, 6).to(images.device)
        truth = [{"boxes": own, "labels": names + 1} for own, names in zip(batch.boxes, labels, strict=True)]

        def loss():
            maps = {str(number): level for number, level in enumerate(twin.pyramid_maps(images)[0])}
            regions, proposing = twin.net.rpn(ImageList(images, sizes), maps, truth)
            return sum((proposing | twin.net.roi(maps, regions, sizes, truth)[1]).values())

        return twin, loss
    if name.endswith("detr"):
        truth = [{"boxes": own, "class_labels": names} for own, names in zip(boxes, labels, strict=True)]
        return stock, lambda: stock(images, labels=truth).loss
    stock.args, owner = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5, epochs=1), torch.arange(BATCH).to(labels)
    truth = {
        "img": images,
        "batch_idx": owner.repeat_interleave(2),
        "cls": labels.flatten(),
        "bboxes": boxes.flatten(0, 1),
    }
    return stock, lambda: stock.loss(truth)[0].sum()


def shares_of_work(step):
    """Of one step's time in torch's operations: the convolutions' share, and the matrix products'."""
    from torch.profiler import profile

    with profile() as profiler:
        step()
    times = {event.key: event.self_cpu_time_total for event in profiler.key_averages()}
    convolutions = sum(spent for name, spent in times.items() if "convolution" in name)
    products = sum(times.get(f"aten::{name}", 0) for name in ("mm", "addmm", "bmm"))
    return [f"{part / sum(times.values()):.0%}" for part in (convolutions, products)]


def measure(name):
    import torch

    from duet_engine.detectors.base import Batch
    from duet_engine.detectors.storage import load_pretrained
    from duet_engine.methods import Method, Task
    from duet_engine.plan.recipes import Settings
    from duet_engine.spec.training import Training
    from duet_engine.training.devices import probe, use_threads
    from duet_engine.training.loop import Trainer
    from duet_engine.worker.stage_run import suits_cuda_graphs
    from tests.detectors import tiny

    def milliseconds(step):
        times = []
        for _ in range(WARM + TIMED):
            began = time.perf_counter()
            float(step())
            times.append(1000 * (time.perf_counter() - began))
        return median(times[WARM:])

    use_threads(cores())
    hardware, stock = probe(), stock_model(name)
    device = torch.device(hardware.device("auto"))
    with tempfile.TemporaryDirectory() as folder:
        detector = load_pretrained(name, tiny.saved(stock, Path(folder)))
    detector.set_classes(list("abcde"))
    boxes = torch.tensor([[20.0, 30, 120, 140], [100, 90, 200, 210]]).repeat(BATCH, 1, 1)
    images = torch.randint(256, (BATCH, SIZE, SIZE, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    batch = Batch(images, boxes, torch.tensor([[1, 3]] * BATCH), torch.ones(BATCH, 5, dtype=torch.bool)).to(device)
    model, loss = stock_loss(name, stock.to(device).train(), detector.to(device).train(), batch)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-6)

    def stock_step(lowered):
        optimiser.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=lowered):
            total = loss()
        total.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimiser.step()
        return total.detach()

    compute = SimpleNamespace(precision=hardware.precisions[device.type])
    settings = Settings(**Training(learning_rate=1e-6).model_dump(include=set(Settings.model_fields)))
    recipe = SimpleNamespace(number=1, settings=settings, compute=compute)
    task = Task(device, None, recipe, None, None)
    task.detector = detector.to(memory_format=torch.channels_last)
    task.cuda_graphs = suits_cuda_graphs(task, Method())
    trainer = Trainer(task, Method(), None, 0, None)
    ours = milliseconds(lambda: trainer._step(batch)["cls"])
    usual, lowered = (milliseconds(lambda lowered=lowered: stock_step(lowered)) for lowered in (False, True))
    shares = shares_of_work(lambda: trainer._step(batch)) if device.type == "cpu" else ["", ""]
    times = [f"{ours:.0f} ms", f"{usual:.0f}", f"{lowered:.0f}", f"{min(usual, lowered) / ours:.2f}x"]
    print(f"| `{name}` | {' | '.join(times + shares)} |", flush=True)


def main(*names):
    if os.environ.get("DUET_MEASURING"):
        return measure(*names)
    print(
        "| Detector | DuET Lab | Its library, fp32 | Its library, bf16 | Against the faster | Convolutions | Products |"
    )
    print("|---|" + "---:|" * 6, flush=True)
    for name in names or NAMES:  # both sides run in a worker's environment
        variables = worker_environment(cores()) | {"DUET_MEASURING": "1"}
        subprocess.run([sys.executable, "-m", "tests.benchmarks.detectors", name], env=variables, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""One pass of a detector over an image set, keeping all that any metric may need."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from duet_engine.data.boxes import Boxes
from duet_engine.detectors.base import Detector, unit_range
from duet_engine.detectors.nms import suppress
from duet_engine.errors import UserError
from duet_engine.metrics.matching import MAX_PER_CLASS
from duet_engine.training.ahead import ahead
from duet_engine.training.augment import GREY
from duet_engine.training.pixels import Pixels
from duet_engine.training.unplanned import Unplanned

CONFIDENCE, NMS_IOU = 0.001, 0.7
_STRIDE, _MARGIN = 32, 16
_BATCH_PIXELS = {"cpu": 2**19, "cuda": 2**23, "mps": 2**22}


def _padded(pixels: Pixels) -> np.ndarray:
    """Each image is padded to a shape of its own, so its detections do not depend on its neighbours in a batch."""
    return pixels.sizes if pixels.stretch else -(-(pixels.sizes + _MARGIN) // _STRIDE) * _STRIDE


def _for_shapes(pixels: Pixels, images: Tensor) -> Any:
    return Unplanned() if images.is_cuda and not pixels.stretch else nullcontext()


def as_tested(
    pixels: Pixels, device: torch.device, chosen: np.ndarray | bool = True
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """The images of the mask `chosen`, in batches of one shape: their positions, and the images."""
    padded = _padded(pixels)
    shapes, shape_of = np.unique(padded, axis=0, return_inverse=True)
    batches = []
    for number, shape in enumerate(shapes):
        rows = np.flatnonzero((shape_of.ravel() == number) & chosen)
        size = max(1, _BATCH_PIXELS[device.type] // shape.prod())
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]

    def gather(rows: np.ndarray) -> Tensor:
        canvas = np.full((len(rows), *padded[rows[0]][::-1], 3), GREY, np.uint8)
        for out, row, (width, height) in zip(canvas, rows, pixels.sizes[rows], strict=True):
            x, y = (padded[row] - (width, height)) // 2
            out[y : y + height, x : x + width] = pixels[row]
        return torch.from_numpy(canvas).permute(0, 3, 1, 2)

    for rows, images in zip(batches, ahead(gather, batches), strict=True):
        yield rows, unit_range(images.to(device))


@torch.inference_mode()
def detect(
    detector: Detector, pixels: Pixels, progress: Callable[[int], None] | None = None, chosen: np.ndarray | bool = True
) -> Boxes:
    offsets, overlap = (_padded(pixels) - pixels.sizes) // 2, NMS_IOU if detector.suppresses else np.inf
    parts, done = [Boxes.of(detector.classes, [], [], np.zeros((0, 4), np.float32))], 0
    for rows, images in as_tested(pixels, detector.device, chosen):
        with _for_shapes(pixels, images):
            outputs = detector(images)
        scores = detector.scores(outputs.logits)
        if scores.sum().isnan():
            raise UserError("the detector's outputs are not numbers: its weights have diverged")
        image, row, label = (scores > CONFIDENCE).nonzero(as_tuple=True)
        found = (detector.boxes(outputs)[image, row], scores[image, row, label], image, label)
        corners, score, place, kind = (tensor.cpu().numpy() for tensor in found)
        kept = suppress(corners, score, place * len(detector.classes) + kind, overlap, MAX_PER_CLASS)
        index = rows[place[kept]]
        frame = np.tile(pixels.images.sizes[index], 2)
        corners = (corners[kept] - np.tile(offsets[index], 2)) * frame / np.tile(pixels.sizes[index], 2)
        parts.append(
            Boxes.of(detector.classes, index, kind[kept], corners.clip(0, frame).astype(np.float32), score[kept])
        )
        done += len(rows)
        if progress:
            progress(done)
    joined = Boxes.join(parts)
    return joined[np.argsort(joined.image, kind="stable")]


@torch.inference_mode()
def route(router: Callable[[Tensor], Tensor], pixels: Pixels, device: torch.device) -> np.ndarray:
    """The expert that answers for each image."""
    picked = np.empty(len(pixels), int)
    for rows, images in as_tested(pixels, device):
        with _for_shapes(pixels, images):
            picked[rows] = router(images).cpu().numpy()
    return picked

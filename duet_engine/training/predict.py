"""One pass of a detector over an image set, keeping all that any metric may need."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from duet_engine.data.boxes import Boxes
from duet_engine.detectors.base import Detector, unit_range
from duet_engine.detectors.nms import suppress
from duet_engine.errors import UserError
from duet_engine.metrics.matching import MAX_PER_CLASS
from duet_engine.training.augment import GREY
from duet_engine.training.pixels import Pixels

CONFIDENCE, NMS_IOU = 0.001, 0.7
_STRIDE, _MARGIN = 32, 16
_BATCH_PIXELS = {"cpu": 2**19, "cuda": 2**24, "mps": 2**22}


@torch.inference_mode()
def detect(detector: Detector, pixels: Pixels, progress: Callable[[int], None] | None = None) -> Boxes:
    """Each image is padded to a shape of its own, so its detections do not depend on its neighbours in a batch."""
    device = detector.device
    padded = -(-(pixels.sizes + _MARGIN) // _STRIDE) * _STRIDE
    shapes, shape_of = np.unique(padded, axis=0, return_inverse=True)
    offsets = (padded - pixels.sizes) // 2
    batches = []
    for number, shape in enumerate(shapes):
        rows, size = np.flatnonzero(shape_of.ravel() == number), max(1, _BATCH_PIXELS[device.type] // shape.prod())
        batches += np.split(rows, range(size, len(rows), size))

    def gather(rows: np.ndarray) -> torch.Tensor:
        canvas = np.full((len(rows), *padded[rows[0]][::-1], 3), GREY, np.uint8)
        for out, row, (x, y), (width, height) in zip(canvas, rows, offsets[rows], pixels.sizes[rows], strict=True):
            out[y : y + height, x : x + width] = pixels[row]
        return torch.from_numpy(canvas).permute(0, 3, 1, 2)

    parts, done = [Boxes.of(detector.classes, [], [], np.zeros((0, 4), np.float32))], 0
    with ThreadPoolExecutor(1) as pool:
        ahead = [pool.submit(gather, rows) for rows in batches[:1]]
        for position, rows in enumerate(batches):
            images = ahead.pop().result()
            ahead = [pool.submit(gather, following) for following in batches[position + 1 : position + 2]]
            outputs = detector(unit_range(images.to(device)))
            scores = outputs.logits.sigmoid()
            if scores.sum().isnan():
                raise UserError("the detector's outputs are not numbers: its weights have diverged")
            image, row, label = (scores > CONFIDENCE).nonzero(as_tuple=True)
            found = (detector.boxes(outputs)[image, row], scores[image, row, label], image, label)
            corners, score, place, kind = (tensor.cpu().numpy() for tensor in found)
            kept = suppress(corners, score, place * len(detector.classes) + kind, NMS_IOU, MAX_PER_CLASS)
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

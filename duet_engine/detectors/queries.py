"""Detectors that predict a set: Hungarian matching and DETR's loss (Carion et al., 2020).

Each library has this loss too, but none can leave a class untaught. Tests hold ours equal to theirs.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torchvision.ops import box_convert, box_iou, generalized_box_iou

from duet_engine.detectors.base import Batch, Detector, Outputs

_L1, _GIOU = 5.0, 2.0
FOCAL_ALPHA, FOCAL_GAMMA = 0.25, 2.0


class Layers(NamedTuple):
    """The predictions of every decoder layer that is supervised, the last one last."""

    logits: Tensor  # layers x batch x queries x classes
    boxes: Tensor  # layers x batch x queries x 4: centre and size, as shares of the image


class Pairs(NamedTuple):
    layer: Tensor
    image: Tensor
    query: Tensor
    target: Tensor  # a column of the batch's boxes


class Queries(NamedTuple):
    frame: Tensor  # width, height, width, height
    layers: Layers
    denoising: tuple[Layers, Pairs] | None = None


def corners(boxes: Tensor) -> Tensor:
    return box_convert(boxes, "cxcywh", "xyxy")


def centred(batch: Batch, frame: Tensor) -> Tensor:
    return box_convert(batch.boxes / frame, "xyxy", "cxcywh")


def frame_of(images: Tensor) -> Tensor:
    return torch.tensor([images.shape[3], images.shape[2]] * 2, device=images.device)


def _box_cost(a: Tensor, b: Tensor) -> Tensor:
    return _L1 * torch.cdist(a, b, 1) - _GIOU * generalized_box_iou(corners(a), corners(b))


def _costs(tensor: Tensor) -> np.ndarray:
    """Outputs that have diverged must reach the loop's check, not fail in the solver."""
    return tensor.nan_to_num(0, 0, 0).cpu().numpy()


def focal_cost(logits: Tensor) -> Tensor:
    """What being matched adds to a query's focal loss."""
    p = logits.sigmoid()
    matched = FOCAL_ALPHA * (1 - p) ** FOCAL_GAMMA * -(p + 1e-8).log()
    return matched - (1 - FOCAL_ALPHA) * p**FOCAL_GAMMA * -(1 - p + 1e-8).log()


class QueryDetector(Detector, ABC):
    stretches, suppresses = True, False
    clip_norm: ClassVar[float] = 0.1

    @abstractmethod
    def class_cost(self, logits: Tensor) -> Tensor:
        """The cost of matching each query to an object of each class."""

    @abstractmethod
    def class_loss(self, logits: Tensor, matched: Tensor, overlap: Tensor, taught: Tensor, objects: float) -> Tensor:
        """Summed over layers. `matched` is one-hot, and `overlap` has each match's IoU in the same places."""

    def assemble(self, queries: Queries, features: dict[str, Tensor], scene: Tensor) -> Outputs:
        return Outputs(queries.layers.logits[-1], queries.layers.boxes[-1][:, :, None], features, scene, queries)

    def boxes(self, outputs: Outputs) -> Tensor:
        return corners(outputs.box_logits[:, :, 0]) * outputs.layout.frame

    @torch.no_grad()
    def _match(self, layers: Layers, batch: Batch, wanted: Tensor) -> Pairs:
        count, queries = len(layers.logits), layers.logits.shape[2]
        labels = batch.labels[None, :, None].expand(count, -1, queries, -1)
        cost = _costs(
            self.class_cost(layers.logits).gather(3, labels) + _box_cost(layers.boxes, wanted.expand(count, -1, -1, -1))
        )
        found = [np.empty((4, 0), np.int64)]
        for image, real in enumerate(batch.real.cpu().numpy()):
            columns = np.flatnonzero(real)
            for layer in range(count):
                query, column = linear_sum_assignment(cost[layer, image][:, columns])
                found.append(np.stack(np.broadcast_arrays(layer, image, query, columns[column])))
        return Pairs(*torch.from_numpy(np.hstack(found)).to(wanted.device))

    def _paired_loss(self, layers: Layers, pairs: Pairs, batch: Batch, wanted: Tensor) -> dict[str, Tensor]:
        objects = max(len(pairs.layer) / len(layers.logits), 1)
        found, wanted = layers.boxes[pairs[:3]], wanted[pairs.image, pairs.target]
        a, b = corners(found)[:, None], corners(wanted)[:, None]
        places = (*pairs[:3], batch.labels[pairs.image, pairs.target])
        matched, overlap = torch.zeros_like(layers.logits), torch.zeros_like(layers.logits)
        matched[places], overlap[places] = 1, box_iou(a.detach(), b).flatten()
        return {
            "cls": self.class_loss(layers.logits, matched, overlap, batch.taught[:, None], objects),
            "box": _L1 * (found - wanted).abs().sum() / objects,
            "giou": _GIOU * (1 - generalized_box_iou(a, b)).sum() / objects,
        }

    def loss(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        frame, layers, denoising = outputs.layout
        wanted = centred(batch, frame)
        parts: Any = self._paired_loss(layers, self._match(layers, batch, wanted), batch, wanted)
        if denoising:
            parts["denoising"] = sum(self._paired_loss(denoising[0], denoising[1], batch, wanted).values())
        return parts

    def targets(self, outputs: Outputs, batch: Batch) -> Tensor:
        frame, layers, _ = outputs.layout
        pairs = self._match(Layers(*(part[-1:] for part in layers)), batch, centred(batch, frame))
        wanted = torch.zeros_like(outputs.logits)
        wanted[pairs.image, pairs.query, batch.labels[pairs.image, pairs.target]] = 1
        return wanted

    @torch.no_grad()
    def beside(self, images: Tensor, student: Outputs) -> Outputs:
        """Queries do not line up by index, so each of the student's gets the teacher's nearest in box and scores."""
        own = self(images)
        scores = self.scores(student.logits[..., : len(self.classes)])
        cost = torch.cdist(scores, self.scores(own.logits), 1) + _box_cost(
            student.box_logits[:, :, 0], own.box_logits[:, :, 0]
        )
        rows = torch.from_numpy(np.stack([linear_sum_assignment(image)[1] for image in _costs(cost)]))
        order = torch.arange(len(rows))[:, None], rows
        features = {name: read[order] for name, read in own.features.items()}
        return replace(own, logits=own.logits[order], box_logits=own.box_logits[order], features=features)

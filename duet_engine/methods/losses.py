"""The incremental losses, as pure functions. Equation numbers are those of the DuET supplement."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from duet_engine.detectors.base import Outputs


def _upper_quartile(values: Tensor, rounding: str) -> Tensor:
    """The value next above or below the 75th percentile; comparing with it equals comparing with that."""
    position = 0.75 * (values.numel() - 1)
    place, values = (math.ceil if rounding == "up" else math.floor)(position), values.flatten()
    return values.kthvalue(1 + place).values if values.is_cpu else values.sort().values[place]  # each one's faster way


def _mean_over(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def class_distillation(current: Tensor, old: Tensor, masked: bool) -> Tensor:
    """Eq. 12: the squared distance between logits, over predictions in the teacher's top quartile (Eq. 13)."""
    distance = (current - old).square().sum(-1)
    if not masked:
        return distance.mean()
    confidence = old.amax(-1)
    return _mean_over(distance, confidence >= _upper_quartile(confidence, "up"))


def _by_bin(sides: Tensor) -> tuple[Tensor, int]:
    """With the axis of its bins. On a CPU, bins first is far faster."""
    return (sides.T.contiguous(), 0) if sides.is_cpu else (sides, 1)


def _divergence(current: Tensor, old: Tensor) -> Tensor:
    (current, bins), (old, _) = _by_bin(current), _by_bin(old)
    log_current = current.log_softmax(bins)
    return (log_current.exp() * (log_current - old.log_softmax(bins))).sum(bins)


def box_distillation(current: Tensor, old: Tensor, masked: bool) -> Tensor:
    """Eq. 14: KL(student || teacher) per box side, over sides whose teacher logits vary least (Eq. 15).

    For a detector without bins, a box's four coordinates stand in for one side's bins.
    """
    current, old = current.flatten(0, -2), old.flatten(0, -2)
    if not masked:
        return _divergence(current, old).mean()
    logits, bins = _by_bin(old)
    variance = (logits - logits.mean(bins, keepdim=True)).square_().mean(bins)
    steady = variance <= _upper_quartile(variance, "down")
    if old.is_cpu and old.shape[1] > 4:  # sides with bins are many; a GPU would lose more by waiting for the count
        rows = steady.nonzero()[:, 0]
        spare = 0, -len(rows) % 16  # in whole vectors, every side is rounded the same way
        rows, steady = functional.pad(rows, spare), functional.pad(steady[rows], spare)
        current, old = current.index_select(0, rows), old.index_select(0, rows)
    return _mean_over(_divergence(current, old), steady)


def distillation(student: Outputs, teacher: Outputs, masked: bool) -> Tensor:
    """Eq. 16, on the classes that the teacher has."""
    classes = class_distillation(student.logits[..., : teacher.logits.shape[-1]], teacher.logits, masked)
    return classes + box_distillation(student.box_logits, teacher.box_logits, masked)


class _Against(torch.autograd.Function):
    """Each tensor's move against its direction. The gradient is known, and autograd would take far longer over it."""

    @staticmethod
    def forward(context: Any, previous: list[Tensor], direction: list[Tensor], *current: Tensor) -> Tensor:
        context.direction, products = direction, torch._foreach_sub(current, previous)
        torch._foreach_mul_(products, direction)
        return torch.stack([product.sum() for product in products]).neg()

    @staticmethod
    def backward(context: Any, incoming: Tensor) -> Any:
        return None, None, *(way * factor for way, factor in zip(context.direction, incoming.neg(), strict=True))


def directional_consistency(
    current: Sequence[Tensor], previous: Sequence[Tensor], direction: Sequence[Tensor]
) -> Tensor:
    """L_DC: the sum over tensors of ReLU(-(tau_t - tau_t-1) . (tau_t-1 - tau_t-2)).

    theta_0 cancels, so this takes theta_t, theta_t-1 and `direction` = theta_t-1 - theta_t-2.
    """
    return _Against.apply(list(previous), list(direction), *current).relu().sum()


def stands_out(values: Tensor) -> Tensor:
    """ERD's selection: above each image's mean plus two standard deviations."""
    return values > values.mean(1, keepdim=True) + 2 * values.std(1, keepdim=True)


def elastic_class_distillation(current: Tensor, old: Tensor) -> Tensor:
    """ERD: per image, the mean squared error of old logits where the teacher's top score stands out."""
    chosen = stands_out(old.amax(-1).sigmoid())
    return (((current - old).square().mean(-1) * chosen).sum(1) / chosen.sum(1).clamp(min=1)).mean()


def softened_box_distillation(current: Tensor, old: Tensor, temperature: float) -> Tensor:
    """ERD: T^2 KL(teacher || student) at temperature T, averaged over the sides given."""
    log_old = (old / temperature).log_softmax(-1)
    divergence = (log_old.exp() * (log_old - (current / temperature).log_softmax(-1))).sum(-1)
    return temperature**2 * divergence.sum() / max(divergence.numel(), 1)


def confident_distillation(student: Outputs, teacher: Outputs, confidence: Tensor) -> Tensor:
    """DuET+: squared error of old logits and KL(teacher || student) of boxes, weighted by the root of `confidence`.

    It is divided by at least the number of images, so that a batch with hardly an old object counts for little.
    """
    rows = (confidence > 0.01).nonzero(as_tuple=True)
    weights, old, log_old = confidence[rows].sqrt(), teacher.logits[rows], teacher.box_logits[rows].log_softmax(-1)
    classes = (student.logits[rows][:, : old.shape[1]] - old).square().mean(1)
    boxes = (log_old.exp() * (log_old - student.box_logits[rows].log_softmax(-1))).sum(-1).mean(-1)
    return (classes + boxes) @ weights / weights.sum().clamp(min=len(confidence))

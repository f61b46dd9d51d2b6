"""Heads that score classes by a softmax with a "no object" row."""

from abc import ABC
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from duet_engine.detectors.base import Detector


def _total(logits: Tensor) -> Tensor:
    return functional.pad(logits, (0, 1)).logsumexp(-1)


def masked_cross_entropy(logits: Tensor, targets: Tensor, taught: Tensor) -> Tensor:
    """Per prediction. For one without an object, a class that is not taught is as right as "no object" is.

    That is the unbiased cross-entropy of Cermelli et al., 2020.
    """
    excused = _total(logits.masked_fill(taught, -torch.inf))
    return _total(logits) - (targets * logits).sum(-1) - (1 - targets.sum(-1)) * excused


class SoftmaxHead(Detector, ABC):
    """ "No object" is a layer of its own, `net.background`, so that the class rows can grow and be joined without it.

    Logits are taken relative to it, which leaves the softmax as it was.
    """

    def classify(self, layer: str, features: Tensor) -> Tensor:
        net: Any = self.net
        return super().classify(layer, features) - net.background(features)

    def scores(self, logits: Tensor) -> Tensor:
        return (logits - _total(logits)[..., None]).exp()

    def score_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return _total(logits) - (targets * logits).sum(-1)

"""Passes over a task's images that measure a model and train nothing."""

from collections import defaultdict

import torch
from torch import Tensor

from duet_engine.detectors.base import Outputs, Weights
from duet_engine.methods.duet_plus import subspaces
from duet_engine.methods.shared import refit
from duet_engine.methods.shared.probe import SURVEY_BATCH, surveyed
from duet_engine.methods.shared.refit import Rows, joined
from duet_engine.methods.task import Task

_GRADIENT_SCALE = 16  # keeps small gradients within fp16
_PRETRAINED_IMAGES = 128  # even the coarsest map then gives many more rows than it has channels
_BOX_SHARE = 0.3  # of a box's bins beside the class scores, about as in YOLO's loss


def survey(task: Task) -> tuple[Weights, dict[str, Rows]]:
    """The Gram matrices of `task.detector`, and the features that each of its class layers reads."""
    detector = task.detector.eval()
    own_rows = task.new_rows()
    parts = defaultdict(list)
    with subspaces.recording(detector) as grams:
        for number, batch in enumerate(surveyed(task)):
            outputs = task.forward(batch)
            terms = detector.loss(outputs, batch.teaching(own_rows))
            loss = torch.stack(list(terms.values())).sum()
            (loss * _GRADIENT_SCALE).backward()
            for layer, rows in refit.sample_rows(detector, outputs, batch, own_rows, number * SURVEY_BATCH).items():
                parts[layer].append(rows)
    return grams, {layer: joined(found) for layer, found in parts.items()}


def survey_pretrained(task: Task) -> Weights:
    """Gram matrices for the pretrained detector, whose own data is gone, taken on this task's images.

    No labels are needed: the gradients are those that labels drawn from its own scores would give.
    """
    detector = task.model(0).to(task.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    with subspaces.recording(detector) as grams:
        for batch in surveyed(task, _PRETRAINED_IMAGES):
            with task.precision():
                outputs = detector(batch.images)
            _shaken(outputs, detector.scores(outputs.logits)).backward()
    return {name: gram.cpu() for name, gram in grams.items()}


def _shaken(outputs: Outputs, scores: Tensor) -> Tensor:
    """A sum whose gradient is noise of the variance that the loss's gradient has under the model's own scores."""
    scores = scores.detach()
    class_spread = (scores * (1 - scores)).sqrt()
    confidence = scores.amax(-1)[..., None, None]
    box_spread = _BOX_SHARE * (confidence * outputs.box_logits.detach().softmax(-1)).sqrt()
    classes = outputs.logits * class_spread * torch.randn_like(class_spread)
    boxes = outputs.box_logits * box_spread * torch.randn_like(box_spread)
    return classes.sum() + boxes.sum()

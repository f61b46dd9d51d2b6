"""Fitting new class rows to the features that the model has already, before any training (Kumar et al., 2022).

Fresh rows make large errors at first, and training would bend good features to mend them.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

import torch

from duet_engine.detectors.base import Batch
from duet_engine.methods.shared import refit
from duet_engine.methods.shared.refit import Rows, joined
from duet_engine.methods.task import Task

SURVEY_BATCH = 16
_LEAST_IMAGES = 1024  # enough for statistics of a few hundred channels
_IMAGES_A_CLASS = 50
_FIRST_BATCHES = 12  # a first fit on these shows which other predictions are hard
_PULL = 300.0  # towards zero: a class has few objects at each pyramid level, and a weak pull fits their accidents


def surveyed(task: Task, most: int | None = None) -> Iterator[Batch]:
    """The task's images, or enough of them for statistics; or `most` of them. They come without mosaic."""
    size = min(task.settings.batch_size, SURVEY_BATCH)
    count = most or max(_LEAST_IMAGES, _IMAGES_A_CLASS * len(task.classes()))
    return islice(task.batches(size, task.settings.augment, False), math.ceil(count / size))


def has_knowledge(task: Task) -> bool:
    """Whether the task starts from a model that detects something. A backbone alone has a random head to train."""
    return task.number > 1 or bool(task.pretrained_classes)


def probe(task: Task) -> None:
    """Fit the rows of `task.detector` that are still random."""
    fresh = _fresh_rows(task)
    if not fresh.any() or not has_knowledge(task):
        return
    detector = task.detector.eval()
    with torch.no_grad():
        for layer in detector.class_layers():
            detector.net.get_submodule(layer).get_parameter("weight")[fresh] = 0
    parts: dict[str, list[Rows]] = defaultdict(list)
    batches = surveyed(task)
    for chunk in (islice(batches, _FIRST_BATCHES), batches):
        _collect(task, chunk, parts)
        for layer, found in parts.items():
            rows = joined(found)
            refit.refit(detector, layer, rows.features, rows.targets, rows.weights, fresh, _PULL)
    task.fresh_classes.clear()
    detector.train()


def _fresh_rows(task: Task) -> torch.Tensor:
    return torch.tensor([name in task.fresh_classes for name in task.detector.classes], device=task.device)


@torch.no_grad()
def _collect(task: Task, batches: Iterable[Batch], parts: dict[str, list[Rows]]) -> None:
    own_rows = task.new_rows() | _fresh_rows(task)
    for batch in batches:
        for layer, rows in refit.sample_rows(task.detector, task.forward(batch), batch, own_rows, 0).items():
            parts[layer].append(rows)

"""What DuET+ does when a task ends: merge, survey and refit."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from duet_engine.detectors.base import Detector, Weights
from duet_engine.methods.duet_plus.protected import Protected, earlier_state
from duet_engine.methods.duet_plus.survey import survey, survey_pretrained
from duet_engine.methods.merging import geometry, joined_head, mergeable
from duet_engine.methods.shared import refit
from duet_engine.methods.shared.probe import has_knowledge
from duet_engine.methods.shared.refit import Gaussians, Rows
from duet_engine.methods.task import Task
from duet_engine.spec.options import Search

_KNOWN = "known"  # the state's mask of classes with Gaussians; a class layer's are under "<field>/<layer>"
_IMAGES = "images"  # the state's count of training images, of all tasks so far
# The previous model's share of a merge. These, and the pull, were chosen on validation images.
_LEAST_OLD_SHARE = 0.5
_PRETRAINED_SHARE = 0.4  # at task 1, where no class has to be kept
_PULL = 200.0  # holds refitted rows near the trained ones, which saw many more predictions


def old_share(earlier_images: int, own_images: int) -> float:
    """The previous model's share of a merge. Every image counts the same, so a small task moves the model little."""
    return max(earlier_images / (earlier_images + own_images), _LEAST_OLD_SHARE)


class DuetPlus(Protected):
    """Train in directions that earlier tasks did not use, merge, and refit the class rows from stored statistics."""

    name = "duet-plus"
    title = "DuET+"
    merges = True
    recommended = True
    later_options = ("distill_weight", "old_share", "refit")

    class Options(Protected.Options):
        old_share: Annotated[float | None, Search(0.3, 0.9)] = Field(None, ge=0, le=1)
        """From task 2 on, the previous model's share of the merge. Automatic is its share of all images, from 0.5."""
        refit: bool = True
        """After the merge, fit the class rows to the task's features and to earlier tasks' Gaussians."""

    def finish(self, task: Task) -> None:
        detector = task.detector
        earlier = earlier_state(task)
        previous = task.model(task.number - 1) if has_knowledge(task) else None
        earlier_images = int(earlier.get(_IMAGES, 0))
        if previous:
            self._merge(task, previous, earlier_images)
        grams, rows = survey(task)

        known = task.new_rows()  # a user's own classes have no statistics, so their rows stay
        if earlier:
            known |= functional.pad(earlier[_KNOWN], (0, len(known) - len(earlier[_KNOWN]))).to(task.device)
        before = earlier
        if previous and not earlier:  # later tasks protect what pretraining taught, too
            before = survey_pretrained(task)
        task.state = {name: gram.cpu() + before.get(name, 0) for name, gram in grams.items()}
        task.state |= {_KNOWN: known, _IMAGES: torch.tensor(earlier_images + task.image_count)}

        for layer, own in rows.items():
            if previous and self.options.refit:
                _refit(detector, previous, earlier, layer, own, known)
            groups = [_stored(earlier, layer)] if earlier else []
            groups.append(Gaussians(*(part.cpu() for part in refit.gaussians(own))))
            for field, *tensors in zip(Gaussians._fields, *groups, strict=True):
                task.state[f"{field}/{layer}"] = torch.cat(tensors)

    def _merge(self, task: Task, previous: Detector, earlier_images: int) -> None:
        detector = task.detector
        share = self.options.old_share
        if not task.continues:
            share = _PRETRAINED_SHARE
        elif share is None:
            share = old_share(earlier_images, task.image_count)
        old = previous.weights()
        new = detector.weights()
        merged = new | {name: new[name].lerp(old[name], share) for name in mergeable(detector)}
        if task.continues:
            merged |= joined_head(task, old, new, share)
        detector.load(merged)
        task.report["geometry"] = geometry(detector, task.model(0).weights(), old, new)


def _refit(detector: Detector, previous: Detector, earlier: Weights, layer: str, own: Rows, known: Tensor) -> None:
    parts = [(own.features, own.targets, own.weights)]
    if earlier:
        parts.append(_drawn(previous, _stored(earlier, layer), layer, detector))
    features, targets, weights = map(torch.cat, zip(*parts, strict=True))
    refit.refit(detector, layer, features, targets, weights, known, _PULL)


def _stored(state: Weights, layer: str) -> Gaussians:
    return Gaussians(*(state[f"{field}/{layer}"] for field in Gaussians._fields))


@torch.no_grad()
def _drawn(previous: Detector, stored: Gaussians, layer: str, detector: Detector) -> tuple[Tensor, Tensor, Tensor]:
    """Features, targets and weights, drawn from earlier tasks' Gaussians.

    Old classes' targets are the previous model's scores. New classes' are 0: a few of those features were of their
    objects, which had no label yet, but far more were of things that look like them.
    """
    features, weights = refit.draw(stored)
    old_scores = previous.scores(previous.classify(layer, features))
    targets = functional.pad(old_scores, (0, len(detector.classes) - len(previous.classes)))
    return features.to(detector.device), targets.to(detector.device), weights.to(detector.device)

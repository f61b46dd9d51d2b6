"""DuET+'s training."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from duet_engine.data.class_aliases import pretrained_rows
from duet_engine.detectors.base import Batch, Outputs, Weights
from duet_engine.methods.base import Method
from duet_engine.methods.duet_plus import subspaces
from duet_engine.methods.duet_plus.survey import survey_pretrained
from duet_engine.methods.shared import losses, refit
from duet_engine.methods.shared.probe import has_knowledge, probe
from duet_engine.methods.task import Task
from duet_engine.spec.options import Search


def earlier_state(task: Task) -> Weights:
    """What the last task kept. Before task 1 that is empty, unless the weights came with their statistics."""
    return task.kept(task.number - 1)


def distill_weight(task: Task, given: float | None) -> float:
    """A teacher holds the kept classes while unlike ones are added. Where known ones are adapted, it only hinders."""
    if not task.continues:
        return 0.0
    if given is not None:
        return given
    if not task.keeps_classes:
        return 0.0
    known = pretrained_rows(task.classes(), task.pretrained_classes)
    return float(len(known) < len(task.classes()))


class Protected(Method):
    """Training that leaves alone what earlier tasks, and pretraining, rely on."""

    trainer_name = "protected"
    version = 3
    keeps_state = True
    trains_first_task = True

    class Options(Method.Options):
        probe: bool = True
        """Before training, fit the new class rows to the features that the model has already."""
        protect: bool = True
        """Damp updates in the directions that earlier tasks' activations used, and fix all that cannot be damped."""
        distill_weight: Annotated[float | None, Search(values=(0.0, 0.3, 1.0))] = Field(None, ge=0)
        """Distils what the previous model sees. Automatic is 1 where keep_classes gains a class, and else 0."""

    def prepare(self, task: Task) -> None:
        self.new_rows = task.new_rows()
        self.dampers: dict[Tensor, dict[str, Tensor]] = {}
        self.distill_weight = distill_weight(task, self.options.distill_weight)
        if not has_knowledge(task):
            return
        if self.distill_weight:
            self.teacher = task.teacher()
        if self.options.probe:
            probe(task)
        if self.options.protect:
            self._protect(task, earlier_state(task) or survey_pretrained(task))

    def _protect(self, task: Task, grams: Weights) -> None:
        detector = task.detector
        class_rows = detector.class_rows()
        dtype = task.dtype if task.dtype == torch.bfloat16 else torch.float32  # fp16 is too narrow for a gradient
        for name, parameter in detector.net.named_parameters():
            if sides := subspaces.dampers(grams, name):
                self.dampers[parameter] = {side: matrix.to(task.device, dtype) for side, matrix in sides.items()}
            elif name not in class_rows:
                parameter.requires_grad_(False)
        detector.fix_statistics()

    def relabel(self, task: Task, batch: Batch) -> Batch:
        return batch.teaching(self.new_rows)

    def extra_loss(self, task: Task, batch: Batch, outputs: Outputs) -> dict[str, Tensor]:
        if not self.distill_weight:
            return {}
        old = self.teacher.beside(batch.images, outputs)
        is_unlabelled = ~refit.on_objects(self.teacher.boxes(old), batch)
        confidence = self.teacher.scores(old.logits).amax(2) * is_unlabelled
        return {"distill": self.distill_weight * losses.confident_distillation(outputs, old, confidence)}

    @contextmanager
    def stepping(self, task: Task) -> Iterator[None]:
        """Damp the gradient before AdamW sees it, and then damp the step that AdamW took.

        Together that is AdamW on a matrix D, where the weight is W + O D I: W is the weight at the task's start, and
        O and I are the dampers of its output and input channels.
        """
        damped = [(weight, sides) for weight, sides in self.dampers.items() if weight.grad is not None]
        starts = [weight.data.clone() for weight, _ in damped]
        for weight, sides in damped:
            assert weight.grad is not None
            weight.grad.copy_(subspaces.damped(weight.grad, sides))
        yield
        for (weight, sides), start in zip(damped, starts, strict=True):
            step = weight.data.sub_(start)
            torch.add(start, subspaces.damped(step, sides), out=weight.data)

"""The hooks that make a method."""

from collections.abc import Iterator
from typing import Any, ClassVar

from torch import Tensor

from duet_engine.detectors.base import Batch, Detector, Outputs
from duet_engine.methods.task import Task
from duet_engine.spec import options

TRAINING_HOOKS = ("start", "prepare", "relabel", "extra_loss")


class Method:
    """Task 1 is plain training for every method, so the training hooks run from task 2 on.

    The most derived class that defines a training hook decides the training, with the options it has.
    Subclasses that add only `finish` or `experts` share its training stages.
    """

    name: ClassVar[str] = ""
    title: ClassVar[str] = ""
    version: ClassVar[int] = 1
    """Raise it when results would change. A plug-in's source stands in for it."""
    caveat: ClassVar[str] = ""
    """Shown beside the method's results."""
    keeps_state: ClassVar[bool] = False
    """`finish` fills `task.state`, so it runs after task 1 too, where it cannot change the weights."""
    merges: ClassVar[bool] = False
    """`finish` is a merge rule that the merge explorer can try on any task."""
    plain_when: ClassVar[dict[str, Any]] = {}
    """Options at which training is plain fine-tuning, and shares its stages."""
    independent: ClassVar[bool] = False
    """Training reads no earlier model."""
    rehearses: ClassVar[bool] = False
    """Training reads the images of every task so far."""
    trains: ClassVar[bool] = True

    class Options(options.Options):
        pass

    def __init__(self, **values: Any) -> None:
        self.options: Any = self.Options(**values)

    def start(self, task: Task) -> Detector:
        """The detector to train. Its head is then grown to all classes so far."""
        return task.model(task.number - 1) if task.number > 1 else blank(task)

    def prepare(self, task: Task) -> None:
        """Before the first step, and again on resuming: load a teacher, freeze layers."""

    def relabel(self, task: Task, batch: Batch) -> Batch:
        """The labels that the detection loss sees."""
        return batch

    def extra_loss(self, task: Task, batch: Batch, outputs: Outputs) -> dict[str, Tensor]:
        """Weighted terms to add to the detection loss, each a mean over the batch."""
        return {}

    def finish(self, task: Task) -> None:
        """After training, as a stage of its own: change `task.detector`, fill `task.state`."""

    def experts(self, task: Task) -> Iterator[Detector]:
        """For a method that is not one model: a detector a task, each of which answers for its task's classes."""
        raise NotImplementedError


def blank(task: Task) -> Detector:
    """The pretrained detector without its class rows."""
    detector = task.model(0)
    detector.set_classes([])
    return detector

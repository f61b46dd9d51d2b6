"""What a method's hooks can see. An earlier task's images are out of reach, but for those in a memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from duet_engine.data.class_names import class_key, class_keys, unique_names
from duet_engine.detectors.base import Batch, Detector, Outputs, Weights
from duet_engine.detectors.storage import load_detector, load_pretrained, load_tensors
from duet_engine.kernels.cuda_graphs import graphed_outputs
from duet_engine.plan.recipes import Link, MethodRecipe, Settings, continues
from duet_engine.store.workspace import Workspace

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass
class Task:
    """One task of a sequence, as a method's hooks see it."""

    device: torch.device
    batches: Callable[..., Iterator[Batch]]
    """`batches(size, augment=False, mosaic=True)`: one shuffled pass over this task's images, on the device."""
    _recipe: MethodRecipe
    _workspace: Workspace
    _pretrained: Callable[[], Path | None]
    _statistics: Path | None = None
    image_count: int = 0
    """How many training images the task has."""
    detector: Detector = field(init=False)
    """The detector being trained, or just trained."""
    state: Weights = field(default_factory=dict)
    """Tensors to keep: across a resume when set in training, and for later tasks when set in `finish`."""
    report: dict[str, Any] = field(default_factory=dict)
    """JSON values to store with the stage."""
    carried: dict[str, int] = field(default_factory=dict)
    """The bytes of each earlier file that was read."""
    fresh_classes: list[str] = field(default_factory=list)
    """Before training: the classes whose rows are new, and still random."""
    cuda_graphs: bool = False
    """Whether the networks of a training step run as CUDA graphs."""
    _graphed_teachers: list[Detector] = field(default_factory=list)

    @property
    def number(self) -> int:
        """Counted from 1."""
        return self._recipe.number

    @property
    def settings(self) -> Settings:
        return self._recipe.settings

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self._recipe.compute.precision]

    def classes(self, number: int | None = None) -> list[str]:
        """The classes that this task, or task `number`, trains on."""
        return list(self._link(number or self.number).classes)

    @property
    def keeps_classes(self) -> bool:
        """Whether the pretrained detector's own classes count as old ones."""
        return self._recipe.keep_classes

    @property
    def continues(self) -> bool:
        """Whether there are old classes: after task 1, or from the start with `keep_classes`."""
        return continues(self.number, self.keeps_classes)

    @cached_property
    def pretrained_classes(self) -> tuple[str, ...]:
        """What the starting weights detect. A backbone alone detects nothing."""
        return tuple(self.model(0).classes)

    @property
    def old_classes(self) -> list[str]:
        """They are the head's first rows."""
        kept = list(self.pretrained_classes) if self.keeps_classes else []
        learnt = [name for number in range(1, self.number) for name in self.classes(number)]
        return list(unique_names(kept + learnt))

    def model(self, number: int) -> Detector:
        """The detector as task `number` left it, on the CPU. Task 0's is the pretrained one."""
        if number == 0:
            detector = load_pretrained(self._recipe.detector.name, self._pretrained())
            self.carried["pretrained"] = sum(tensor.nbytes for tensor in detector.net.state_dict().values())
            return detector
        return load_detector(self._file(number, "model"))

    def trained(self, number: int) -> Detector:
        """The detector after task `number`'s training and before its `finish`. Not available in training."""
        return load_detector(self._file(number, "trained"))

    def kept(self, number: int) -> Weights:
        """The `state` that task `number` kept. Task 0's is what came with the pretrained weights, and may be empty."""
        if number == 0:
            if self._statistics is None:
                return {}
            self.carried["statistics"] = self._statistics.stat().st_size
            return load_tensors(self._statistics)[0]
        is_being_made = number == self.number and self._link(number).state is None
        return self.state if is_being_made else load_tensors(self._file(number, "state"))[0]

    def frozen(self, detector: Detector) -> Detector:
        """A fused copy on the device, for inference."""
        return detector.frozen(self.dtype).to(self.device)

    def teacher(self, previous: Detector | None = None) -> Detector:
        """The previous model, frozen; give it if it is loaded already.

        With `cuda_graphs`, each call of it overwrites the outputs of the last.
        """
        teacher: Any = self.frozen(previous or self.model(self.number - 1))
        if self.cuda_graphs:
            teacher.run = graphed_outputs(teacher.net, teacher.run)
            teacher.beside = graphed_outputs(teacher.net, teacher.beside)
            self._graphed_teachers.append(teacher)
        return teacher

    def stop_cuda_graphs(self) -> None:
        self.cuda_graphs = False
        while self._graphed_teachers:
            teacher = self._graphed_teachers.pop()
            del teacher.run, teacher.beside

    def forward(self, batch: Batch) -> Outputs:
        """The detector's outputs for its loss, in the stage's precision."""
        with self.precision():
            return self.detector(batch.images, batch)

    def precision(self) -> torch.autocast:
        """The context that the stage computes in."""
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def new_rows(self) -> torch.Tensor:
        """A mask of the head's rows that this task trains on."""
        own = class_keys(self.classes())
        return torch.tensor([class_key(name) in own for name in self.detector.classes], device=self.device)

    def old_rows(self) -> torch.Tensor:
        """A mask of the head's rows that earlier tasks trained on. A class that recurs is both old and new."""
        return torch.arange(len(self.detector.classes), device=self.device) < len(self.old_classes)

    def _link(self, number: int) -> Link:
        if not 1 <= number <= self.number:
            raise LookupError(f"task {self.number} cannot read task {number}")
        return self._recipe.history[number - 1]

    def _file(self, number: int, part: str) -> Path:
        stage = getattr(self._link(number), part)
        if stage is None:
            raise LookupError(f"this stage does not depend on the '{part}' of task {number}; see `Method`'s attributes")
        folder = self._workspace.stage(stage)
        path = folder.state if part == "state" else folder.weights
        if number < self.number:
            self.carried[f"{stage}/{path.name}"] = path.stat().st_size
        return path

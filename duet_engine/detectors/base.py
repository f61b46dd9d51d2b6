"""What the training loop and the methods need from a detector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]


def unit_range(images: Tensor) -> Tensor:
    """Bytes as 0 to 1. Multiplying the bytes directly is twenty times slower."""
    return images.float().mul_(1 / 255)


@dataclass(frozen=True)
class Batch:
    images: Tensor  # batch x 3 x height x width; bytes until `to`, then 0 to 1
    boxes: Tensor  # batch x most boxes x 4, as pixel corners; padding is all zero
    labels: Tensor  # batch x most boxes, as head rows
    taught: Tensor  # batch x classes: whether a class is taught as background in an image

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice) -> "Batch":
        return Batch(self.images[rows], self.boxes[rows], self.labels[rows], self.taught[rows])

    def pin_memory(self) -> "Batch":
        return Batch(*(tensor.pin_memory() for tensor in vars(self).values()))

    def to(self, device: torch.device) -> "Batch":
        moved = Batch(*(tensor.to(device, non_blocking=device.type == "cuda") for tensor in vars(self).values()))
        return replace(moved, images=unit_range(moved.images))


@dataclass(frozen=True)
class Outputs:
    """One row per prediction, in fp32. Rows line up between a teacher and its student."""

    logits: Tensor  # batch x predictions x classes
    box_logits: Tensor  # batch x predictions x 4 sides x bins
    layout: Any  # the detector's own, for decoding


class Detector(nn.Module, ABC):
    """A network whose head has one row per name in `classes`. Its weights are those of `net`."""

    version: ClassVar[int] = 1  # raise it when results would change
    variants: ClassVar[dict[str, dict[str, Any]]]  # the fields of `DetectorInfo`, by name

    net: nn.Module
    classes: list[str]

    @classmethod
    @abstractmethod
    def build(cls, name: str, shape: dict[str, Any], classes: Sequence[str]) -> Self:
        """An untrained detector. `shape` is another detector's `shape`."""

    @classmethod
    @abstractmethod
    def pretrained(cls, name: str, file: Path) -> Self:
        """Load strictly, and without running code from the file."""

    @property
    @abstractmethod
    def shape(self) -> dict[str, Any]:
        """What `build` needs besides the name and the classes."""

    @abstractmethod
    def set_classes(self, classes: Sequence[str]) -> None:
        """Give the head these rows. A class it has keeps its row; another gets a fresh one with a low prior."""

    @abstractmethod
    def class_rows(self) -> list[str]:
        """The tensors with one row per class."""

    @abstractmethod
    def is_shared(self, name: str) -> bool:
        """Whether a tensor is the backbone's or the neck's. The others are task-specific."""

    @abstractmethod
    def forward(self, images: Tensor) -> Outputs: ...

    @abstractmethod
    def loss(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        """The detection loss's parts, each a mean over the batch."""

    @abstractmethod
    def loss_scale(self, images: int) -> float:
        """What the detector's own trainer multiplies its loss by. Every added loss is scaled alike."""

    @abstractmethod
    def boxes(self, outputs: Outputs) -> Tensor:
        """batch x predictions x 4 pixel corners."""

    @abstractmethod
    def frozen(self, dtype: torch.dtype) -> Self:
        """A fused copy for inference, in `dtype`."""

    @abstractmethod
    def export(self, name: str, path: Path, images: Tensor) -> None:
        """Write the file that the detector's own library loads, once it gives our outputs on `images`."""

    def weights(self) -> Weights:
        """A copy of every tensor, on the CPU."""
        state = self.net.state_dict()
        return {
            name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, tensor in state.items()
        }

    def load(self, weights: Weights) -> None:
        self.net.load_state_dict(weights, strict=True)

    def shared_parameters(self) -> dict[str, nn.Parameter]:
        return {name: tensor for name, tensor in self.net.named_parameters() if self.is_shared(name)}

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

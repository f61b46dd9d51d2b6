"""YOLO11 and YOLOv8, with Ultralytics' layers, assigner and box loss."""

import copy
import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.modules import Conv, DWConv
from ultralytics.nn.tasks import DetectionModel, parse_model
from ultralytics.utils import ROOT, YAML
from ultralytics.utils.loss import BboxLoss
from ultralytics.utils.ops import xyxy2xywh
from ultralytics.utils.tal import TaskAlignedAssigner, dist2bbox
from ultralytics.utils.torch_utils import initialize_weights

from duet_engine.detectors.base import Batch, Detector, Outputs
from duet_engine.detectors.fused import Block, FrozenBlock, swap
from duet_engine.detectors.ultralytics_files import RELEASE, read_checkpoint, write_checkpoint
from duet_engine.errors import UserError

STRIDES = (8, 16, 32)
_GAINS = {"box": 7.5, "cls": 0.5, "dfl": 1.5}
_DEMO = "yolo11-demo"
_SIZES = {  # millions of parameters and GFLOPs, from Ultralytics' model files
    "yolo11": {"n": (2.6, 6.6), "s": (9.5, 21.7), "m": (20.1, 68.5), "l": (25.4, 87.6), "x": (57.0, 196.0)},
    "yolov8": {"n": (3.2, 8.9), "s": (11.2, 28.8), "m": (25.9, 79.3), "l": (43.7, 165.7), "x": (68.2, 258.5)},
}


def architecture(name: str) -> dict[str, Any]:
    """Ultralytics' description of a variant. The demo's is YOLO11n at half its width."""
    if name == _DEMO:
        return architecture("yolo11n") | {"scales": {"n": [0.5, 0.125, 1024]}}
    family, scale = name[:-1], name[-1]
    # By full path: given a bare name, Ultralytics prefers a file in the working folder.
    return YAML.load(ROOT / "cfg" / "models" / family.removeprefix("yolo") / f"{family}.yaml") | {"scale": scale}


@lru_cache(64)
def _anchors(sizes: tuple[tuple[int, int], ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """Each prediction's centre in cells of its level, and that level's stride."""
    with torch.inference_mode(False):
        centres = [
            torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1) + 0.5 for height, width in sizes
        ]
        strides = [torch.full((len(level), 1), float(stride)) for level, stride in zip(centres, STRIDES, strict=True)]
        return torch.cat(centres).to(device), torch.cat(strides).to(device)


def _distances(box_logits: Tensor) -> Tensor:
    """The mean of each side's distribution. Softmax over so short an axis is slow unless it comes first."""
    bins = torch.arange(box_logits.shape[-1], device=box_logits.device, dtype=box_logits.dtype)
    return (bins @ box_logits.flatten(0, -2).T.softmax(0)).view(box_logits.shape[:-1])


class Yolo(Detector):
    variants = {
        f"{family}{scale}": {"parameters": parameters, "gflops": gflops, "url": f"{RELEASE}/{family}{scale}.pt"}
        for family, scales in _SIZES.items()
        for scale, (parameters, gflops) in scales.items()
    } | {_DEMO: {"parameters": 0.8, "gflops": 2.9, "bundled": "demo/base.safetensors"}}

    def __init__(self, name: str, tower_width: int | None, classes: Sequence[str]) -> None:
        super().__init__()
        self.net = nn.Module()
        self.net.model, self._kept = parse_model(architecture(name) | {"nc": 1}, ch=3, verbose=False)
        if tower_width:
            self.head.cv3 = nn.ModuleList(_tower(tower, tower_width) for tower in self.head.cv3)
        for layer in self.net.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eps, layer.momentum = 1e-3, 0.03
        for tower in self.head.cv2:
            nn.init.constant_(tower[-1].bias, 2.0)
        swap(self.net, Conv, lambda layer: Block(layer.conv, layer.bn, layer.act))
        self.classes = []
        self.set_classes(classes)

    @classmethod
    def build(cls, name: str, shape: dict[str, Any], classes: Sequence[str]) -> Self:
        return cls(name, shape.get("tower_width"), classes)

    @classmethod
    def pretrained(cls, name: str, file: Path) -> Self:
        weights, classes = read_checkpoint(file)
        rows = next((tensor for key, tensor in weights.items() if key.endswith("cv3.0.2.weight")), None)
        detector = cls(name, None if rows is None else rows.shape[1], classes)
        own = {key: tensor.shape for key, tensor in detector.net.state_dict().items()}
        found = {key: tensor.shape for key, tensor in weights.items()}
        if wrong := sorted({key for key, _ in own.items() ^ found.items()}):
            raise UserError(
                f"{file} does not hold unfused {name} detection weights: {len(wrong)} tensors differ, such as "
                f"{wrong[0]}"
            )
        detector.load(weights)
        return detector

    @property
    def _layers(self) -> Any:
        return self.net.model

    @property
    def head(self) -> Any:
        return self._layers[-1]

    @property
    def shape(self) -> dict[str, Any]:
        """Ultralytics derives the class tower's width from the class count; ours stays as it was pretrained."""
        return {"tower_width": self.head.cv3[0][-1].in_channels}

    @torch.no_grad()
    def set_classes(self, classes: Sequence[str]) -> None:
        had = {name.casefold(): row for row, name in enumerate(self.classes)}
        kept = [(row, had[name.casefold()]) for row, name in enumerate(classes) if name.casefold() in had]
        new, old = [row for row, _ in kept], [row for _, row in kept]
        for tower, stride in zip(self.head.cv3, STRIDES, strict=True):
            last = tower[-1]
            bound = last.in_channels**-0.5
            weight = torch.empty(len(classes), last.in_channels, 1, 1).uniform_(-bound, bound).to(last.weight)
            # The prior that Ultralytics gives a head with only the fresh classes.
            prior = 5 / max(len(classes) - len(kept), 1) / (640 / stride) ** 2
            bias = torch.full((len(classes),), math.log(prior)).to(last.bias)
            weight[new], bias[new] = last.weight[old], last.bias[old]
            last.weight, last.bias, last.out_channels = nn.Parameter(weight), nn.Parameter(bias), len(classes)
        self.classes = list(classes)

    def class_rows(self) -> list[str]:
        head = len(self._layers) - 1
        return [f"model.{head}.cv3.{level}.2.{part}" for level in range(len(STRIDES)) for part in ("weight", "bias")]

    def is_shared(self, name: str) -> bool:
        return not name.startswith(f"model.{len(self._layers) - 1}.")

    def forward(self, images: Tensor) -> Outputs:
        x: Any = images.to(self.head.cv3[0][-1].weight.dtype).contiguous(memory_format=torch.channels_last)
        seen: dict[int, Tensor] = {}
        for layer in self._layers:
            if layer.f != -1:
                x = [x if source == -1 else seen[source] for source in layer.f]
            if layer is not self.head:
                x = layer(x)
            if layer.i in self._kept:
                seen[layer.i] = x
        logits = _rows([tower(level) for tower, level in zip(self.head.cv3, x, strict=True)])
        sides = _rows([tower(level) for tower, level in zip(self.head.cv2, x, strict=True)])
        layout = _anchors(tuple((level.shape[2], level.shape[3]) for level in x), images.device)
        return Outputs(logits, sides.unflatten(2, (4, -1)), layout)

    def boxes(self, outputs: Outputs) -> Tensor:
        centres, strides = outputs.layout
        return dist2bbox(_distances(outputs.box_logits), centres, xywh=False) * strides

    @torch.no_grad()
    def assign(self, outputs: Outputs, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Each prediction's target box, its target score for every class, and whether it has an object."""
        centres, strides = outputs.layout
        assigner = TaskAlignedAssigner(
            topk=10, num_classes=len(self.classes), alpha=0.5, beta=6.0, stride=list(STRIDES)
        )
        real = (batch.boxes.sum(2, keepdim=True) > 0).float()
        found = assigner(
            outputs.logits.sigmoid(), self.boxes(outputs), centres * strides, batch.labels[..., None], batch.boxes, real
        )
        return found[1], found[2], found[3]

    def loss(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        """Equal to Ultralytics' `v8DetectionLoss`, but boxes are decoded with gradients only where assigned."""
        centres, strides = outputs.layout
        boxes, scores, assigned = self.assign(outputs, batch)
        total = scores.sum().clamp(min=1)
        counted = (batch.taught[:, None] | (scores > 0)).float()
        cls = functional.binary_cross_entropy_with_logits(outputs.logits, scores, counted, reduction="sum") / total
        image, anchor = assigned.nonzero(as_tuple=True)
        sides, centres, strides = outputs.box_logits[image, anchor], centres[anchor], strides[anchor]
        box, dfl = BboxLoss(sides.shape[-1])(
            sides.flatten(1)[None],
            dist2bbox(_distances(sides), centres, xywh=False)[None],
            centres,
            (boxes[image, anchor] / strides)[None],
            scores[image, anchor][None],
            total,
            assigned[image, anchor][None],
            None,
            strides,
        )
        return {name: part * _GAINS[name] for name, part in (("box", box), ("cls", cls), ("dfl", dfl))}

    def loss_scale(self, images: int) -> float:
        return images

    def frozen(self, dtype: torch.dtype) -> Self:
        twin = copy.deepcopy(self).eval()
        swap(twin.net, Block, FrozenBlock)
        return twin.requires_grad_(False).to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def export(self, name: str, path: Path, images: Tensor) -> None:
        stock = DetectionModel(architecture(name), nc=len(self.classes), verbose=False)
        head = stock.model[-1]
        head.cv3 = nn.ModuleList(_tower(tower, self.shape["tower_width"], len(self.classes)) for tower in head.cv3)
        initialize_weights(stock)  # gives the new batch norms Ultralytics' epsilon
        stock.load_state_dict(self.weights(), strict=True)
        stock.names = dict(enumerate(self.classes))
        outputs = self.eval()(images)
        corners = self.boxes(outputs)
        write_checkpoint(stock, path, images, torch.cat([xyxy2xywh(corners), outputs.logits.sigmoid()], 2).mT)


def _rows(levels: list[Tensor]) -> Tensor:
    return torch.cat([level.flatten(2).mT for level in levels], 1).float()


def _tower(like: Any, width: int, rows: int = 1) -> nn.Sequential:
    """A class tower of the same kind as `like`, at another width."""
    if isinstance(like[0], Conv):
        stages = [Conv(like[0].conv.in_channels, width, 3), Conv(width, width, 3)]
    else:
        widths = (like[0][0].conv.in_channels, width)
        stages = [nn.Sequential(DWConv(inner, inner, 3), Conv(inner, width, 1)) for inner in widths]
    return nn.Sequential(*stages, nn.Conv2d(width, rows, 1))

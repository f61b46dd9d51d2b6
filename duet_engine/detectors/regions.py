"""Detectors with torchvision's Faster R-CNN head (Ren et al., 2015): propose regions, then classify and refine each."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.poolers import LevelMapper

from duet_engine.detectors.base import Batch, Outputs
from duet_engine.detectors.softmax import SoftmaxHead, masked_cross_entropy
from duet_engine.kernels.sampling import align_regions, samples_fast

# torchvision's values.
_ASPECT_RATIOS = (0.5, 1.0, 2.0)
_POOLED_SIDE = 7
_SAMPLES_A_CELL = 2
_SMOOTH_L1_BETA = 1 / 9

_PADDING_LABEL = -1
_PADDING_LOGIT = -30  # a score of nothing
_OBJECTNESS_DIVISOR = 16  # torchvision ranks proposals by their sigmoid, which would round the extremes to ties


@dataclass(frozen=True)
class RegionSettings:
    """The anchors, and how many regions an image has at each step."""

    anchor_sizes: tuple[tuple[int, ...], ...]  # in pixels, for each level of the pyramid
    pooled_levels: int  # regions are read from so many of the finest levels
    proposed_in_training: int
    sampled_in_training: int  # of those, for the loss
    candidates_at_test: int  # of each level, before NMS
    proposed_at_test: int


class Regions(NamedTuple):
    """The `layout` of a `RegionDetector`'s outputs. All but `boxes` are there only in training."""

    boxes: Tensor  # batch x regions x 4; padding is all zero
    labels: Tensor | None = None  # 0 for background, else the head's row + 1
    deltas: Tensor | None = None  # what would move each region onto its object
    losses: dict[str, Tensor] = {}  # the region proposal network's


def _padded(parts: list[Tensor], length: int, value: float) -> Tensor:
    """Stack the parts at one length. No step depends on a part's own, which ONNX's tracer would take as constant."""
    lengthened = [torch.cat([part, part.new_full((length, *part.shape[1:]), value)]) for part in parts]
    return torch.stack([part[:length] for part in lengthened])


def _sizes(images: Tensor) -> list[Any]:
    return [tuple(images.shape[2:])] * len(images)


class RegionDetector(SoftmaxHead, ABC):
    """A subclass gives the backbone and `net.pyramid`, then calls `add_head`.

    Box regression is the same for every class, so that a class is one row.
    """

    region_settings: ClassVar[RegionSettings]
    net: Any

    @abstractmethod
    def pyramid_maps(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """The pyramid's levels in fp32, finest first, and the backbone's last map."""

    def add_head(self, width: int) -> None:
        """For levels of `width` channels. It has no classes yet."""
        settings = self.region_settings
        no_backbone: Any = nn.Identity()
        no_backbone.out_channels = width
        pooled_levels = [str(level) for level in range(settings.pooled_levels)]
        stock = FasterRCNN(
            no_backbone,
            num_classes=2,
            rpn_anchor_generator=AnchorGenerator(settings.anchor_sizes, (_ASPECT_RATIOS,) * len(settings.anchor_sizes)),
            rpn_pre_nms_top_n_train=settings.proposed_in_training,
            rpn_post_nms_top_n_train=settings.proposed_in_training,
            rpn_pre_nms_top_n_test=settings.candidates_at_test,
            rpn_post_nms_top_n_test=settings.proposed_at_test,
            box_roi_pool=MultiScaleRoIAlign(pooled_levels, _POOLED_SIDE, _SAMPLES_A_CELL),
            box_batch_size_per_image=settings.sampled_in_training,
        )
        hidden = stock.roi_heads.box_predictor.cls_score.in_features
        stock.roi_heads.box_predictor = None  # the three layers below take its place
        self.net.rpn = stock.rpn
        self.net.roi = stock.roi_heads
        self.net.rows = nn.Linear(hidden, 1)
        self.net.background = nn.Linear(hidden, 1)
        self.net.box = nn.Linear(hidden, 4)
        self.classes = []

    def class_layers(self) -> list[str]:
        return ["rows"]

    def predictors(self) -> list[str]:
        return ["rows", "background", "box", "rpn.head.cls_logits", "rpn.head.bbox_pred"]

    def run(self, images: Tensor, batch: Batch | None) -> Outputs:
        maps, scene = self.pyramid_maps(images)
        return self._read_regions(images, maps, scene, self._propose(images, maps, batch))

    def beside(self, images: Tensor, student: Outputs) -> Outputs:
        """The teacher reads the student's regions."""
        with self.precision(images):
            maps, scene = self.pyramid_maps(images)
            return self._read_regions(images, maps, scene, student.layout)

    def _propose(self, images: Tensor, maps: list[Tensor], batch: Batch | None) -> Regions:
        """The steps of torchvision's `RegionProposalNetwork.forward`, which gives losses only in training mode."""
        rpn = self.net.rpn
        objectness_maps, delta_maps = rpn.head(maps)
        objectness_maps = [level.float() for level in objectness_maps]
        delta_maps = [level.float() for level in delta_maps]
        anchors = rpn.anchor_generator(ImageList(images, _sizes(images)), maps)
        anchors_a_level = [level[0].numel() for level in objectness_maps]
        objectness, deltas = concat_box_prediction_layers(objectness_maps, delta_maps)
        candidates = rpn.box_coder.decode(deltas.detach(), anchors).view(len(images), -1, 4)
        boxes, _ = rpn.filter_proposals(candidates, objectness / _OBJECTNESS_DIVISOR, _sizes(images), anchors_a_level)
        if batch is None:
            return Regions(_padded(boxes, self.region_settings.proposed_at_test, 0))

        truth = [
            {"boxes": corners[real], "labels": labels[real] + 1}
            for corners, labels, real in zip(batch.boxes, batch.labels, batch.real, strict=True)
        ]
        is_object, matched_boxes = rpn.assign_targets_to_anchors(anchors, truth)
        anchor_deltas = rpn.box_coder.encode(matched_boxes, anchors)
        objectness_loss, proposal_loss = rpn.compute_loss(objectness, deltas, is_object, anchor_deltas)
        boxes, _, labels, region_deltas = self.net.roi.select_training_samples(boxes, truth)
        count = self.region_settings.sampled_in_training
        return Regions(
            boxes=_padded(boxes, count, 0),
            labels=_padded(labels, count, _PADDING_LABEL),
            deltas=_padded(region_deltas, count, 0),
            losses={"objectness": objectness_loss, "proposal": proposal_loss},
        )

    def _pooled(self, images: Tensor, maps: list[Tensor], boxes: Tensor) -> Tensor:
        """regions x channels x side x side, each from the level that suits its size."""
        if not samples_fast(images):
            named_maps = {str(number): level for number, level in enumerate(maps)}
            return self.net.roi.box_roi_pool(named_maps, list(boxes), _sizes(images))
        maps = maps[: self.region_settings.pooled_levels]
        halvings = [round(math.log2(images.shape[2] / level.shape[2])) for level in maps]
        levels = LevelMapper(halvings[0], halvings[-1])(list(boxes)).view(len(images), -1)
        in_cells = boxes / 2 ** (halvings[0] + levels[..., None])
        pooled = align_regions(maps, in_cells, levels, _POOLED_SIDE, _SAMPLES_A_CELL)
        if torch.is_autocast_enabled("cpu"):  # before the head reorders them, which is then half the work
            return pooled.to(torch.get_autocast_dtype("cpu"))
        return pooled

    def _read_regions(self, images: Tensor, maps: list[Tensor], scene: Tensor, regions: Regions) -> Outputs:
        pooled = self._pooled(images, maps, regions.boxes)
        features = self.net.roi.box_head(pooled).float().unflatten(0, (len(images), -1))
        with torch.autocast(images.device.type, enabled=False):  # 16 bits would move a box by pixels
            is_padding = regions.boxes.sum(2, keepdim=True) == 0
            logits = self.classify("rows", features).masked_fill(is_padding, _PADDING_LOGIT)
            deltas = self.net.box(features)[:, :, None]
        return Outputs(logits, deltas, {"rows": features}, scene, regions, tuple(maps))

    def boxes(self, outputs: Outputs) -> Tensor:
        regions = outputs.layout.boxes
        moved = self.net.roi.box_coder.decode_single(outputs.box_logits.flatten(0, 2), regions.flatten(0, 1))
        return moved.view_as(regions)

    def targets(self, outputs: Outputs, batch: Batch) -> Tensor:
        with_background = functional.one_hot(outputs.layout.labels.clamp(min=0), len(self.classes) + 1)
        return with_background[..., 1:].float()

    def loss(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        """torchvision's `fastrcnn_loss`, with classes that may be left untaught."""
        _, labels, deltas, proposal_losses = outputs.layout
        real = labels != _PADDING_LABEL
        is_object = labels > 0
        entropies = masked_cross_entropy(outputs.logits, self.targets(outputs, batch), batch.taught[:, None])
        class_loss = entropies[real].sum()
        predicted = outputs.box_logits[:, :, 0][is_object]
        box_loss = functional.smooth_l1_loss(predicted, deltas[is_object], reduction="sum", beta=_SMOOTH_L1_BETA)
        return {"cls": class_loss / real.sum(), "box": box_loss / real.sum(), **proposal_losses}

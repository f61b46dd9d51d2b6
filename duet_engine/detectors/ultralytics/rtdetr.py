"""RT-DETR (Zhao et al., 2024), with Ultralytics' layers."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.modules import MSDeformAttn
from ultralytics.nn.tasks import RTDETRDetectionModel

from duet_engine.detectors.base import Batch, Outputs
from duet_engine.detectors.queries import (
    Layers,
    Queries,
    QueryDetector,
    QueryPairs,
    centred,
    corners,
    focal_cost,
    frame_of,
)
from duet_engine.detectors.ultralytics.layers import Architecture, model_file
from duet_engine.detectors.ultralytics.net import UltralyticsNet, described
from duet_engine.kernels.fused_blocks import swap
from duet_engine.kernels.sampling import deformable_attention, samples_fast
from duet_engine.plan.checkpoint_summary import RTDETR_HEAD

_COMMON = {"defaults": {"learning_rate": 0.0001, "batch_size": 16}, "lacks": ["box bins"]}
# Ultralytics' values.
_CLASS_COST_GAIN = 2
_VARIFOCAL_ALPHA = 0.25
_VARIFOCAL_GAMMA = 1.5


def architecture(name: str) -> Architecture:
    return model_file("rt-detr", name) | {"scale": name[-1]}


def _in_fp32(_layer: Any, _inputs: Any, output: Tensor) -> Tensor:
    """Anchors take the type of these maps, and 16 bits would move a box by pixels."""
    return output.float()


def _as_ultralytics_labels(batch: Batch, frame: Tensor) -> dict[str, Any]:
    image, column = batch.real.nonzero(as_tuple=True)
    return {
        "cls": batch.labels[image, column],
        "bboxes": centred(batch, frame)[image, column],
        "batch_idx": image,
        "gt_groups": batch.real.sum(1).tolist(),
    }


def _denoising_pairs(noised: dict[str, Any], batch: Batch, layer_count: int) -> QueryPairs:
    """Each denoising query was made from a known object, so it needs no matching."""
    device = batch.boxes.device
    image, column = batch.real.nonzero(as_tuple=True)
    query = torch.cat(noised["dn_pos_idx"]).to(device)
    objects = torch.cat([rows.repeat(noised["dn_num_group"]) for rows in noised["dn_gt_idx"]])
    layer = torch.arange(layer_count, device=device)[:, None]
    in_every_layer = torch.broadcast_tensors(layer, image[objects], query, column[objects])
    return QueryPairs(*(indices.flatten() for indices in in_every_layer))


class _Attention(nn.Module):
    """Stands in for Ultralytics' `MSDeformAttn`, under the same tensor names."""

    n_heads: int
    n_points: int  # on each level

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.sampling_offsets = stock.sampling_offsets
        self.attention_weights = stock.attention_weights
        self.value_proj = stock.value_proj
        self.output_proj = stock.output_proj

    def forward(self, queries: Tensor, boxes: Tensor, tokens: Tensor, sizes: Any, padding: Tensor | None) -> Tensor:
        """Each query samples around its box, which is a centre and a size."""
        if padding is not None or not samples_fast(queries):
            return MSDeformAttn.forward(self, queries, boxes, tokens, sizes, padding)
        cells = self.value_proj(tokens).unflatten(2, (self.n_heads, -1))
        offsets = self.sampling_offsets(queries).unflatten(2, (self.n_heads, -1, 2))
        weights = self.attention_weights(queries).unflatten(2, (self.n_heads, -1)).float().softmax(-1)
        centres, sides = boxes[:, :, None].chunk(2, -1)
        places = centres + offsets * (sides / (2 * self.n_points))
        return self.output_proj(deformable_attention(cells, sizes, places, weights))


class RtDetr(UltralyticsNet, QueryDetector):
    """Fresh rows get a prior of 0.01. Ultralytics' own grows as classes get fewer, and would swamp the old rows."""

    head_kinds = (RTDETR_HEAD,)
    custom_variant = "rtdetr-custom"
    variants = {
        "rtdetr-l": described("rtdetr-l", 33.0, 108.3, **_COMMON),
        "rtdetr-x": described("rtdetr-x", 67.5, 232.7, **_COMMON),
        custom_variant: described(custom_variant, 33.0, 108.3, url="", megabytes=0, **_COMMON),  # rtdetr-l's size
    }
    clip_norm = 10.0

    def __init__(self, name: str, shape: dict[str, Any]) -> None:
        super().__init__(name, shape)
        self._adopt_layers()
        swap(self.net, MSDeformAttn, _Attention)
        for projection in self.head.input_proj:
            projection.register_forward_hook(_in_fp32)

    @classmethod
    def usual_architecture(cls, name: str) -> Architecture:
        return architecture(name)

    def class_layers(self) -> list[str]:
        decoder_heads = [f"dec_score_head.{layer}" for layer in range(len(self.head.dec_score_head))]
        return [f"{self.head_name}.{name}" for name in ("denoising_class_embed", "enc_score_head", *decoder_heads)]

    def predictors(self) -> list[str]:
        decoder_heads = [f"dec_bbox_head.{layer}" for layer in range(len(self.head.dec_bbox_head))]
        box_layers = [f"{self.head_name}.{name}.layers.2" for name in ("enc_bbox_head", *decoder_heads)]
        return self.class_layers() + box_layers

    def run(self, images: Tensor, batch: Batch | None) -> Outputs:
        maps, scene = self.trunk(images)
        frame = frame_of(images)
        head = self.head
        head.nc = len(self.classes)
        head.shapes = []  # the anchors it remembers may be on another device

        features = []
        with head.dec_score_head[-1].register_forward_pre_hook(lambda _layer, inputs: features.append(inputs[0])):
            results = head(maps, _as_ultralytics_labels(batch, frame) if batch else None)
        if not head.training:
            _detections, results = results
        *tensors, noised = results
        boxes, logits, encoder_boxes, encoder_logits = (tensor.float() for tensor in tensors)

        count = encoder_boxes.shape[1]  # of ordinary queries; denoising ones come before them
        denoising = None
        if noised and batch:
            noised_layers = Layers(logits[:, :, :-count], boxes[:, :, :-count])
            denoising = noised_layers, _denoising_pairs(noised, batch, len(boxes))
        layers = Layers(
            logits=torch.cat([encoder_logits[None], logits[:, :, -count:]]),
            boxes=torch.cat([encoder_boxes[None], boxes[:, :, -count:]]),
        )
        last_features = {self.class_layers()[-1]: features[0][:, -count:]}
        return self.assemble(Queries(frame, layers, denoising), last_features, scene, tuple(maps))

    def class_cost(self, logits: Tensor) -> Tensor:
        return _CLASS_COST_GAIN * focal_cost(logits)

    def class_loss(self, logits: Tensor, matched: Tensor, overlap: Tensor, taught: Tensor, objects: float) -> Tensor:
        """The varifocal loss (Zhang et al., 2021): a matched query's target is its IoU, and so is its weight."""
        background_weight = _VARIFOCAL_ALPHA * logits.sigmoid() ** _VARIFOCAL_GAMMA * (1 - matched) * taught
        weight = background_weight + overlap
        return (functional.binary_cross_entropy_with_logits(logits, overlap, reduction="none") * weight).sum() / objects

    def stock(self, architecture: Architecture) -> Any:
        return RTDETRDetectionModel(architecture, architecture.get("channels", 3), len(self.classes), verbose=False)

    def stock_predictions(self, head: Any, maps: list[Tensor], images: Tensor) -> tuple[Tensor, Tensor]:
        head.shapes = []  # the anchors in a file may have been rounded to fp16
        _detections, (boxes, logits, *_) = head(maps)
        return logits[0].sigmoid(), corners(boxes[0]) * frame_of(images)

"""DETR and Deformable DETR, with the layers of the transformers library."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

from duet_engine.data.class_names import unique_names
from duet_engine.detectors.agreement import check_export
from duet_engine.detectors.base import Batch, Outputs, Weights
from duet_engine.detectors.huggingface.model_folders import (
    HubNet,
    choose_attention,
    configuration,
    library,
    normalised,
    read_config,
    read_model,
    write_model,
)
from duet_engine.detectors.queries import (
    FOCAL_ALPHA,
    FOCAL_GAMMA,
    Layers,
    Queries,
    QueryDetector,
    corners,
    focal_cost,
    frame_of,
)
from duet_engine.detectors.softmax import SoftmaxHead, masked_cross_entropy
from duet_engine.errors import UserError
from duet_engine.kernels.fused_blocks import FixedNorm, swap
from duet_engine.kernels.sampling import deformable_attention, samples_fast

_COMMON = {
    "extra": "transformers",
    "native": "folder",
    "licence": "Apache-2.0",
    "lacks": ["box bins"],
    "defaults": {"learning_rate": 0.0002, "batch_size": 16, "mosaic": 0.0},
}
_RATE_SHARES = {  # by a part of the parameter's name
    ".backbone.": 0.01,  # at the papers' tenth, it loses its features on a small dataset
    ".reference_points.": 0.1,  # these two as in Deformable DETR's paper
    ".sampling_offsets.": 0.1,
    ".input_proj": 4,  # it must learn to pass on what tells the new classes apart
    "rows.": 50,  # fresh rows have far to go in a short training
    "background.": 50,
}
CLASS_GAIN = 5  # DETR's is 1, at which the box losses leave new classes unlearnt in a short training
_DECODER_PARTS = ("model.decoder.", "model.query_position_embeddings.", "model.reference_points.")


class _HubDetr(HubNet, QueryDetector, ABC):
    """`net` has the library's `model`, and one `rows` and one `box` head whatever the library ties or repeats."""

    model_type: ClassVar[str]  # in `config.json`
    model_class: ClassVar[str]  # in the library

    def __init__(self, stock: Any, shape: dict[str, Any]) -> None:
        """`stock` is the library's own detector, whose layers this takes over."""
        super().__init__(shape)
        self.net.model = stock.model
        self._take_heads(stock)
        for norm_kind in {type(layer) for layer in stock.modules() if hasattr(layer, "running_var")}:
            swap(self.net, norm_kind, FixedNorm)
        self.classes = [str(name) for _, name in sorted(stock.config.id2label.items())]

    @abstractmethod
    def _take_heads(self, stock: Any) -> None:
        """Give `net` the library's heads."""

    @abstractmethod
    def _stock_heads(self) -> Weights:
        """The heads' tensors under the library's names."""

    @abstractmethod
    def _stock_scores(self, logits: Tensor) -> Tensor:
        """Our `scores`, from the library's logits."""

    @abstractmethod
    def _decode(self, decoded: Any, earlier: list[Tensor]) -> tuple[Tensor, Tensor | float]:
        """The features of the `earlier` decoder layers and the last, and what to add to their box logits."""

    @classmethod
    def _stock(cls, shape: dict[str, Any], classes: Sequence[str]) -> Any:
        names = {"id2label": dict(enumerate(classes)), "label2id": {name: row for row, name in enumerate(classes)}}
        with library() as transformers:
            return getattr(transformers, cls.model_class)(configuration(shape["config"] | names))

    @classmethod
    def build(cls, name: str, shape: dict[str, Any], classes: Sequence[str]) -> Self:
        return cls(cls._stock(shape, classes), shape)

    @classmethod
    def pretrained(cls, name: str, path: Path) -> Self:
        stock, shape = read_model(path, name, {cls.model_type: cls.model_class}, dropout=0.0)
        if shape["config"].get("with_box_refine"):
            raise UserError(f"{path} has box refinement or two stages; only the plain {name} is supported")
        detector = cls(stock, shape).train()
        detector.set_classes(unique_names(detector.classes))  # COCO's unused ids are all called N/A
        return detector

    @classmethod
    def pretrained_classes(cls, name: str, path: Path) -> list[str]:
        name_of_row = read_config(path, name, [cls.model_type]).get("id2label")
        if not (isinstance(name_of_row, dict) and all(row.isdecimal() for row in name_of_row)):
            return super().pretrained_classes(name, path)  # the library makes names up, or says what is wrong
        return list(unique_names([str(name_of_row[row]) for row in sorted(name_of_row, key=int)]))

    def class_layers(self) -> list[str]:
        return ["rows"]

    def predictors(self) -> list[str]:
        return ["rows", "box.layers.2"]

    def is_shared(self, name: str) -> bool:
        return name.startswith("model.") and not name.startswith(_DECODER_PARTS)

    def rate_share(self, name: str) -> float:
        for part, share in _RATE_SHARES.items():
            if part in name:
                return share
        return 1

    def run(self, images: Tensor, batch: Batch | None) -> Outputs:
        model = self.net.model
        choose_attention(model, images)
        results = []  # the backbone's, then each decoder layer's
        with ExitStack() as hooks:
            for layer in (model.backbone, *model.decoder.layers):
                hooks.enter_context(layer.register_forward_hook(lambda _layer, _inputs, result: results.append(result)))
            decoded = model(normalised(images, self.shape["colours"]))
        maps_and_masks, *earlier_layers, _last_layer = results
        scene, _mask = maps_and_masks[-1]

        features, offset = self._decode(decoded, earlier_layers if batch else [])  # only the loss needs them
        with torch.autocast(images.device.type, enabled=False):  # 16 bits would move a box by pixels
            features = features.float()
            layers = Layers(self.classify("rows", features), (self.net.box(features) + offset).sigmoid())
        return self.assemble(Queries(frame_of(images), layers), {"rows": features[-1]}, scene)

    @torch.no_grad()
    def export(self, name: str, path: Path, images: Tensor) -> None:
        stock = self._stock(self.shape, self.classes)
        without_heads = {key: tensor for key, tensor in self.weights().items() if key.startswith("model.")}
        stock.load_state_dict(without_heads | self._stock_heads(), strict=True)
        processor = {
            "image_processor_type": self.model_class.replace("ForObjectDetection", "ImageProcessor"),
            "size": {"height": images.shape[2], "width": images.shape[3]},
            "do_pad": False,
            **self.shape["colours"],
        }

        def check(loaded: Any) -> None:
            predictions = loaded(normalised(images, self.shape["colours"]))
            boxes = corners(predictions.pred_boxes) * frame_of(images)
            check_export(self, images, self._stock_scores(predictions.logits), boxes, path)

        write_model(stock, path, processor, check)


def _part_of(layer: nn.Linear, rows: slice) -> nn.Linear:
    part = nn.Linear(layer.in_features, 1)
    part.weight = nn.Parameter(layer.weight.detach()[rows].clone())
    part.bias = nn.Parameter(layer.bias.detach()[rows].clone())
    return part


class Detr(_HubDetr, SoftmaxHead):
    """DETR (Carion et al., 2020), whose last class row, "no object", becomes `net.background`."""

    variants = {
        "detr": {"parameters": 41.5, "gflops": 76.0, "hub": "facebook/detr-resnet-50", "megabytes": 167, **_COMMON}
    }
    model_type = "detr"
    model_class = "DetrForObjectDetection"

    def _take_heads(self, stock: Any) -> None:
        self.net.box = stock.bbox_predictor
        self.net.rows = _part_of(stock.class_labels_classifier, slice(-1))
        self.net.background = _part_of(stock.class_labels_classifier, slice(-1, None))

    def _stock_heads(self) -> Weights:
        return {
            "class_labels_classifier.weight": torch.cat([self.net.rows.weight, self.net.background.weight]),
            "class_labels_classifier.bias": torch.cat([self.net.rows.bias, self.net.background.bias]),
            **self.net.box.state_dict(prefix="bbox_predictor."),
        }

    def _stock_scores(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)[..., :-1]

    def _decode(self, decoded: Any, earlier: list[Tensor]) -> tuple[Tensor, Tensor | float]:
        """The library's `auxiliary_loss` gives these too, but it normalises between layers, which changes the model."""
        normalised_layers = [self.net.model.decoder.layernorm(features) for features in earlier]
        return torch.stack([*normalised_layers, decoded.last_hidden_state]), 0.0

    def predictors(self) -> list[str]:
        return [*super().predictors(), "background"]

    def prior(self, layer: str, fresh: int) -> float:
        """The pretrained "no object" row already keeps a fresh row's score low."""
        return 0

    def class_cost(self, logits: Tensor) -> Tensor:
        return -self.scores(logits)

    def class_loss(self, logits: Tensor, matched: Tensor, overlap: Tensor, taught: Tensor, objects: float) -> Tensor:
        no_object_weight = self.shape["config"]["eos_coefficient"]
        weight = matched.sum(-1).clamp(min=no_object_weight)
        return CLASS_GAIN * (masked_cross_entropy(logits, matched, taught) * weight).sum() / weight[0].sum()


class _Sampler(nn.Module):
    """Stands in for the library's `MultiScaleDeformableAttention`, and is called with its arguments."""

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, *arguments: Any) -> Tensor:
        cells, _, sizes, _, places, weights, _ = arguments
        if not samples_fast(cells):
            return self.stock(*arguments)
        return deformable_attention(cells, sizes, places.flatten(3, 4), weights.flatten(3))


class DeformableDetr(_HubDetr):
    """Deformable DETR (Zhu et al., 2021), whose decoder layers all share one pair of heads."""

    variants = {
        "deformable-detr": {
            "parameters": 40.1,
            "gflops": 154.0,
            "hub": "SenseTime/deformable-detr",
            "megabytes": 161,
            **_COMMON,
        }
    }
    model_type = "deformable_detr"
    model_class = "DeformableDetrForObjectDetection"

    def __init__(self, stock: Any, shape: dict[str, Any]) -> None:
        super().__init__(stock, shape)
        swap(self.net, type(stock.model.encoder.layers[0].self_attn.attn), _Sampler)

    def _take_heads(self, stock: Any) -> None:
        self.net.rows = stock.class_embed[0]
        self.net.box = stock.bbox_embed[0]
        points = stock.model.encoder.get_reference_points  # traced for ONNX they come out in fp64, which cannot run
        stock.model.encoder.get_reference_points = lambda *given, **named: points(*given, **named).float()

    def _stock_heads(self) -> Weights:
        heads: Weights = {}
        for layer in range(self.shape["config"]["decoder_layers"]):
            heads |= self.net.rows.state_dict(prefix=f"class_embed.{layer}.")
            heads |= self.net.box.state_dict(prefix=f"bbox_embed.{layer}.")
        return heads

    def _stock_scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def _decode(self, decoded: Any, earlier: list[Tensor]) -> tuple[Tensor, Tensor | float]:
        """A box's centre is predicted relative to its query's reference point, and its size outright."""
        centres = decoded.init_reference_points.float().logit(1e-5)
        return torch.stack([*earlier, decoded.last_hidden_state]), functional.pad(centres, (0, 2))

    def class_cost(self, logits: Tensor) -> Tensor:
        return focal_cost(logits)

    def class_loss(self, logits: Tensor, matched: Tensor, overlap: Tensor, taught: Tensor, objects: float) -> Tensor:
        counted = taught | (matched > 0)
        return (sigmoid_focal_loss(logits, matched, FOCAL_ALPHA, FOCAL_GAMMA) * counted).sum() / objects

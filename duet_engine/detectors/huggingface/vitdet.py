"""ViTDet (Li et al., 2022): a plain ViT, a simple feature pyramid, and torchvision's Faster R-CNN head."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn
from torch.nn import functional

from duet_engine.detectors.base import fixed_randomness
from duet_engine.detectors.huggingface.model_folders import (
    HubNet,
    choose_attention,
    configuration,
    library,
    normalised,
    read_config,
    read_model,
)
from duet_engine.detectors.regions import RegionDetector, RegionSettings

_MODEL_CLASSES = {"dinov2": "Dinov2Model", "vit": "ViTModel"}
_STRIDE = 16  # of the ViT's grid
_SCALES = (2, 1, 0.5)  # of the pyramid's levels, relative to that grid
_WIDEST_PYRAMID = 256  # the paper's, for ViT-B; a narrower ViT gets a third of its own width, too
_VIT_RATE_SHARE = 0.03  # it is the only pretrained part


def _pyramid_level(channels: int, width: int, scale: float) -> nn.Sequential:
    return nn.Sequential(
        nn.ConvTranspose2d(channels, channels, 2, 2) if scale > 1 else nn.MaxPool2d(round(1 / scale)),
        nn.Conv2d(channels, width, 1, bias=False),
        nn.GroupNorm(1, width),
        nn.Conv2d(width, width, 3, padding=1, bias=False),
        nn.GroupNorm(1, width),
    )


class VitDet(HubNet, RegionDetector):
    """Only the ViT is pretrained, so it starts with no classes."""

    variants = {
        "vitdet": {
            "parameters": 30.9,
            "gflops": 128.0,
            "hub": "facebook/dinov2-small",
            "megabytes": 88,
            "extra": "transformers",
            "licence": "Apache-2.0",
            "lacks": ["box bins", "pretrained classes"],
            "defaults": {"learning_rate": 0.0003, "batch_size": 16, "mosaic": 0.0},
        }
    }
    stretches = True
    region_settings = RegionSettings(
        anchor_sizes=((32, 48), (80, 128), (200, 320)),
        pooled_levels=len(_SCALES),
        proposed_in_training=500,
        sampled_in_training=128,
        candidates_at_test=300,
        proposed_at_test=100,
    )

    def __init__(self, vit: Any, shape: dict[str, Any], classes: Sequence[str]) -> None:
        super().__init__(shape)
        vit.pooler = None  # DDP wants every parameter to be used
        vit.embeddings.mask_token = None
        channels = vit.config.hidden_size
        width = min(channels // 3, _WIDEST_PYRAMID)
        self.net.vit = vit
        self.net.pyramid = nn.ModuleList(_pyramid_level(channels, width, scale) for scale in _SCALES)
        self.add_head(width)
        self.set_classes(classes)

    @classmethod
    def build(cls, name: str, shape: dict[str, Any], classes: Sequence[str]) -> Self:
        with library() as transformers:
            vit = transformers.AutoModel.from_config(configuration(shape["config"]))
        return cls(vit, shape, classes)

    @classmethod
    def pretrained(cls, name: str, path: Path) -> Self:
        vit, shape = read_model(path, name, _MODEL_CLASSES, unused=("pooler.",))
        with fixed_randomness():
            return cls(vit, shape, []).train()

    @classmethod
    def pretrained_classes(cls, name: str, path: Path) -> list[str]:
        read_config(path, name, _MODEL_CLASSES)
        return []

    def is_shared(self, name: str) -> bool:
        return name.startswith(("vit.", "pyramid."))

    def rate_share(self, name: str) -> float:
        return _VIT_RATE_SHARE if name.startswith("vit.") else 1

    def pyramid_maps(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """A ViT with patches of another size sees the image resized to the same grid."""
        rows, columns = (side // _STRIDE for side in images.shape[2:])
        choose_attention(self.net.vit, images)
        patch = self.net.vit.config.patch_size
        if patch != _STRIDE:
            images = functional.interpolate(images, [rows * patch, columns * patch], mode="bilinear")
        tokens = self.net.vit(normalised(images, self.shape["colours"]), interpolate_pos_encoding=True)[0]
        patches = tokens[:, -rows * columns :]  # the class token comes first
        scene = patches.unflatten(1, [rows, columns]).permute(0, 3, 1, 2)
        return [level(scene).float() for level in self.net.pyramid], scene

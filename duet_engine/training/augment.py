"""Ultralytics' default augmentation, with mosaic, scale, shift and flip done in one resampling of each tile."""

from typing import NamedTuple

import cv2
import numpy as np

GREY = 114
SCALE, SHIFT, FLIP = 0.5, 0.1, 0.5
HUE, SATURATION, VALUE = 0.015, 0.7, 0.4
_LEVELS = np.arange(256.0)


class Tile(NamedTuple):
    image: np.ndarray
    boxes: np.ndarray  # corners in the image's pixels
    labels: np.ndarray


def compose(tiles: list[Tile], out: np.ndarray, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
    """Draw one tile, or a mosaic of four, into the square `out`, and give the boxes and labels that remain.

    Without `rng` the one tile is only centred.
    """
    size = len(out)
    zoom, centre = (
        (rng.uniform(1 - SCALE, 1 + SCALE), rng.uniform(0.5 - SHIFT, 0.5 + SHIFT, 2) * size)
        if rng
        else (1.0, np.full(2, size / 2))
    )
    flip = bool(rng and rng.random() < FLIP)
    meet = rng.uniform(-size / 2, size / 2, 2) if rng and len(tiles) > 1 else np.zeros(2)
    out[:] = GREY
    boxes, labels = [], []
    for place, tile in enumerate(tiles):
        extent = np.array(tile.image.shape[1::-1])
        corner = meet - extent * (1 - place % 2, 1 - place // 2) if len(tiles) > 1 else -(extent // 2)
        origin = centre + zoom * corner
        low = np.rint(np.maximum(origin, centre - zoom * size)).clip(0, size).astype(int)  # a mosaic is 2 sizes wide
        high = np.rint(np.minimum(origin + zoom * extent, centre + zoom * size)).clip(0, size).astype(int)
        if (high <= low).any():
            continue
        width, height = (high - low).tolist()
        x, y = origin - low + (zoom - 1) / 2  # OpenCV's pixel centres are at whole numbers
        warp = np.array([[-zoom, 0, width - 1 - x] if flip else [zoom, 0, x], [0, zoom, y]])
        left = size - high[0] if flip else low[0]
        out[low[1] : high[1], left : left + width] = cv2.warpAffine(
            tile.image, warp, (width, height), borderMode=cv2.BORDER_REPLICATE
        )
        whole = tile.boxes * zoom + np.tile(origin, 2)
        shown = whole.clip(np.tile(low, 2), np.tile(high, 2))
        sides = shown[:, 2:] - shown[:, :2]
        short, long = sides.min(axis=1), sides.max(axis=1)
        kept = (
            (short > 2) & (long < 100 * short) & (sides.prod(axis=1) > 0.1 * (whole[:, 2:] - whole[:, :2]).prod(axis=1))
        )
        if flip:
            shown[:, [0, 2]] = size - shown[:, [2, 0]]
        boxes.append(shown[kept])
        labels.append(tile.labels[kept])
    if rng:
        _recolour(out, rng)
    return (np.concatenate(boxes), np.concatenate(labels)) if boxes else (np.zeros((0, 4)), np.zeros(0, int))


def _recolour(image: np.ndarray, rng: np.random.Generator) -> None:
    hue, saturation, value = rng.uniform(-1, 1, 3) * (HUE, SATURATION, VALUE)
    table = np.stack([(_LEVELS + hue * 180) % 180, _LEVELS * (1 + saturation), _LEVELS * (1 + value)], -1)
    changed = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table.clip(0, 255).astype(np.uint8)[None])
    cv2.cvtColor(changed, cv2.COLOR_HSV2RGB, dst=image)

"""Training batches. Each is a function of the seed, the epoch and its position, whoever makes it and whenever."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from duet_engine.data.boxes import PLAIN
from duet_engine.detectors.base import Batch
from duet_engine.training.augment import Tile, compose
from duet_engine.training.pixels import Pixels


@dataclass(frozen=True)
class Order:
    """What one batch is made of."""

    epoch: int
    images: list[int]
    augment: bool
    mosaic: bool


class Batches:
    def __init__(self, pixels: Pixels, classes: Sequence[str], seed: Sequence[int]) -> None:
        self.pixels, self._seed = pixels, list(seed)
        boxes = pixels.images.boxes.only(classes)
        unlabelled, boxes = boxes[boxes.kind != PLAIN], boxes[boxes.kind == PLAIN]
        self._taught = np.ones((len(pixels), len(classes)), bool)
        self._taught[unlabelled.image, unlabelled.label] = False
        self._corners = boxes.xyxy * np.tile(pixels.sizes / pixels.images.sizes, 2)[boxes.image]
        self._labels, self._starts = boxes.label, np.searchsorted(boxes.image, np.arange(len(pixels) + 1))

    def orders(self, epoch: int, size: int, augment: bool, mosaic: bool, rank: int = 0, world: int = 1) -> list[Order]:
        """One epoch for process `rank`. The last batch is filled up so that no process is left without images."""
        shuffled = np.random.default_rng([*self._seed, epoch]).permutation(len(self.pixels))
        shuffled = np.resize(shuffled, -(-len(shuffled) // world) * world)
        starts = range(0, len(shuffled), size)
        return [
            Order(epoch, shuffled[start : start + size][rank::world].tolist(), augment, augment and mosaic)
            for start in starts
        ]

    def _tile(self, index: int) -> Tile:
        rows = slice(self._starts[index], self._starts[index + 1])
        return Tile(self.pixels[index], self._corners[rows], self._labels[rows])

    def __getitem__(self, order: Order) -> Batch:
        size = self.pixels.size
        images = np.empty((len(order.images), size, size, 3), np.uint8)
        found, taught = [], []
        for out, index in zip(images, order.images, strict=True):
            rng = np.random.default_rng([*self._seed, order.epoch, 1 + index])
            chosen = [index, *rng.integers(len(self.pixels), size=3).tolist()] if order.mosaic else [index]
            found.append(compose([self._tile(tile) for tile in chosen], out, rng if order.augment else None))
            taught.append(self._taught[chosen].all(axis=0))
        most = max(len(labels) for _, labels in found)
        boxes, classes = np.zeros((len(images), most, 4), np.float32), np.zeros((len(images), most), np.int64)
        for row, (corners, labels) in enumerate(found):
            boxes[row, : len(labels)], classes[row, : len(labels)] = corners, labels
        return Batch(
            torch.from_numpy(images).permute(0, 3, 1, 2), *map(torch.from_numpy, (boxes, classes, np.array(taught)))
        )

    def load(self, orders: Iterable[Order], workers: int, pin: bool = False) -> Iterable[Batch]:
        """Made in this thread, or ahead of time by `workers` processes."""
        if not workers:
            return map(self.__getitem__, orders)
        source: Any = self
        return DataLoader(
            source, None, sampler=orders, num_workers=workers, pin_memory=pin, generator=torch.Generator()
        )

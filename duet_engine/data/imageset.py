"""Labelled images, and the datasets they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import xxhash

from duet_engine.data.boxes import PLAIN, Boxes
from duet_engine.files import digest

_ARRAYS = ("sizes", "contents", "orientations")


@dataclass(frozen=True)
class ImageSet:
    paths: list[str]
    sizes: np.ndarray  # width and height of the frame that the boxes are drawn in
    contents: np.ndarray  # a hash of each file; 0 for one that is missing or unreadable
    orientations: np.ndarray  # the EXIF orientation that turns the stored pixels into that frame
    boxes: Boxes

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.boxes.classes

    def take(self, rows: np.ndarray) -> "ImageSet":
        """The images at `rows`, given as distinct positions or as a mask."""
        rows = np.arange(len(self))[rows]
        position = np.full(len(self), -1, np.int32)
        position[rows] = np.arange(len(rows))
        image = position[self.boxes.image]
        kept = np.flatnonzero(image >= 0)
        boxes = replace(self.boxes, image=image)[kept[np.argsort(image[kept], kind="stable")]]
        paths = [self.paths[row] for row in rows.tolist()]
        return ImageSet(paths, self.sizes[rows], self.contents[rows], self.orientations[rows], boxes)

    def holding(self, classes: Sequence[str]) -> np.ndarray:
        """A mask of the images with a box of `classes` that counts."""
        boxes = self.boxes.only(classes)
        return np.bincount(boxes.image[boxes.kind == PLAIN], minlength=len(self)) > 0

    def for_task(self, classes: Sequence[str]) -> "ImageSet":
        """What a task trains on: the images that hold one of its classes, with only those labelled."""
        boxes = self.boxes.only(classes)
        return replace(self, boxes=boxes[boxes.kind == PLAIN]).take(self.holding(classes))

    @classmethod
    def join(cls, parts: Sequence["ImageSet"]) -> Self:
        starts = np.cumsum([0, *map(len, parts)], dtype=np.int32)
        boxes = [replace(part.boxes, image=part.boxes.image + at) for part, at in zip(parts, starts, strict=False)]
        sizes, contents, orientations = (np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS)
        return cls([path for part in parts for path in part.paths], sizes, contents, orientations, Boxes.join(boxes))

    def pixel_digest(self) -> str:
        """Names what a detector sees, wherever the files lie."""
        return _hash(self.sizes, self.contents, self.orientations)

    def digest(self) -> str:
        """Names the pixels and the labels."""
        boxes = self.boxes
        return digest([self.pixel_digest(), self.classes, _hash(boxes.image, boxes.label, boxes.xyxy, boxes.kind)])

    def save(self, path: Path, header: dict[str, Any] | None = None, **arrays: np.ndarray) -> None:
        own = {name: getattr(self, name) for name in _ARRAYS}
        self.boxes.save(path, {"paths": self.paths, **(header or {})}, **own, **arrays)

    @classmethod
    def load(cls, path: Path) -> tuple[Self, dict[str, Any], dict[str, np.ndarray]]:
        boxes, header, arrays = Boxes.load(path)
        sizes, contents, orientations = (arrays.pop(name) for name in _ARRAYS)
        return cls(header["paths"], sizes, contents, orientations, boxes), header, arrays


def _hash(*arrays: np.ndarray) -> str:
    return xxhash.xxh3_128_hexdigest(b"".join(array.tobytes() for array in arrays))[:20]


class Problem(NamedTuple):
    file: str
    line: int | None
    message: str
    image: str | None = None

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.message}"


@dataclass(frozen=True)
class Dataset:
    format: str
    images: ImageSet
    splits: dict[str, np.ndarray]
    attributes: dict[str, list[str]]  # a value per image; "" where it has none
    problems: list[Problem]
    category_ids: dict[str, str] = field(default_factory=dict)  # COCO's, for detections that give only ids

    def summary(self) -> dict[str, Any]:
        """The JSON of `duet inspect`."""
        splits = {}
        for name, rows in self.splits.items():
            counts = self.images.take(rows).boxes.counts()
            splits[name] = {"images": len(rows), "boxes": {name: count for name, count in counts.items() if count}}
        problems = [{"file": item.file, "line": item.line, "message": item.message} for item in self.problems]
        return {"format": self.format, "splits": splits, "problems": problems}

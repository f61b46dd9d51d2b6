"""The one array-backed box type, for labels and for detections."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from duet_engine.errors import UserError
from duet_engine.files import atomic, check_format

FORMAT = 1
PLAIN, DIFFICULT, CROWD = 0, 1, 2
_COLUMNS = ("image", "label", "xyxy", "score", "kind")


@dataclass(frozen=True)
class Boxes:
    classes: tuple[str, ...]
    image: np.ndarray  # position in the image set
    label: np.ndarray  # position in `classes`
    xyxy: np.ndarray  # pixels
    score: np.ndarray  # 1 for labels
    kind: np.ndarray  # PLAIN, DIFFICULT or CROWD

    @classmethod
    def of(cls, classes: Sequence[str], image: Any, label: Any, xyxy: Any, score: Any = 1, kind: Any = PLAIN) -> Self:
        count = len(image)
        corners = np.asarray(xyxy).reshape(count, 4)
        return cls(
            tuple(classes),
            np.asarray(image, np.int32),
            np.asarray(label, np.int32),
            corners if corners.dtype == np.float32 else corners.astype(np.float64),
            np.broadcast_to(np.asarray(score, np.float64), count),
            np.broadcast_to(np.asarray(kind, np.uint8), count),
        )

    @classmethod
    def join(cls, parts: Sequence["Boxes"]) -> Self:
        """All boxes of `parts`, with classes joined by name."""
        classes = unique_names([name for part in parts for name in part.classes])
        parts = [part.only(classes) for part in parts]
        return cls(classes, *(np.concatenate([getattr(part, column) for part in parts]) for column in _COLUMNS))

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: Any) -> "Boxes":
        return Boxes(self.classes, *(getattr(self, column)[rows] for column in _COLUMNS))

    def only(self, classes: Sequence[str]) -> "Boxes":
        """The boxes of `classes`, numbered in that order. Names match whatever their case."""
        position = {name.casefold(): index for index, name in enumerate(classes)}
        label = np.array([position.get(name.casefold(), -1) for name in self.classes], np.int32)[self.label]
        renamed, kept = replace(self, classes=tuple(classes), label=label), label >= 0
        return renamed if kept.all() else renamed[kept]

    def by_image(self) -> "Boxes":
        return self[self.image.argsort(kind="stable")]

    def counts(self) -> dict[str, int]:
        return dict(zip(self.classes, np.bincount(self.label, minlength=len(self.classes)).tolist(), strict=True))

    def save(self, path: Path, header: dict[str, Any] | None = None, **arrays: Any) -> None:
        """Write the boxes, with a JSON header and further arrays of the caller's."""
        text = json.dumps({"format": FORMAT, "classes": self.classes, **(header or {})}).encode()
        columns: dict[str, Any] = {column: getattr(self, column) for column in _COLUMNS}
        with atomic(path) as file:
            np.savez(file, header=np.frombuffer(text, np.uint8), **columns, **arrays)

    @classmethod
    def load(cls, path: Path) -> tuple[Self, dict[str, Any], dict[str, np.ndarray]]:
        """The boxes, header and further arrays that `save` wrote."""
        try:
            with path.open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
            header = json.loads(arrays.pop("header").tobytes())
        except (BadZipFile, EOFError, KeyError, ValueError):
            raise UserError(f"{path} is damaged. Run the experiment again to remake it.") from None
        check_format(header["format"], FORMAT, path)
        return cls(tuple(header["classes"]), *(arrays.pop(column) for column in _COLUMNS)), header, arrays


def unique_names(names: Sequence[str]) -> tuple[str, ...]:
    """The first spelling of each name; names that differ only by case are one class."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(name.casefold(), name)
    return tuple(first.values())

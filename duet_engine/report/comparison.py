"""Several checkpoints' detections on one domain's test images: what each hit and missed, and orders to see them in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duet_engine.data.boxes import PLAIN, Boxes
from duet_engine.data.imageset import ImageSet
from duet_engine.metrics.ap import IOU_50
from duet_engine.metrics.matching import FALSE_ALARM, HIT, IGNORED, Matches, match
from duet_engine.store.workspace import Workspace

LEAST_CONFIDENCE = 0.01  # the viewer's floor; scores use everything stored
USUAL_CONFIDENCE = 0.1  # a merged model ranks well but scores low, so the customary 0.25 would hide much of it
MISS, TRUTH, UNJUDGED = 3, 4, 5
MARKS = {HIT: "hit", FALSE_ALARM: "false alarm", MISS: "miss", IGNORED: "ignored"}
MARK_COLOURS = {
    HIT: "#19C993",
    FALSE_ALARM: "#FF6B3D",
    MISS: "#FFD23F",
    IGNORED: "#B8BEC7",
    TRUTH: "#56B4E9",
    UNJUDGED: "#56B4E9",
}
MARK_DASHES = {FALSE_ALARM: (4.0, 2.0), MISS: (1.0, 1.5), IGNORED: (5.0, 2.0, 1.0, 2.0)}
MARK_SIGNS = {HIT: "✓ ", FALSE_ALARM: "✗ ", MISS: "? ", IGNORED: "– "}


class Mark(NamedTuple):
    """A box to draw."""

    corners: tuple[float, ...]
    kind: int
    name: str
    score: float | None = None

    @property
    def text(self) -> str:
        return f"{MARK_SIGNS.get(self.kind, '')}{self.name}{'' if self.score is None else f' {self.score:.2f}'}"


def marks_of(boxes: Boxes, kinds: Sequence[int], scored: bool) -> list[Mark]:
    rows = zip(boxes.xyxy.tolist(), kinds, boxes.label.tolist(), boxes.score.tolist(), strict=True)
    return [
        Mark(tuple(corners), int(kind), boxes.classes[label], score if scored else None)
        for corners, kind, label, score in rows
    ]


def rows_of(boxes: Boxes, image: int, wanted: np.ndarray | None = None) -> np.ndarray:
    """The positions of an image's boxes, of the `wanted` classes. `boxes` must be in image order."""
    rows = np.arange(*np.searchsorted(boxes.image, np.array([image, image + 1], boxes.image.dtype)))
    return rows if wanted is None else rows[wanted[boxes.label[rows]]]


def truth_marks(truth: Boxes, image: int, wanted: np.ndarray | None = None) -> list[Mark]:
    own = truth[rows_of(truth, image, wanted)]
    return marks_of(own, np.where(own.kind == PLAIN, TRUTH, IGNORED).tolist(), scored=False)


@dataclass(frozen=True)
class Judged:
    """One checkpoint's detections, matched once. Matching goes by falling score, so it holds at any threshold."""

    truth: Boxes
    detections: Boxes
    outcome: np.ndarray
    found_at: np.ndarray
    alarms: tuple[np.ndarray, ...]  # score, image and label of the false ones, by rising score

    @classmethod
    def load(cls, workspace: Workspace, stage: str, images: ImageSet) -> "Judged":
        found = Boxes.load(workspace.stage(stage).predictions)[0]
        matches = match(images.boxes, found[found.score >= LEAST_CONFIDENCE].only(images.classes), IOU_50)
        return cls.of(images.boxes, matches)

    @classmethod
    def of(cls, truth: Boxes, matches: Matches) -> "Judged":
        found, false = matches.detections, np.flatnonzero(matches.outcome[0] == FALSE_ALARM)
        false = false[found.score[false].argsort()]
        alarms = found.score[false], found.image[false], found.label[false]
        return cls(truth, found, matches.outcome[0], matches.found_at, alarms)

    def marks(self, image: int, wanted: np.ndarray, confidence: float) -> list[Mark]:
        shown, objects = rows_of(self.detections, image, wanted), rows_of(self.truth, image, wanted)
        shown = shown[self.detections.score[shown] >= confidence][::-1]
        missed = objects[(self.found_at[objects] < confidence) & (self.truth.kind[objects] == PLAIN)]
        return marks_of(self.truth[missed], [MISS] * len(missed), False) + marks_of(
            self.detections[shown], self.outcome[shown].tolist(), True
        )

    def found(self, confidence: float) -> np.ndarray:
        return self.found_at >= confidence

    def totals(self, images: np.ndarray, wanted: np.ndarray, confidence: float) -> tuple[int, int, int]:
        """Hits, misses and false alarms on the masked `images`."""
        objects = images[self.truth.image] & wanted[self.truth.label] & (self.truth.kind == PLAIN)
        hits = int((objects & self.found(confidence)).sum())
        _, image, label = (column[self.alarms[0].searchsorted(confidence) :] for column in self.alarms)
        return hits, int(objects.sum()) - hits, int(np.count_nonzero(images.take(image) & wanted.take(label)))


def _per_image(images: ImageSet, wanted: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(images.boxes.image, values * wanted[images.boxes.label], len(images))


def found_only_by(a: Judged, b: Judged, images: ImageSet, wanted: np.ndarray, confidence: float) -> np.ndarray:
    """Per image, the objects that `a` finds and `b` misses. With an earlier task as `a`, those forgotten since."""
    return _per_image(images, wanted, a.found(confidence) & ~b.found(confidence))


def disagreement(panes: Sequence[Judged], images: ImageSet, wanted: np.ndarray, confidence: float) -> np.ndarray:
    """Per image, the pairs of panes that differ on an object, summed over its objects."""
    finders = np.sum([pane.found(confidence) for pane in panes], axis=0)
    return _per_image(images, wanted, finders * (len(panes) - finders))


def class_mask(images: ImageSet, classes: Sequence[str]) -> np.ndarray:
    return np.array([name in classes for name in images.classes], bool)

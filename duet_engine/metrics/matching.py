"""Which detection found which object."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from duet_engine.data.boxes import CROWD, PLAIN, Boxes

FALSE_ALARM, HIT, IGNORED = 0, 1, 2
MAX_PER_CLASS = 100
_PAIRS_AT_ONCE = 2_000_000


class Rule(StrEnum):
    COCO = "coco"  # by falling score, each takes the best object still free
    VOC = "voc"  # by falling score, each may take only its best object; boxes include their last pixel
    OVERLAP = "overlap"  # Ultralytics 8.3: each may take only its best object, and there are no ignored ones


class Matches(NamedTuple):
    detections: Boxes  # by image, class and falling score
    outcome: np.ndarray  # thresholds x detections
    found_at: np.ndarray  # for each label, the score of the detection that hit it at the first threshold, or -1


def match(truth: Boxes, detections: Boxes, thresholds: np.ndarray, rule: Rule = Rule.COCO) -> Matches:
    """Match within each image and class. Both must have the same classes."""
    width = max(len(truth.classes), 1)
    group = detections.image.astype(np.int64) * width + detections.label
    order = np.lexsort((-detections.score, group))
    order = order[_rank(group[order]) < MAX_PER_CLASS] if rule is Rule.COCO else order
    detections, group = detections[order], group[order]
    det, obj, iou = _candidates(truth, detections, group, width, float(thresholds.min()), rule)

    outcome = np.zeros((len(thresholds), len(detections)), np.uint8)
    found_at = np.full(len(truth), -1.0)
    ignored = truth.kind[obj] != PLAIN
    # Each detection's candidates, best first. COCO prefers an object that counts, and the later of equals.
    by_merit = np.lexsort((-obj, -iou, ignored, det) if rule is Rule.COCO else (obj, -iou, det))
    by_merit = by_merit if rule is Rule.COCO else by_merit[_rank(det[by_merit]) == 0]
    det, obj, iou, ignored = det[by_merit], obj[by_merit], iou[by_merit], ignored[by_merit]

    # Groups do not interact, so the n-th candidate detection of every group is settled in one step.
    first = _rank(det) == 0
    turn = _rank(group[det[first]])[np.cumsum(first) - 1]
    by_turn = np.argsort(turn, kind="stable")
    taken = np.zeros((len(thresholds), len(truth)), bool)
    for pairs in np.split(by_turn, np.cumsum(np.bincount(turn))[:-1]):
        level, column = np.nonzero((iou[pairs] >= thresholds[:, None]) & ~taken[:, obj[pairs]])
        best = _rank(level * len(detections) + det[pairs[column]]) == 0
        level, pair = level[best], pairs[column[best]]
        outcome[level, det[pair]] = np.where(ignored[pair], IGNORED, HIT)
        taken[level, obj[pair]] = ~ignored[pair]
        hit = pair[(level == 0) & ~ignored[pair]]
        found_at[obj[hit]] = detections.score[det[hit]]
    return Matches(detections, outcome, found_at)


def _rank(keys: np.ndarray) -> np.ndarray:
    """Each element's place within its run of equal keys."""
    position = np.arange(len(keys))
    starts = np.ones(len(keys), bool)
    starts[1:] = keys[1:] != keys[:-1]
    return position - np.maximum.accumulate(position * starts)


def _candidates(
    truth: Boxes, detections: Boxes, group: np.ndarray, width: int, least: float, rule: Rule
) -> tuple[np.ndarray, ...]:
    """Detection, object and IoU of the pairs that overlap enough to matter."""
    objects = np.flatnonzero(truth.kind == PLAIN) if rule is Rule.OVERLAP else np.arange(len(truth))
    keys = truth.image[objects].astype(np.int64) * width + truth.label[objects]
    objects, keys = objects[np.argsort(keys, kind="stable")], np.sort(keys)
    start = np.searchsorted(keys, group)
    count = np.searchsorted(keys, group, side="right") - start
    pixel = 1.0 if rule is Rule.VOC else 0.0
    parts = []
    for rows in np.array_split(np.arange(len(group)), count.sum() // _PAIRS_AT_ONCE + 1):
        det = np.repeat(rows, count[rows])
        obj = objects[start[det] + _rank(det)]
        a, b = detections.xyxy[det].astype(np.float64), truth.xyxy[obj]
        sides = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2]) + pixel).clip(0)
        shared = sides[:, 0] * sides[:, 1]
        own, other = ((box[:, 2] - box[:, 0] + pixel) * (box[:, 3] - box[:, 1] + pixel) for box in (a, b))
        iou = shared / np.where(truth.kind[obj] == CROWD, own, own + other - shared).clip(1e-12)
        parts.append((det[iou >= least], obj[iou >= least], iou[iou >= least]))
    return tuple(np.concatenate(column) for column in zip(*parts, strict=True))

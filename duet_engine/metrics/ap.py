"""Average precision, in percent, by each of the formulas in use."""

from collections.abc import Callable

import numpy as np

from duet_engine.data.boxes import PLAIN, Boxes
from duet_engine.metrics.matching import HIT, IGNORED, Rule, match

IOU_50 = np.array([0.5])
IOU_50_95 = np.linspace(0.5, 0.95, 10)
_AT_ONCE = 500_000  # detections; classes are matched a few at a time, which bounds the memory
_RECALLS = np.linspace(0, 1, 101)


def _sampled(recall: np.ndarray, envelope: np.ndarray, at: np.ndarray) -> float:
    return float(np.append(envelope, 0)[np.searchsorted(recall, at)].mean())


def _ultralytics_8_3(recall: np.ndarray, envelope: np.ndarray) -> float:
    """Joins the last point to (1, 0) by a line, which flatters a class with few detections."""
    return float(np.trapezoid(np.interp(_RECALLS, [0, *recall, 1], [1, *envelope, 0]), _RECALLS))


_FORMULAS: dict[str, tuple[Rule, Callable[[np.ndarray, np.ndarray], float]]] = {
    "coco": (Rule.COCO, lambda recall, envelope: _sampled(recall, envelope, _RECALLS)),
    "voc07": (Rule.VOC, lambda recall, envelope: _sampled(recall, envelope, np.arange(11) / 10)),
    "voc": (Rule.VOC, lambda recall, envelope: float((np.diff(recall, prepend=0) * envelope).sum())),
    "ultralytics-8.3": (Rule.OVERLAP, _ultralytics_8_3),
}


def _curve(outcomes: np.ndarray, objects: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Recall and the envelope of precision. It can bend only at a hit, just before one, and at its end."""
    hit = outcomes[outcomes != IGNORED] == HIT
    if not len(hit):
        return None
    places = np.flatnonzero(hit | np.append(hit[1:], True))
    hits = np.cumsum(hit[places])
    return hits / objects, np.maximum.accumulate((hits / (places + 1))[::-1])[::-1]


def class_ap(
    truth: Boxes, detections: Boxes, ap: str = "coco", thresholds: np.ndarray = IOU_50_95
) -> dict[str, list[float]]:
    """AP at the first threshold and over all of them, for each class with an object that counts."""
    rule, formula = _FORMULAS[ap]
    detections, objects, scores = detections.only(truth.classes), truth[truth.kind == PLAIN].counts(), {}
    portion = np.bincount(detections.label, minlength=len(truth.classes)).cumsum() // _AT_ONCE  # of each class
    for members in (portion == number for number in np.unique(portion)):
        found, outcome, _ = match(truth, detections[members[detections.label]], thresholds, rule)
        order = np.lexsort((-found.score, found.label))
        edges = np.searchsorted(found.label[order], np.arange(len(truth.classes) + 1))
        for label in np.flatnonzero(members):
            if count := objects[truth.classes[label]]:
                curves = (_curve(row, count) for row in outcome[:, order[edges[label] : edges[label + 1]]])
                values = [100 * formula(*curve) if curve else 0.0 for curve in curves]
                scores[truth.classes[label]] = [values[0], float(np.mean(values))]
    return scores

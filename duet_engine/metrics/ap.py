"""Average precision, in percent, by each of the formulas in use."""

from collections.abc import Callable

import numpy as np

from duet_engine.data.boxes import PLAIN, Boxes
from duet_engine.metrics.matching import HIT, IGNORED, Rule, match

IOU_50 = np.array([0.5])
IOU_50_95 = np.linspace(0.5, 0.95, 10)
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


def class_ap(
    truth: Boxes, detections: Boxes, ap: str = "coco", thresholds: np.ndarray = IOU_50_95
) -> dict[str, list[float]]:
    """AP at the first threshold and over all of them, for each class with an object that counts."""
    rule, formula = _FORMULAS[ap]
    found, outcome, _ = match(truth, detections.only(truth.classes), thresholds, rule)
    order = np.lexsort((-found.score, found.label))
    edges = np.searchsorted(found.label[order], np.arange(len(truth.classes) + 1))
    scores = {}
    for label, (name, objects) in enumerate(truth[truth.kind == PLAIN].counts().items()):
        if not objects:
            continue
        values = []
        for row in outcome[:, order[edges[label] : edges[label + 1]]]:
            hits = np.cumsum(row[row != IGNORED] == HIT)
            envelope = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
            values.append(100 * formula(hits / objects, envelope) if len(hits) else 0.0)
        scores[name] = [values[0], float(np.mean(values))]
    return scores

"""RI, GI and RAI (Eqs. 1 to 7 of the supplement), and new-class mAP beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from duet_engine.metrics.cells import Cell

INDICES = {"avg_ri": "RI", "avg_gi": "GI", "rai": "RAI", "avg_new_map": "New mAP"}
PENDING = "pending"


@dataclass(frozen=True)
class ScoredCell:
    cell: Cell
    map50: float | None
    baseline: float | None  # the cell right after its own task, or its reference
    map50_95: float | None = None
    per_class: dict[str, float] | None = None


@dataclass(frozen=True)
class Indices:
    values: dict[str, float | None]
    reasons: dict[str, str]  # for each value that is None: PENDING, or why it is undefined


def indices(cells: Sequence[ScoredCell], task: int) -> Indices:
    """The indices after `task`. Ratios are not clamped."""
    old = [item for item in cells if item.cell.role == "old" and item.cell.task == task]
    unseen = [item for item in cells if item.cell.role == "unseen" and item.cell.task <= task]
    new = [item.map50 for item in cells if item.cell.role == "new" and 2 <= item.cell.task <= task]
    too_few = "it needs at least two tasks"
    ri = _mean_ratio(old, too_few, "right after its own task")
    gi = _mean_ratio(unseen, too_few if task < 2 else "no domain has unseen classes in this sequence", "as a reference")
    missing = [value for value in (ri, gi) if isinstance(value, str)]
    found: dict[str, float | str] = {
        "avg_ri": ri,
        "avg_gi": gi,
        "rai": min(missing, key=lambda reason: reason == PENDING) if missing else (float(ri) + float(gi)) / 2,
        "avg_new_map": too_few if not new else PENDING if None in new else fmean(value or 0 for value in new),
    }
    values = {key: None if isinstance(value, str) else value for key, value in found.items()}
    return Indices(values, {key: value for key, value in found.items() if isinstance(value, str)})


def _mean_ratio(cells: list[ScoredCell], none: str, baseline: str) -> float | str:
    if not cells:
        return none
    for item in cells:
        if item.baseline == 0:
            return f"{item.cell.subset} scored 0 {baseline}"
    ratios = [100 * item.map50 / item.baseline for item in cells if item.map50 is not None and item.baseline]
    return fmean(ratios) if len(ratios) == len(cells) else PENDING

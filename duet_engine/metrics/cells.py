"""Which cells are scored after each task: the rule behind Table S1 of the paper."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Subset(NamedTuple):
    """A domain and some classes: what a task trains on, or a cell scores."""

    domain: str
    classes: tuple[str, ...]

    def __str__(self) -> str:
        rest = f" +{len(self.classes) - 2}" if len(self.classes) > 3 else ""
        return f"{self.domain} [{', '.join(self.classes[:2] if rest else self.classes)}{rest}]"


class Cell(NamedTuple):
    task: int  # scored after this task, counted from 1
    subset: Subset
    role: str  # new, old or unseen
    learnt: int | None = None  # the task that trained on it


def cells_of(tasks: Sequence[Subset], has: Callable[[str, str], bool]) -> list[Cell]:
    """`has(domain, name)` says whether a domain has a class."""
    order = list(dict.fromkeys(name for task in tasks for name in task.classes))
    cells = []
    for now, task in enumerate(tasks, 1):
        cells.append(Cell(now, task, "new", now))
        cells += [Cell(now, earlier, "old", number) for number, earlier in enumerate(tasks[: now - 1], 1)]
        unseen: dict[str, set[str]] = {}
        for index, (domain, _) in enumerate(tasks[:now] if now > 1 else ()):
            others = tasks[:index] if index else tasks[1:2]
            unseen.setdefault(domain, set()).update(name for other in others for name in other.classes)
        for domain, names in unseen.items():
            names -= {name for other in tasks[:now] if other.domain == domain for name in other.classes}
            if classes := tuple(name for name in order if name in names and has(domain, name)):
                cells.append(Cell(now, Subset(domain, classes), "unseen"))
    return cells

"""Cells by tasks for one method, with each cell's classes under it."""

from statistics import fmean

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from app.models.session import Session
from app.theme import XL, S, theme
from app.widgets.basics import Choice, column, label, row, tip
from duet_engine.metrics.cells import Subset
from duet_engine.metrics.indices import ScoredCell
from duet_engine.report.curves import roles
from duet_engine.report.dashboard import Snapshot

_LOW, _HIGH = (247, 251, 255), (8, 69, 148)


class HeatMap(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._subsets = session, list[Subset]()
        self._snapshot: Snapshot | None = None
        self.method, self.tree = (
            Choice(self._fill, help="Method", letters=16),
            QTreeWidget(),
        )
        self.tree.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.tree.itemClicked.connect(self._open)
        hint = label(
            "mAP50, the mean over seeds. Open a row for its classes; click a value for its images.", "dim", wrap=True
        )
        column(row(self.method, (hint, 1)), self.tree, margin=S, on=self)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.method.offer(snapshot.plan.labels)
        self._fill()

    def _fill(self) -> None:
        assert self._snapshot is not None
        plan, tree = self._snapshot.plan, self.tree
        opened = {
            subset
            for place, subset in enumerate(self._subsets)
            if (item := tree.topLevelItem(place)) and item.isExpanded()
        }
        seeds: dict[tuple[Subset, int], list[ScoredCell]] = {}
        for result in (result for result in self._snapshot.results if result.run.label == self.method.value):
            for scored in result.cells:
                seeds.setdefault((scored.cell.subset, scored.cell.task), []).append(scored)
        tree.clear()
        tree.setColumnCount(len(plan.tasks) + 1)
        tree.setHeaderLabels(["Cell", *(f"After T{number} {task.domain}" for number, task in enumerate(plan.tasks, 1))])
        tree.header().setSectionResizeMode(
            QHeaderView.ResizeMode.Stretch if len(plan.tasks) < 7 else QHeaderView.ResizeMode.ResizeToContents
        )
        tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        tree.header().setDefaultAlignment(Qt.AlignmentFlag.AlignCenter)
        self._subsets = list(roles(plan))
        for subset in self._subsets:
            parent = QTreeWidgetItem(tree, [str(subset)])
            children = {name: QTreeWidgetItem(parent, [name]) for name in subset.classes}
            parent.setExpanded(subset in opened)
            parent.setSizeHint(0, QSize(tree.fontMetrics().horizontalAdvance(str(subset)) + 2 * XL, 40))
            for task in range(1, len(plan.tasks) + 1):
                found = seeds.get((subset, task), [])
                done = [item.per_class for item in found if item.per_class]
                if found and not done:
                    _paint(parent, task, None, "pending")
                for name, child in children.items() if done else ():
                    _paint(child, task, fmean(scores[name] for scores in done), "")
                if done:
                    _paint(parent, task, fmean(fmean(scores.values()) for scores in done), f"  {found[0].cell.role}")

    def _open(self, item: QTreeWidgetItem, task: int) -> None:
        if task and item.text(task):
            subset = self._subsets[self.tree.indexOfTopLevelItem(item.parent() or item)]
            self._session.images_wanted.emit(
                Subset(subset.domain, (item.text(0),)) if item.parent() else subset, self.method.value, task
            )


def _paint(item: QTreeWidgetItem, place: int, value: float | None, words: str) -> None:
    item.setText(place, words if value is None else f"{value:.1f}{words}")
    item.setTextAlignment(place, Qt.AlignmentFlag.AlignCenter)
    item.setForeground(place, theme.colour("dim") if value is None else QColor("white" if value > 55 else "#11151B"))
    if value is not None:
        item.setBackground(
            place, QColor(*(round(low + (high - low) * value / 100) for low, high in zip(_LOW, _HIGH, strict=True)))
        )
        item.setToolTip(place, tip("Click to see its images"))

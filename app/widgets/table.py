"""Shows one of the engine's tables, sortable by any column."""

import math
from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QFont
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableView, QWidget

from app.theme import theme
from app.widgets.basics import column, dot, label, say, tip
from duet_engine.report.tables import Entry, Table

Role = Qt.ItemDataRole
_LONGEST_HEADER = 13
_MEANINGS = {
    "RI": "Retention index: old cells now, as a percentage of what they scored right after their own task.",
    "GI": "Generalisation index: unseen cells, as a percentage of references trained on those cells alone.",
    "RAI": "The mean of RI and GI. It ignores the newest task, so read it beside new-class mAP.",
    "New mAP": "The mean mAP50 of each task's own cell, from task 2 on.",
}


class _Model(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.table, self.colours = Table("", [], []), dict[str, str]()
        self.rows: list[list[Entry]] = []
        self._order = (-1, False)

    def show(self, table: Table, colours: Mapping[str, str]) -> None:
        self.table, self.colours = table, dict(colours)
        self._arrange()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = (column, order == Qt.SortOrder.DescendingOrder)
        self._arrange()

    def _arrange(self) -> None:
        self.beginResetModel()
        by, falling = self._order
        self.rows = list(self.table.rows)
        if 0 <= by < len(self.table.headers):
            self.rows.sort(
                key=lambda row: (-math.inf if row[by].value is None else row[by].value, row[by].text), reverse=falling
            )
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.table.headers)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation == Qt.Orientation.Vertical or section >= len(self.table.headers):
            return None
        header = self.table.headers[section]
        first, _, rest = header.partition(" [")
        if role == Role.DisplayRole:
            return (
                f"{first}\n{rest[:-1] if len(rest) <= _LONGEST_HEADER else rest[:_LONGEST_HEADER] + '…'}"
                if rest
                else header
            )
        return {Role.ToolTipRole: tip(_MEANINGS.get(header, header)), Role.TextAlignmentRole: _alignment(section)}.get(
            Role(role)
        )

    def data(self, index: Any, role: int = Role.DisplayRole) -> Any:
        entry = self.rows[index.row()][index.column()]
        if role == Role.DisplayRole:
            return entry.show()
        if role == Role.TextAlignmentRole:
            return _alignment(index.column())
        if role == Role.FontRole and entry.rank:
            font = QFont()
            font.setBold(entry.rank == 1)
            font.setUnderline(entry.rank == 2)
            return font
        if role == Role.ForegroundRole and index.column() and entry.value is None:
            return theme.colour("dim")
        if role == Role.DecorationRole and index.column() == 0:
            colour = self.colours.get(entry.text) or self.colours.get(entry.text.rpartition(" [")[0])
            return dot(colour) if colour else None
        return None


def _alignment(section: int) -> Qt.AlignmentFlag:
    return (Qt.AlignmentFlag.AlignRight if section else Qt.AlignmentFlag.AlignLeft) | Qt.AlignmentFlag.AlignVCenter


class TableView(QWidget):
    def __init__(self, captioned: bool = True) -> None:
        super().__init__()
        self.model, self._captioned = _Model(self), captioned
        self.view = view = QTableView(showGrid=False, sortingEnabled=True, wordWrap=False)
        view.setModel(self.model)
        view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        view.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        view.verticalHeader().hide()
        header = view.horizontalHeader()
        header.setSortIndicator(-1, Qt.SortOrder.DescendingOrder)
        header.setSortIndicatorClearable(True)
        header.setHighlightSections(False)
        header.setResizeContentsPrecision(0)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        self._caption, self._notes = label(role="dim", wrap=True), label(role="dim", wrap=True)
        column(self._caption, (view, 1), self._notes, on=self)

    def show_table(self, table: Table, colours: Mapping[str, str] | None = None) -> None:
        if table != self.model.table:
            self.model.show(table, colours or {})
            self.view.resizeColumnsToContents()
        say(self._caption, table.caption if self._captioned else "")
        say(self._notes, "\n".join(table.notes))

"""Domains by classes: what each task trains on, and what will be scored after a chosen task."""

from typing import Any

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QToolTip, QWidget

from app.models.session import Session
from app.theme import M, theme
from app.widgets.basics import tip
from duet_engine.data.boxes import unique_names
from duet_engine.metrics.cells import Subset, cells_of

_ROLES = {
    "new": ("#009E73", "new"),
    "old": ("#2B8CD6", "old: counts in RI"),
    "unseen": ("#E69F00", "unseen: counts in GI"),
    "later": ("#8D8D8D", "trained later"),
}
_LEFT, _TOP, _ROW, _LEGEND = 84, 64, 22, 26


class Matrix(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__(mouseTracking=True)
        self._session = session
        self._domains: list[str] = []
        self._classes: tuple[str, ...] = ()
        self.roles: dict[tuple[str, str], tuple[str, str]] = {}  # the role and the text of each square

    def show_after(self, now: int) -> None:
        given = [task for task in self._session.draft.document["tasks"] if task["domain"]]
        self._classes = unique_names([name for task in given for name in task["classes"]])
        spelling, known = {name.casefold(): name for name in self._classes}, self._session.library.domains
        tasks = [Subset(task["domain"], tuple(spelling[name.casefold()] for name in task["classes"])) for task in given]
        self._domains, now = list(dict.fromkeys(task.domain for task in tasks)), min(now, len(tasks))
        self.roles = {
            (task.domain, name): ("later", str(number)) for number, task in enumerate(tasks, 1) for name in task.classes
        }
        for cell in reversed(
            cells_of(tasks, lambda domain, name: domain in known and name.casefold() in known[domain].usable)
        ):
            if cell.task == now:
                self.roles |= {
                    (cell.subset.domain, name): (cell.role, str(cell.learnt or "u")) for name in cell.subset.classes
                }
        self.setFixedHeight(_TOP + _ROW * len(self._domains) + _LEGEND)
        self.update()

    @property
    def _step(self) -> float:
        return min(44.0, (self.width() - _LEFT - 40) / max(len(self._classes), 1))

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            font = painter.font()
            font.setPixelSize(11)
            painter.setFont(font)
            step, metrics = self._step, painter.fontMetrics()
            painter.setPen(theme.colour("dim"))
            for across, name in enumerate(self._classes if step >= 13 else ()):
                painter.save()
                painter.translate(_LEFT + (across + 0.5) * step, _TOP - 4)
                painter.rotate(-48)
                painter.drawText(0, 0, metrics.elidedText(name, Qt.TextElideMode.ElideRight, 74))
                painter.restore()
            for down, domain in enumerate(self._domains):
                top = _TOP + down * _ROW
                painter.setPen(theme.colour("text"))
                painter.drawText(
                    QRectF(0, top, _LEFT - M, _ROW),
                    Qt.AlignmentFlag.AlignVCenter,
                    metrics.elidedText(domain, Qt.TextElideMode.ElideRight, _LEFT - M),
                )
                for across, name in enumerate(self._classes):
                    role, text = self.roles.get((domain, name), ("", ""))
                    self._square(
                        painter,
                        QRectF(_LEFT + across * step, top, max(step - 2, step * 0.7), _ROW - 2),
                        role,
                        text * (step >= 13),
                    )
            left = 0.0
            for role, (_, meaning) in _ROLES.items():
                self._square(painter, QRectF(left, self.height() - 14, 12, 12), role, "")
                painter.setPen(theme.colour("dim"))
                painter.drawText(int(left) + 17, self.height() - 4, meaning)
                left += metrics.horizontalAdvance(meaning) + 32

    @staticmethod
    def _square(painter: QPainter, area: QRectF, role: str, text: str) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(_ROLES[role][0]) if role else theme.colour("raised"))
        painter.drawRoundedRect(area, 3, 3)
        painter.setPen(QColor("#11151B" if role == "unseen" else "white"))
        painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)

    def mouseMoveEvent(self, event: Any) -> None:
        across, down = int((event.position().x() - _LEFT) // self._step), int((event.position().y() - _TOP) // _ROW)
        text = ""
        if 0 <= across < len(self._classes) and 0 <= down < len(self._domains):
            role, task = self.roles.get((self._domains[down], self._classes[across]), ("", ""))
            trained = f"Task {task} trains on it; " if task.isdecimal() else ""
            text = (
                f"{self._classes[across]} in "
                f"{self._domains[down]}\n{trained}{_ROLES[role][1] if role else 'not scored'}"
            )
        QToolTip.showText(event.globalPosition().toPoint(), tip(text), self)

"""The sequence, as a card a task."""

from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, QPoint, Qt, QTimer
from PySide6.QtWidgets import QApplication, QListView, QListWidgetItem, QWidget

from app.models.draft import Draft
from app.models.session import Session
from app.theme import XL, M, S
from app.widgets.basics import STRETCH, Choice, button, column, discard, label, mark, row, say, shortcut, tool
from app.widgets.dragging import DragList, DropFrame, Load, drag
from duet_engine.plan.sequence import class_fault


def place(draft: Draft, load: Load, index: int, usual_domain: str | None) -> None:
    """Put a load into task `index`. A task with no domain takes the one that is selected in the palette."""
    tasks = draft.document["tasks"]
    if load.source is not None and not load.classes:
        draft.move_task(load.source, index)
    else:
        has_domain = index < len(tasks) and tasks[index]["domain"]
        draft.fill_task(index, load.domain or (None if has_domain else usual_domain), load.classes, load.source)


def task_fault(session: Session, task: dict[str, Any]) -> str:
    if not task["domain"]:
        return "Drop a domain here."
    if not task["classes"]:
        return "Drop classes here."
    entry = session.library.entry(task["domain"])
    if isinstance(entry, str):
        return entry
    domain = session.library.domains.get(task["domain"])
    faults = [fault for name in task["classes"] if domain and (fault := class_fault(domain, name))]
    return f"In {task['domain']}: {'; '.join(faults[:3])}" if faults else ""


class _Chips(DragList):
    def __init__(self, index: int) -> None:
        super().__init__(several=True)
        self._index = index
        self.setObjectName("chips")
        self.setAccessibleName(f"Classes of task {index + 1}")
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setSpacing(2)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def load(self) -> Load:
        return Load(classes=self.names, source=self._index)

    def show_classes(self, names: list[str]) -> None:
        if names != [self.item(at).text() for at in range(self.count())]:
            self.clear()
            for name in names:
                QListWidgetItem(name, self).setData(Qt.ItemDataRole.UserRole, name)
        self.setVisible(bool(names))
        self._fit()

    def _fit(self) -> None:
        self.doItemsLayout()
        if self.count():
            self.setFixedHeight(
                self.visualItemRect(self.item(self.count() - 1)).bottom() + self.verticalOffset() + S + 2
            )

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        QTimer.singleShot(0, self, self._fit)


class TaskCard(DropFrame):
    """It stands for a place in the sequence; what it shows changes as tasks move."""

    def __init__(self, cards: "Cards", index: int) -> None:
        super().__init__("card")
        self._cards, self._draft, self.index = cards, cards.session.draft, index
        self._pressed: QPoint | None = None
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.domain = Choice(
            lambda: self._draft.fill_task(index, self.domain.value), help="The task's domain", letters=10
        )
        self.chips, self.title = _Chips(index), label(f"⠿  Task {index + 1}", "heading")
        self._size, self.fault = label(role="dim"), label(role="warn", wrap=True)
        self.title.setCursor(Qt.CursorShape.OpenHandCursor)
        tools = (
            tool("arrow-up", "Earlier (Ctrl+Up)", lambda: self._shift(-1)),
            tool("arrow-down", "Later (Ctrl+Down)", lambda: self._shift(1)),
            tool("close", "Remove this task", lambda: self._draft.move_task(index, None)),
        )
        column(
            row(self.title, self.domain, self._size, STRETCH, row(*tools, gap=0)),
            self.chips,
            self.fault,
            gap=S,
            margin=M,
            on=self,
        )
        for key, step in (("Up", -1), ("Down", 1)):
            shortcut(self, f"Ctrl+{key}", partial(self._shift, step))
            shortcut(self.chips, f"Alt+{key}", partial(self._pass_on, step))
        shortcut(self, "Delete", self._delete)
        self.dropped.connect(lambda load: cards.take(load, index))
        self.chips.installEventFilter(self)

    def show_task(self, task: dict[str, Any]) -> None:
        session = self._cards.session
        self.domain.offer(
            {name: name for name in self._draft.document["domains"]} | ({} if task["domain"] else {"": "no domain"}),
            task["domain"],
        )
        self.chips.show_classes(task["classes"])
        domain = session.library.domains.get(task["domain"])
        self._size.setText(
            f"{domain.train.holding(task['classes']).sum()} images" if domain and task["classes"] else ""
        )
        say(self.fault, task_fault(session, task))

    def _shift(self, step: int) -> None:
        if 0 <= self.index + step < len(self._cards.cards):
            self._cards.take(Load(source=self.index), self.index + step)
            self._cards.cards[self.index + step].setFocus()

    def _pass_on(self, step: int) -> None:
        if self.chips.names and self.index + step >= 0:
            self._cards.take(self.chips.load(), self.index + step)

    def _delete(self) -> None:
        if self.chips.hasFocus():
            self._draft.remove_classes(self.index, self.chips.names)
        elif self.hasFocus():
            self._draft.move_task(self.index, None)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.FocusIn:
            self._cards.make_current(self.index)
        return False

    def focusInEvent(self, event: Any) -> None:
        self._cards.make_current(self.index)

    def mousePressEvent(self, event: Any) -> None:
        self._pressed = event.position().toPoint()

    def mouseMoveEvent(self, event: Any) -> None:
        if (
            self._pressed
            and (event.position().toPoint() - self._pressed).manhattanLength() > QApplication.startDragDistance()
        ):
            self._pressed = None
            drag(self, Load(source=self.index))


class Cards(QWidget):
    def __init__(self, session: Session, usual_domain: Any) -> None:
        super().__init__()
        self.session, self._usual_domain = session, usual_domain
        self.cards: list[TaskCard] = []
        self.current = 0
        self.new = DropFrame("drop")
        self.new.dropped.connect(lambda load: self.take(load, len(self.cards)))
        add = button("Add a task", lambda: self.take(Load(), len(self.cards)), "plus")
        row(
            STRETCH,
            label("Drop a domain or classes here for a new task", "dim"),
            add,
            STRETCH,
            margin=XL - S,
            on=self.new,
        )
        self._layout = column(self.new, STRETCH, on=self)

    def take(self, load: Load, index: int) -> None:
        place(self.session.draft, load, index, self._usual_domain())
        self.make_current(index)

    def make_current(self, index: int) -> None:
        self.current = max(0, min(index, len(self.cards) - 1))
        for item in self.cards:
            mark(item, "current", item.index == self.current)

    def refresh(self) -> None:
        tasks = self.session.draft.document["tasks"]
        while len(self.cards) > len(tasks):
            discard(self.cards.pop())
        while len(self.cards) < len(tasks):
            self.cards.append(TaskCard(self, len(self.cards)))
            self._layout.insertWidget(self._layout.indexOf(self.new), self.cards[-1])
        for item, task in zip(self.cards, tasks, strict=True):
            item.show_task(task)
        self.make_current(self.current)

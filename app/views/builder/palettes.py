"""The domains and classes that tasks are made from."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLineEdit, QListWidgetItem

from app.models.session import Session
from app.theme import theme
from app.widgets.basics import column, label, shortcut, tip
from app.widgets.domain_list import DomainList
from app.widgets.dragging import DragList, DropFrame, Load

CURRENT, NEW = -1, -2


class _Classes(DragList):
    def load(self) -> Load:
        return Load(classes=self.names)


class Palettes(DropFrame):
    """Dropping something here takes it out of its task."""

    sent = Signal(object, int)
    """A load and the task it goes to: an index, CURRENT or NEW."""

    def __init__(self, session: Session) -> None:
        super().__init__("palettes")
        self._session = session
        self.domains, self.classes = DomainList(session), _Classes(several=True)
        self.classes.setAccessibleName("Classes")
        self.classes.setUniformItemSizes(True)
        self.search = QLineEdit(placeholderText="Search classes", clearButtonEnabled=True)
        self.search.textChanged.connect(self._filter)
        self.domains.itemSelectionChanged.connect(self.show_classes)
        self._heading = label("Classes", "heading")
        for palette in (self.domains, self.classes):
            self._bind(palette)
        hint = label("Drag into a task, or press Enter. Ctrl+Enter makes a new task.", "dim", wrap=True)
        column(
            label("Domains", "heading"), (self.domains, 2), self._heading, self.search, (self.classes, 5), hint, on=self
        )
        self.setFixedWidth(220)

    def _bind(self, palette: DragList) -> None:
        def send(target: int) -> None:
            if palette.names:
                self.sent.emit(palette.load(), target)

        targets = {"Return": CURRENT, "Enter": CURRENT, "Ctrl+Return": NEW} | {
            f"Alt+{number + 1}": number for number in range(9)
        }
        for keys, target in targets.items():
            shortcut(palette, keys, partial(send, target))
        palette.itemDoubleClicked.connect(lambda: send(CURRENT))

    def takes(self, load: Load) -> bool:
        return load.source is not None

    def show_classes(self) -> None:
        """Every class of any domain, with its training boxes in the selected one and the tasks that have it."""
        domains, tasks = self._session.library.domains, self._session.draft.document["tasks"]
        names = {name.casefold(): name for domain in reversed(domains.values()) for name in domain.classes}
        chosen = domains.get(self.domains.name or "")
        counts = {name.casefold(): pair for name, pair in chosen.counts.items()} if chosen else {}
        used: dict[str, list[str]] = {}
        for number, task in enumerate(tasks, 1):
            for name in task["classes"]:
                used.setdefault(name.casefold(), []).append(f"T{number}")
        ordered = [names[key] for key in sorted(names)]
        if ordered != [
            self.classes.item(place).data(Qt.ItemDataRole.UserRole) for place in range(self.classes.count())
        ]:
            self.classes.clear()
            for name in ordered:
                QListWidgetItem(self.classes).setData(Qt.ItemDataRole.UserRole, name)
        for place, name in enumerate(ordered):
            item, (train, test) = self.classes.item(place), counts.get(name.casefold(), (0, 0))
            item.setText(" · ".join([f"{name}  ({train})", *used.get(name.casefold(), ())]))
            item.setToolTip(tip(f"{name}: {train} training and {test} test boxes in {self.domains.name}"))
            item.setForeground(theme.colour("dim" if name.casefold() in used or not train else "text"))
        self._filter()

    def _filter(self) -> None:
        wanted = self.search.text().casefold()
        for item in map(self.classes.item, range(self.classes.count())):
            item.setHidden(wanted not in item.data(Qt.ItemDataRole.UserRole).casefold())

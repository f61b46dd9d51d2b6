"""The draft's domains, each with a thumbnail and its size."""

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QIcon, QImage, QPixmap
from PySide6.QtWidgets import QListWidgetItem

from app.models.session import Session
from app.services.pictures import THUMBNAIL, key_of
from app.theme import theme
from app.widgets.basics import tip
from app.widgets.dragging import DragList, Load
from duet_engine.data.domain import Domain

_ICON = QSize(48, 36)


class DomainList(DragList):
    def __init__(self, session: Session) -> None:
        super().__init__(several=False)
        self._session, self._pictured = session, set[str]()
        self.setIconSize(_ICON)
        self.setAccessibleName("Domains")
        session.pictures.arrived.connect(self._show_pictures)

    @property
    def name(self) -> str | None:
        return next(iter(self.names), None)

    def load(self) -> Load:
        return Load(domain=self.name)

    def choose(self, name: str | None) -> None:
        names = list(self._session.draft.document["domains"])
        self.setCurrentRow(names.index(name) if name in names else 0)

    def refresh(self) -> None:
        with QSignalBlocker(self):
            chosen, self._pictured = self.name, set()
            self.clear()
            for name in self._session.draft.document["domains"]:
                entry = self._session.library.entry(name)
                broken = isinstance(entry, str)
                size = (
                    f"{len(entry.train)} train · {len(entry.test)} test"
                    if isinstance(entry, Domain)
                    else "cannot be read"
                    if broken
                    else "reading…"
                )
                item = QListWidgetItem(
                    theme.icon("alert-circle-outline" if broken else "image-outline", "bad" if broken else "dim"),
                    f"{name}\n{size}",
                    self,
                )
                item.setData(Qt.ItemDataRole.UserRole, name)
                item.setToolTip(tip(str(entry) if broken else name))
            self.choose(chosen)
        self._show_pictures()

    def _show_pictures(self) -> None:
        for item in map(self.item, range(self.count())):
            name = item.data(Qt.ItemDataRole.UserRole)
            domain = self._session.library.domains.get(name)
            picture = (
                domain
                and name not in self._pictured
                and len(domain.train)
                and self._session.pictures.get(key_of(domain.train, 0, THUMBNAIL))
            )
            if isinstance(picture, QImage):
                self._pictured.add(name)
                filled = picture.scaled(
                    _ICON * 2, Qt.AspectRatioMode.KeepAspectRatioByExpanding, Qt.TransformationMode.SmoothTransformation
                )
                item.setIcon(QIcon(QPixmap(filled.copy(0, 0, 2 * _ICON.width(), 2 * _ICON.height()))))

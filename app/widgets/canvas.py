"""An image with boxes that zooms and pans. Canvases that share a `Viewpoint` move together."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QToolTip, QWidget

from app.services.pictures import FULL, THUMBNAIL, Pictures, key_of
from app.theme import theme
from app.widgets.basics import tip
from app.widgets.drawing import draw_picture, fit
from duet_engine.data.imageset import ImageSet
from duet_engine.report.comparison import Mark

_MOST_ZOOM = 32.0


class Viewpoint(QObject):
    moved = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.zoom, self.centre = 1.0, QPointF(0.5, 0.5)

    def look(self, zoom: float = 1.0, centre: QPointF | None = None) -> None:
        """`centre` is in fractions of the image."""
        self.zoom = min(max(zoom, 1.0), _MOST_ZOOM)
        edge, centre = 0.5 / self.zoom, centre or QPointF(0.5, 0.5)
        self.centre = QPointF(*(min(max(value, edge), 1 - edge) for value in (centre.x(), centre.y())))
        self.moved.emit()


class Canvas(QWidget):
    def __init__(self, pictures: Pictures, viewpoint: Viewpoint) -> None:
        super().__init__(mouseTracking=True, focusPolicy=Qt.FocusPolicy.ClickFocus)
        self.setMinimumSize(120, 90)
        self._pictures, self.viewpoint = pictures, viewpoint
        self._image: tuple[ImageSet, int] | None = None
        self.marks: Sequence[Mark] = ()
        self.message = ""
        self._grabbed, self.sharp = QPointF(), False
        viewpoint.moved.connect(self.update)
        pictures.arrived.connect(self._arrived)

    def show_image(self, image: tuple[ImageSet, int] | None, marks: Sequence[Mark] = (), message: str = "") -> None:
        self._image, self.marks, self.message, self.sharp = image, marks, message, False
        self.update()

    def _arrived(self) -> None:
        if not self.sharp:
            self.update()

    @property
    def _size(self) -> tuple[float, float]:
        width, height = self._image[0].sizes[self._image[1]].tolist() if self._image else (1, 1)
        return max(width, 1), max(height, 1)

    def _placed(self) -> QRectF:
        whole, view = fit(self._size, QRectF(self.rect())), self.viewpoint
        width, height = whole.width() * view.zoom, whole.height() * view.zoom
        return QRectF(
            whole.center().x() - view.centre.x() * width, whole.center().y() - view.centre.y() * height, width, height
        )

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            area = QRectF(self.rect())
            painter.fillRect(area, theme.colour("canvas"))
            picture = None
            if self._image and not self.message:
                picture = self._pictures.get(key_of(*self._image, FULL))
                self.sharp = picture is not None
                picture = picture or self._pictures.get(key_of(*self._image, THUMBNAIL))
            draw_picture(painter, area, self._placed(), self.message or picture, self._size, self.marks, True)

    def wheelEvent(self, event: Any) -> None:
        """The point under the cursor stays where it is."""
        view, placed, offset = self.viewpoint, self._placed(), event.position() - QRectF(self.rect()).center()
        zoom = min(max(view.zoom * 1.002 ** event.angleDelta().y(), 1.0), _MOST_ZOOM)
        shift = QPointF(offset.x() / placed.width(), offset.y() / placed.height()) * (1 - view.zoom / zoom)
        view.look(zoom, view.centre + shift)

    def mousePressEvent(self, event: Any) -> None:
        self._grabbed = event.position()

    def mouseMoveEvent(self, event: Any) -> None:
        placed, view = self._placed(), self.viewpoint
        if event.buttons():
            step, self._grabbed = self._grabbed - event.position(), event.position()
            view.look(view.zoom, view.centre + QPointF(step.x() / placed.width(), step.y() / placed.height()))
            return
        point = (event.position() - placed.topLeft()) * (self._size[0] / placed.width())
        under = [
            m.text
            for m in self.marks
            if m.corners[0] <= point.x() <= m.corners[2] and m.corners[1] <= point.y() <= m.corners[3]
        ]
        QToolTip.showText(event.globalPosition().toPoint(), tip("\n".join(under[::-1][:8])), self)

    def mouseDoubleClickEvent(self, event: Any) -> None:
        self.viewpoint.look()

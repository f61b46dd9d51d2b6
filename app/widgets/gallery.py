"""Thumbnails with boxes, as a grid or a filmstrip. Only those on screen are ever loaded."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractListModel, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QPainter, QPen
from PySide6.QtWidgets import QAbstractItemView, QListView, QStyle, QStyledItemDelegate

from app.services.pictures import THUMBNAIL, Pictures, key_of
from app.theme import theme
from app.widgets.basics import tip
from app.widgets.drawing import draw_picture, fit
from duet_engine.data.imageset import ImageSet
from duet_engine.report.comparison import Mark


class _Rows(QAbstractListModel):
    images: ImageSet | None = None
    rows: np.ndarray = np.empty(0, int)
    count = 0

    def rowCount(self, parent: Any = None) -> int:
        return self.count

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.ToolTipRole and self.images:
            return tip(Path(self.images.paths[self.rows[index.row()]]).name)
        return None


class _Thumbnail(QStyledItemDelegate):
    def __init__(self, gallery: "Gallery") -> None:
        super().__init__(gallery)
        self._gallery = gallery

    def sizeHint(self, option: Any, index: Any) -> QSize:
        return self._gallery.gridSize()

    def paint(self, painter: QPainter, option: Any, index: Any) -> None:
        gallery, area = self._gallery, QRectF(option.rect).adjusted(3, 3, -3, -3)
        images, image = gallery.source.images, int(gallery.source.rows[index.row()])
        assert images is not None
        width, height = np.maximum(images.sizes[image], 1).tolist()
        painter.save()
        painter.fillRect(area, theme.colour("canvas"))
        picture = gallery.pictures.get(key_of(images, image, THUMBNAIL))
        draw_picture(painter, area, fit((width, height), area), picture, (width, height), gallery.marks(image), False)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(QPen(theme.colour("accent"), 3))
            painter.drawRect(area)
        painter.restore()


class Gallery(QListView):
    chosen = Signal()
    picked = Signal()
    """Like `chosen`, and before it, but only when the user chose."""

    def __init__(self, pictures: Pictures, cell: QSize, strip: bool = False) -> None:
        super().__init__(uniformItemSizes=True, gridSize=cell, flow=QListView.Flow.LeftToRight)
        self.pictures, self.source, self._cell = pictures, _Rows(self), cell
        self.marks: Callable[[int], Sequence[Mark]] = lambda _: ()
        self.setWrapping(not strip)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setLayoutMode(QListView.LayoutMode.Batched)  # laying out a large dataset at once would stall the window
        self.setBatchSize(2000)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setModel(self.source)
        self.setItemDelegate(_Thumbnail(self))
        if strip:
            self.setFixedHeight(cell.height() + 14)
            self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        pictures.arrived.connect(self.viewport().update)
        self._filling = False
        self.selectionModel().currentChanged.connect(lambda: self._announce())
        self.clicked.connect(lambda: self.picked.emit())

    def _announce(self) -> None:
        if not self._filling:
            self.picked.emit()
        self.chosen.emit()

    def resizeEvent(self, event: Any) -> None:
        """A grid's cells grow to fill its width."""
        if self.isWrapping():
            room = self.width() - 2 * self.verticalScrollBar().sizeHint().width()
            self.setGridSize(self._cell * max(1.0, room // max(room // self._cell.width(), 1) / self._cell.width()))
        super().resizeEvent(event)

    def show_images(
        self, images: ImageSet, rows: np.ndarray, marks: Callable[[int], Sequence[Mark]], keep: int | None = None
    ) -> None:
        """Shows `rows` of `images`, and selects image `keep` where it is among them, else the first."""
        self.source.beginResetModel()
        self.source.images, self.source.rows, self.source.count, self.marks = images, rows, len(rows), marks
        self.source.endResetModel()
        if len(rows):
            self._filling = True
            self.go_to(int((rows == keep).argmax()))
            self._filling = False
        else:
            self.chosen.emit()

    def clear(self) -> None:
        self.source.beginResetModel()
        self.source.images, self.source.count = None, 0
        self.source.endResetModel()
        self.chosen.emit()

    def go_to(self, position: int) -> None:
        if 0 <= position < self.source.count:
            self.setCurrentIndex(self.source.index(position))

    @property
    def position(self) -> int:
        return self.currentIndex().row()

    @property
    def image(self) -> int | None:
        return int(self.source.rows[self.position]) if self.position >= 0 else None

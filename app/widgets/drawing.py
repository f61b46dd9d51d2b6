"""Painting an image with its boxes, for panes and thumbnails alike."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen

from app.theme import theme
from duet_engine.report.comparison import MARK_COLOURS, MARK_DASHES, Mark

_CAPTION_SHARE = 0.12  # of the pane; past it captions lose their class names, then go. Hovering still tells all.
_MOST_CAPTIONS = 15


def fit(size: tuple[float, float], into: QRectF) -> QRectF:
    scale = min(into.width() / size[0], into.height() / size[1])
    placed = QRectF(0, 0, size[0] * scale, size[1] * scale)
    placed.moveCenter(into.center())
    return placed


def mark_pen(kind: int, width: float) -> QPen:
    pen = QPen(
        QColor(MARK_COLOURS[kind]),
        width,
        c=Qt.PenCapStyle.FlatCap,
        j=Qt.PenJoinStyle.MiterJoin,
        s=Qt.PenStyle.SolidLine,
    )
    if kind in MARK_DASHES:
        pen.setDashPattern(list(MARK_DASHES[kind]))
    return pen


def draw_picture(
    painter: QPainter,
    visible: QRectF,
    placed: QRectF,
    picture: QImage | str | None,
    size: tuple[float, float],
    marks: Sequence[Mark],
    captions: bool,
) -> None:
    """`placed` is where the whole image goes; `size` is the frame of the marks."""
    if not isinstance(picture, QImage):
        painter.setPen(theme.colour("dim"))
        painter.drawText(
            visible,
            Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap,
            (picture or "") if captions else "?" * bool(picture),
        )
        return
    painter.save()
    painter.setClipRect(
        visible, Qt.ClipOperation.IntersectClip if painter.hasClipping() else Qt.ClipOperation.ReplaceClip
    )
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    painter.drawImage(placed, picture)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    scale, width = placed.width() / size[0], 2 if captions else 1
    shown = []
    for mark in marks:
        x1, y1, x2, y2 = (value * scale for value in mark.corners)
        box = QRectF(QPointF(x1, y1), QPointF(x2, y2)).translated(placed.topLeft())
        if box.intersects(visible):
            shown.append((mark, box))
            painter.setPen(QPen(QColor(0, 0, 0, 130), width + 2 * captions))
            painter.drawRect(box)
            painter.setPen(mark_pen(mark.kind, width))
            painter.drawRect(box)
    if captions:
        _draw_captions(painter, visible, shown)
    painter.restore()


def _draw_captions(painter: QPainter, visible: QRectF, shown: list[tuple[Mark, QRectF]]) -> None:
    font = painter.font()
    font.setPixelSize(11)
    painter.setFont(font)
    painter.setPen(QColor("#11151B"))
    taken: list[QRectF] = []
    width, room = painter.fontMetrics().horizontalAdvance, _CAPTION_SHARE * visible.width() * visible.height() / 15
    forms = (
        [mark.text for mark, _ in shown],
        [mark._replace(name="").text.replace("  ", " ").strip() for mark, _ in shown],
    )
    fitting = (form for form in forms if len(form) <= _MOST_CAPTIONS and sum(width(text) + 6 for text in form) <= room)
    for text, (mark, box) in reversed(list(zip(next(fitting, []), shown, strict=False))):
        if not text:
            continue
        tag = QRectF(0, 0, width(text) + 6, 15)
        tag.moveTo(
            max(visible.left(), min(box.left() - 1, visible.right() - tag.width())), max(visible.top(), box.top() - 15)
        )
        while any(tag.intersects(other) for other in taken):
            tag.translate(0, 15)
        taken.append(tag)
        painter.fillRect(tag, QColor(MARK_COLOURS[mark.kind]))
        painter.drawText(tag, Qt.AlignmentFlag.AlignCenter, text)

"""BDD100K (Scalabel) JSON: a list of frames, each with attributes such as weather and time of day."""

from pathlib import Path
from typing import Any

from duet_engine.data.boxes import CROWD, PLAIN
from duet_engine.data.formats.layout import Layout
from duet_engine.data.labels import Labels, enclosing, flag

_NOT_OBJECTS = ("lane", "drivable area")


def _frames(document: Any) -> Any:
    return document.get("frames") if isinstance(document, dict) else document


def recognises(document: Any) -> bool:
    frames = _frames(document)
    return isinstance(frames, list) and bool(frames) and isinstance(frames[0], dict) and "name" in frames[0]


def read(layout: Layout, file: Path, document: Any, labels: Labels) -> None:
    split = layout.split(file)
    for frame in layout.source.each("Reading labels", _frames(document)):
        name = str(frame["name"])
        path = layout.locate(name, file)
        layout.claim(split, path or name, file)
        size = frame.get("size") or {}
        image = labels.add_image(name, path, file, (size.get("width"), size.get("height")), frame.get("attributes"))
        labels.add_to_split(split, image)
        for item in frame.get("labels") or ():
            kind = CROWD if flag((item.get("attributes") or {}).get("crowd")) else PLAIN
            if box := item.get("box2d"):
                labels.add_box(image, item.get("category"), [box.get(key) for key in ("x1", "y1", "x2", "y2")], kind)
            elif item.get("poly2d") and item.get("category") not in _NOT_OBJECTS:
                points = [point for polygon in item["poly2d"] for point in polygon["vertices"]]
                labels.add_box(image, item.get("category"), enclosing(points), kind)

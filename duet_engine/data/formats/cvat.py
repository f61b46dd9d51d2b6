"""CVAT for images 1.1: one XML file for many images."""

import math
from pathlib import Path
from typing import Any

from duet_engine.data.boxes import CROWD, DIFFICULT, PLAIN
from duet_engine.data.formats.layout import Layout
from duet_engine.data.labels import Labels, enclosing, flag, split_of
from duet_engine.errors import UserError


def read(layout: Layout, files: list[Path]) -> Labels:
    labels = Labels("cvat")
    for file in files:
        root = layout.source.xml(file)
        if root.tag != "annotations":
            raise UserError(
                f"{layout.root} holds labels of two formats, {files[0]} and {file}. Give the folder of one."
            )
        if root.find("track") is not None:
            raise UserError(f"{file}: this is a CVAT video export with tracks. Export as 'CVAT for images'.")
        for name in root.iterfind("meta//labels/label/name"):
            labels.add_class(name.text or "")
        for item in layout.source.each("Reading labels", root.findall("image")):
            name = item.get("name", "")
            split = split_of(item.get("subset", "")) or layout.split(file)
            path = layout.finder.find(name, [item.get("subset", "")]) or layout.locate(name, file)
            layout.claim(split, path or name, file)
            attributes = {key: value for tag in item.iterchildren("tag") for key, value in _attributes(tag).items()}
            image = labels.add_image(name, path, file, (item.get("width"), item.get("height")), attributes)
            labels.add_to_split(split, image)
            for shape in item.iterchildren("box", "polygon"):
                marks = _attributes(shape)
                kind = CROWD if flag(marks.get("is_crowd")) else DIFFICULT if flag(marks.get("difficult")) else PLAIN
                labels.add_box(image, shape.get("label"), _corners(shape), kind, shape.sourceline)
    layout.finish(labels)
    return labels


def _attributes(element: Any) -> dict[str, str]:
    return {item.get("name"): (item.text or "").strip() for item in element.iterchildren("attribute")}


def _corners(shape: Any) -> Any:
    if shape.tag == "polygon":
        return enclosing(point.split(",") for point in shape.get("points", "").split(";"))
    given = [shape.get(key) for key in ("xtl", "ytl", "xbr", "ybr")]
    if "rotation" not in shape.attrib:
        return given
    try:
        x1, y1, x2, y2 = map(float, given)
        angle = math.radians(float(shape.get("rotation")))
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    except (TypeError, ValueError):
        return None
    width, height = (x2 - x1) * cos + (y2 - y1) * sin, (x2 - x1) * sin + (y2 - y1) * cos
    return (x1 + x2 - width) / 2, (y1 + y2 - height) / 2, (x1 + x2 + width) / 2, (y1 + y2 + height) / 2

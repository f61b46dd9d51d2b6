"""COCO JSON. Ids mean something only within their file, so classes are joined by name."""

from pathlib import Path
from typing import Any

from duet_engine.data.boxes import CROWD, DIFFICULT, PLAIN
from duet_engine.data.formats.layout import Layout
from duet_engine.data.imageset import Problem
from duet_engine.data.labels import Labels, flag
from duet_engine.errors import UserError

_NOT_ATTRIBUTES = ("file_name", "width", "height", "coco_url", "flickr_url", "date_captured")


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "images" in document and "categories" in document


def corners(bbox: Any) -> Any:
    """Corners from x, y, width, height; anything else is passed on for the caller to report."""
    try:
        x, y, width, height = map(float, bbox)
    except (TypeError, ValueError):
        return str(bbox).split()[:3]
    return x, y, x + width, y + height


def read(layout: Layout, file: Path, document: dict[str, Any], labels: Labels) -> None:
    split = layout.split(file)
    names = {str(item["id"]): str(item["name"]) for item in document["categories"] if item["name"] not in (None, "")}
    for name in names.values():
        labels.add_class(name)
    labels.category_ids |= {f"{split}/{key}": name for key, name in names.items()}
    images: dict[str, int] = {}
    for item in layout.source.each("Reading labels", document["images"]):
        name, key = str(item["file_name"]), str(item["id"])
        if key in images:
            raise UserError(f"{file}: two images have the id {key}, so their boxes cannot be told apart")
        path = layout.locate(name, file)
        layout.claim(split, path or name, file)
        attributes = {key: value for key, value in item.items() if key not in _NOT_ATTRIBUTES}
        if isinstance(item.get("attributes"), dict):
            attributes |= item["attributes"]
        images[key] = labels.add_image(name, path, file, (item.get("width"), item.get("height")), attributes)
        labels.add_to_split(split, images[key])
    for item in layout.source.each("Reading boxes", document.get("annotations") or []):
        image, category = images.get(str(item.get("image_id"))), str(item.get("category_id"))
        if image is None:
            message = f"annotation {item.get('id')} is left out: no image has the id {item.get('image_id')}"
            labels.problems.append(Problem(str(file), None, message))
        elif category not in names:
            labels.report(image, None, f"annotation {item.get('id')} is left out: no category has the id {category}")
        else:
            kind = CROWD if flag(item.get("iscrowd")) else DIFFICULT if flag(item.get("difficult")) else PLAIN
            labels.add_box(image, names[category], corners(item.get("bbox")), kind)

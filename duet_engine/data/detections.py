"""Another tool's detections, in COCO's format, joined to our images by file name and class name."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from duet_engine.data.boxes import Boxes
from duet_engine.data.finder import Finder
from duet_engine.data.formats.coco import corners
from duet_engine.data.imageset import ImageSet
from duet_engine.errors import UserError
from duet_engine.files import read_json


def read_detections(
    path: Path,
    images: ImageSet,
    image_ids: Mapping[str, int] | None = None,
    category_ids: Mapping[str, str] | None = None,
) -> tuple[Boxes, int]:
    """The detections on `images`, and how many lie on other images.

    A file with `images` and `categories` of its own is joined by name. A bare list uses the dataset's ids.
    """
    document = read_json(path)
    try:
        header = document if isinstance(document, dict) else {"annotations": document}
        files = {str(item["id"]): str(item["file_name"]) for item in header.get("images", ())}
        names = {str(item["id"]): str(item["name"]) for item in header.get("categories", ())} or category_ids or {}
        return _join(path, header["annotations"], images, files, {} if files else image_ids or {}, names)
    except KeyError as error:
        raise UserError(f"{path}: not COCO detections: {error} is missing") from None
    except (TypeError, ValueError, AttributeError):
        raise UserError(f"{path}: each detection needs image_id, category_id, score and a bbox of 4 numbers") from None


def _join(
    path: Path,
    items: list[Any],
    images: ImageSet,
    files: dict[str, str],
    ids: Mapping[str, int],
    names: Mapping[str, str],
) -> tuple[Boxes, int]:
    finder, position = Finder(images.paths), {name: row for row, name in enumerate(images.paths)}
    rows: dict[str, int | None] = dict(ids)
    classes: dict[str, int] = {}
    image, label, xyxy, score = [], [], [], []
    for item in items:
        key, category = str(item["image_id"]), item["category_id"]
        if key not in rows:
            rows[key] = None if ids else position.get(finder.find(files.get(key, key)) or "")
        name = names.get(str(category), category if isinstance(category, str) and not names else None)
        if name is None:
            raise UserError(f"{path}: category_id {category} has no name. Add `categories` to the file.")
        if rows[key] is not None:
            x1, y1, x2, y2 = corners(item["bbox"])
            if not math.isfinite(x1 + y1 + x2 + y2 + float(item["score"])):
                raise UserError(f"{path}: a detection on image {key} has a box or score that is not a number")
            image.append(rows[key])
            label.append(classes.setdefault(name.strip(), len(classes)))
            xyxy.append((x1, y1, x2, y2))
            score.append(float(item["score"]))
    if items and not image:
        example = files.get(key, key)
        raise UserError(
            f"{path}: no detection is on a scored image: it has '{example}', the dataset '{Path(images.paths[0]).name}'"
        )
    return Boxes.of(list(classes), image, label, xyxy, score), len(items) - len(image)

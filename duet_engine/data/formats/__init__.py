"""One reader a label format, and recognising which a path needs."""

import re
from collections.abc import Callable
from pathlib import Path

from duet_engine.data.formats import bdd, coco, cvat, voc, yolo
from duet_engine.data.formats.layout import Layout
from duet_engine.data.labels import Labels, split_of
from duet_engine.data.source import Source
from duet_engine.errors import UserError

_NOT_BOXES = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_", "notes.")


def read_labels(source: Source, path: Path, images: Path | None) -> Labels:
    for given in (path, images):
        if given and not given.exists():
            raise UserError(f"{given}: no such folder or file")
    layout = Layout(source, path, images)
    readers: list[Callable[[Layout], Labels | None]] = [
        voc.read_years,
        yolo.read,
        _read_xml,
        _read_json,
        yolo.read_bare,
    ]
    for reader in readers:
        if labels := reader(layout):
            return labels
    raise UserError(f"{path}: no VOC XML, COCO JSON, YOLO, CVAT XML or BDD100K labels found here")


def datasets_in(path: Path) -> list[Path]:
    """A folder that only gathers several datasets stands for each of them; anything else for itself."""
    source = Source()

    def is_dataset(folder: Path) -> bool:
        return bool(
            source.child(folder, "annotations") or source.child(folder, "VOC2007") or source.files(folder, "data.yaml")
        )

    inner = [folder for folder in source.folders(path) if is_dataset(folder)]
    parts_of_one = any(split_of(folder.name) or re.fullmatch(r"VOC\d{4}", folder.name) for folder in inner)
    return inner if len(inner) > 1 and not parts_of_one and not is_dataset(path) else [path]


def _read_xml(layout: Layout) -> Labels | None:
    files = layout.label_files(".xml")
    if not files:
        return None
    try:
        is_cvat = layout.source.xml(files[0]).tag == "annotations"
    except UserError:
        is_cvat = False  # the VOC reader reports the broken file and goes on
    return cvat.read(layout, files) if is_cvat else voc.read_loose(layout, files)


def _read_json(layout: Layout) -> Labels | None:
    labels = None
    files = [file for file in layout.label_files(".json") if not file.name.startswith(_NOT_BOXES)]
    for file in layout.source.each("Reading labels", files):
        document = layout.source.json(file)
        for name, reader in (("coco", coco), ("bdd100k", bdd)):
            if reader.recognises(document):
                labels = labels or Labels(name)
                try:
                    reader.read(layout, file, document, labels)
                except KeyError as error:
                    raise UserError(f"{file}: not valid {name} labels: an entry has no {error}") from None
                except (TypeError, AttributeError) as error:
                    raise UserError(
                        f"{file}: not valid {name} labels: an entry has the wrong shape ({error})"
                    ) from None
                break
    if labels:
        layout.finish(labels)
    return labels

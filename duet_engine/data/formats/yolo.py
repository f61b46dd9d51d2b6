"""YOLO text labels, as Ultralytics, Roboflow, Darknet and Label Studio lay them out."""

import os
from pathlib import Path
from typing import Any

from duet_engine.data.finder import stem
from duet_engine.data.formats.layout import Layout
from duet_engine.data.imageset import Problem
from duet_engine.data.labels import Labels, enclosing, split_of
from duet_engine.errors import UserError

_NAME_FILES = (".names", "classes.txt", ".labels")
_NOT_LABELS = ("classes", "labels", "train", "val", "valid", "test", "readme")


def read(layout: Layout) -> Labels | None:
    """A dataset that a `data.yaml` describes. Only its paths and names are read: `download` is never run."""
    source = layout.source
    configs = {file: source.yaml(file) for file in layout.label_files(".yaml", ".yml", depth=0)}
    configs = {file: config for file, config in configs.items() if "names" in config}
    if not configs:
        return None
    file = next((file for file in configs if file.stem == "data"), next(iter(configs)))
    if file.stem != "data" and len(configs) > 1:
        raise UserError(f"{layout.root}: {' and '.join(f.name for f in configs)} each describe a dataset. Give one.")
    reader = _Reader(layout, _names(file, configs[file]["names"]))
    for key, given in configs[file].items():
        if key not in ("train", "val", "valid", "validation", "test") or not given:
            continue
        for place in given if isinstance(given, list) else [given]:
            found = _resolve(layout, file.parent, str(configs[file].get("path") or ""), str(place))
            if found is None:
                reader.labels.problems.append(Problem(str(file), None, f"{key}: '{place}' does not exist"))
            for image in [] if found is None else source.images(found) if found.is_dir() else reader.listed(found):
                reader.add(split_of(key) or key, image, _label_of(image))
    if not reader.labels.entries and reader.labels.problems:
        raise UserError(str(reader.labels.problems[0]))
    return reader.labels if reader.labels.entries else _read_folders(reader)


def read_bare(layout: Layout) -> Labels | None:
    """Darknet and Label Studio: a file of class names, and label files named as their images are."""
    if layout.path != layout.root and not layout.path.name.endswith((".data", *_NAME_FILES)):
        return None
    layout = Layout(layout.source, layout.root, layout.images)
    files = layout.label_files(*_NAME_FILES, depth=1) or layout.source.files(layout.root.parent, *_NAME_FILES)
    if not files:
        if layout.source.child(layout.root, "labels"):
            raise UserError(f"{layout.root}: YOLO labels need class names. Add a data.yaml or a classes.txt.")
        return None
    lines = layout.source.lines(files[0])
    if lines and lines[-1][0] - lines[0][0] >= len(lines):
        raise UserError(f"{files[0]}: a blank line or comment among the names leaves their ids in doubt. Remove it.")
    return _read_folders(_Reader(layout, {index: name for index, (_, name) in enumerate(lines)}))


def _read_folders(reader: "_Reader") -> Labels:
    layout, source = reader.layout, reader.layout.source
    lists = {file: split_of(file.stem) for file in source.files(layout.root, ".txt") if file.stem in _NOT_LABELS}
    listed: dict[str, list[str]] = {}
    for file, split in lists.items():
        for _, line in source.lines(file) if split else ():
            listed.setdefault(layout.finder.find(line) or stem(line), []).append(str(split))
    files = [file for folder in source.tree(layout.root, 3) for file in source.files(folder, ".txt")]
    for file in source.each("Reading labels", files):
        if file.name.lower().split(".")[0] not in _NOT_LABELS:
            path = layout.locate(file.stem, file)
            for split in listed.pop(path or file.stem, None) or [
                "unlisted" if any(lists.values()) else layout.split(file, False)
            ]:
                reader.add(split, path, str(file))
    for path in layout.finder.paths:
        for split in listed.get(path, ()):
            reader.add(split, path, _label_of(path))
    layout.finish(reader.labels)
    return reader.labels


def _names(file: Path, names: Any) -> dict[int, str]:
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict(enumerate(names))
    if isinstance(names, dict) and all(key.isdecimal() and isinstance(name, str) for key, name in names.items()):
        return {int(key): name for key, name in names.items()}
    raise UserError(f"{file}: `names` must be a list of class names, or lines of `0: name`")


def _resolve(layout: Layout, folder: Path, base: str, place: str) -> Path | None:
    """Exports name places from another machine (`/content/...`) or one level off (Roboflow's `../train`)."""
    base, place = base.replace("\\", "/"), place.replace("\\", "/")
    parts = [part for part in place.split("/") if part not in ("", ".", "..")]
    inside = [folder.joinpath(*parts[start:]) for start in range(len(parts))]
    stated = [folder / base / place, folder.parent / base / place] if base else [folder / place]
    for candidate in [*inside[:1], *stated] if place.startswith("../") and not base else [*stated, *inside]:
        layout.source.watch(candidate)
        if candidate.exists():
            return Path(os.path.normpath(candidate))  # links stay links: the labels lie beside the link
    return None


def _label_of(image: str) -> str:
    """`images/a.jpg` is labelled by `labels/a.txt`; elsewhere the label lies beside the image."""
    text = image.rpartition(".")[0] + ".txt"
    before, images, after = text.rpartition(f"{os.sep}images{os.sep}")
    moved = f"{before}{os.sep}labels{os.sep}{after}"
    return text if not images or (not Path(moved).exists() and Path(text).exists()) else moved


class _Reader:
    def __init__(self, layout: Layout, names: dict[int, str]) -> None:
        self.layout, self.names = layout, names
        self.labels = Labels("yolo", relative=True)
        self._seen: dict[str, int] = {}
        for name in names.values():
            self.labels.add_class(name)

    def listed(self, file: Path) -> list[str]:
        paths = []
        for _, line in self.layout.source.lines(file):
            stated = os.path.normpath(file.parent / line.replace("\\", "/"))
            paths.append(stated if Path(stated).exists() else self.layout.finder.find(line) or stated)
        return paths

    def add(self, split: str, path: str | None, label: str) -> None:
        key = path or label
        if key not in self._seen:
            self._seen[key] = image = self.labels.add_image(Path(path).name if path else Path(label).stem, path, label)
            if len(self._seen) % 200 == 0:
                self.layout.source.progress("Reading labels", len(self._seen), 0)
            if self.layout.source.is_file(Path(label)):
                for number, line in self.layout.source.lines(Path(label)):
                    self._add_row(image, number, line.split("#")[0].split())
            else:
                self.labels.report(image, None, "no such label file; its image counts as background, as in YOLO")
        self.labels.add_to_split(split, self._seen[key])

    def _add_row(self, image: int, line: int, fields: list[str]) -> None:
        try:
            class_id, *values = map(float, fields)
        except ValueError:
            class_id, values = 0, []
        if len(values) in (4, 5):  # a fifth value is a confidence or a track id
            x, y, width, height = values[:4]
            corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        elif len(values) >= 6 and len(values) % 2 == 0:
            corners = enclosing(zip(values[::2], values[1::2], strict=True))
        else:
            expected = "a class id, then x y width height or a polygon, separated by spaces"
            return self.labels.report(image, line, f"the row is left out: expected {expected}")
        name = self.names.get(int(class_id)) if float(class_id).is_integer() else None
        if name is None:
            message = f"the row is left out: class id {fields[0]} is not among the {len(self.names)} names"
            return self.labels.report(image, line, message)
        if max(map(abs, values[:4])) > 2:
            return self.labels.report(image, line, "the row is left out: it is in pixels, not fractions of the image")
        return self.labels.add_box(image, name, corners, line=line)

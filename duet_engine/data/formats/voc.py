"""PASCAL VOC XML: one file an image, with or without ImageSets."""

from collections.abc import Callable
from pathlib import Path

from duet_engine.data.boxes import DIFFICULT, PLAIN
from duet_engine.data.finder import Finder, stem
from duet_engine.data.formats.layout import Layout
from duet_engine.data.imageset import Problem
from duet_engine.data.labels import Labels, flag, split_of
from duet_engine.data.source import Source
from duet_engine.errors import UserError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_PLACEHOLDER = ["1"] * 4
_STANDARD = ("train", "val", "trainval", "test")


def read_years(layout: Layout) -> Labels | None:
    """Folders that hold `Annotations`. Several, such as VOC2007 and VOC2012, are joined."""
    source = layout.source
    years = []
    for folder in source.tree(layout.root, 2) if layout.path == layout.root else ():
        annotations = source.child(folder, "Annotations")
        if annotations and (source.child(folder, "JPEGImages") or source.child(folder, "ImageSets")):
            years.append((folder, source.files(annotations, ".xml")))
    years = [(folder, files) for folder, files in years if files]
    if not years:
        return None
    labels = Labels("voc")
    for folder, files in years:
        finder = Finder(source.images(layout.images or source.child(folder, "JPEGImages") or folder))
        images = _read_files(source, files, lambda name, _, finder=finder: finder.find(name), labels)  # type: ignore[misc]
        splits = _read_lists(source, folder, {file.stem: image for file, image in images.items()}, labels)
        inner = folder.relative_to(layout.root)
        for name, members in (splits or {split_of(*inner.parts) or "all": list(images.values())}).items():
            for split in (name, f"{inner.as_posix()}/{name}") if len(years) > 1 else (name,):
                labels.splits.setdefault(split, []).extend(members)
    return labels


def read_loose(layout: Layout, files: list[Path]) -> Labels | None:
    """XML files in a flat folder, or in a folder a split."""
    labels = Labels("voc")
    for file, image in _read_files(layout.source, files, layout.locate, labels).items():
        labels.add_to_split(layout.split(file, by_name=False), image)
    layout.finish(labels)
    return labels if labels.entries else None


def _read_files(
    source: Source, files: list[Path], locate: Callable[[str, Path], str | None], labels: Labels
) -> dict[Path, int]:
    images, broken = {}, []
    for file in source.each("Reading labels", files):
        try:
            root = source.xml(file)
        except UserError as error:
            broken.append(error)
            labels.problems.append(Problem(str(file), None, f"{str(error).removeprefix(f'{file}: ')}; it is left out"))
            continue
        if root.tag != "annotation":
            labels.problems.append(Problem(str(file), 1, f"not a VOC annotation but <{root.tag}>; it is left out"))
            continue
        # The file's own name is trusted first: <filename> goes stale when files are renamed.
        named = (root.findtext("filename") or "").strip()
        own = named if stem(named) == file.stem else file.stem
        path = locate(own, file) or (locate(named, file) if named else None)
        images[file] = image = labels.add_image(
            own, path, file, (root.findtext("size/width"), root.findtext("size/height"))
        )
        for item in root.iterchildren("object"):
            fields = {child.tag: child for child in item}
            box = {corner.tag: (corner.text or "").strip() for corner in fields.get("bndbox", ())}
            corners = [box.get(corner) for corner in _CORNERS]
            if corners == _PLACEHOLDER:
                labels.report(image, item.sourceline, "the box 1,1,1,1 is a placeholder and is left out")
                continue
            kind = DIFFICULT if "difficult" in fields and flag(fields["difficult"].text) else PLAIN
            labels.add_box(image, fields["name"].text if "name" in fields else None, corners, kind, item.sourceline)
    if broken and not images:
        raise broken[0]
    return images


def _read_lists(source: Source, folder: Path, images: dict[str, int], labels: Labels) -> dict[str, list[int]]:
    sets = source.child(folder, "ImageSets")
    files = source.files(source.child(sets, "Main") or sets, ".txt") if sets else []
    classes = {name.casefold() for name in labels.classes}
    whole = {file.stem for file in files}
    splits = {}
    for file in files:
        prefix, _, split = file.stem.rpartition("_")
        if split in _STANDARD and split in whole and prefix.casefold() in classes:
            continue  # `cat_train.txt` repeats `train.txt` with a column for one class
        members = []
        for number, line in source.lines(file):
            *start, last = line.rsplit(None, 1)
            name = start[0] if start and last in ("1", "+1", "-1", "0") and line not in images else line
            image = images.get(name, images.get(stem(name)))
            if image is None:
                labels.problems.append(
                    Problem(str(file), number, f"'{name}' has no readable annotation; it is left out")
                )
            else:
                members.append(image)
        splits[file.stem] = members
    return splits

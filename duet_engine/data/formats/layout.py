"""Where a dataset's label files and images lie, for formats that do not say."""

import os
from functools import cached_property
from pathlib import Path

from duet_engine.data.finder import Finder
from duet_engine.data.labels import Labels, split_of
from duet_engine.data.source import Source
from duet_engine.errors import UserError

_LABEL_DEPTH = 3


class Layout:
    def __init__(self, source: Source, path: Path, images: Path | None) -> None:
        self.source, self.path, self.images = source, path, images
        self.root = path if path.is_dir() else path.parent
        self._claims: dict[tuple[str, str], Path] = {}

    def label_files(self, *suffixes: str, depth: int = _LABEL_DEPTH) -> list[Path]:
        if self.path != self.root:
            return [self.path] if self.path.name.lower().endswith(suffixes) else []
        return [file for folder in self.source.tree(self.root, depth) for file in self.source.files(folder, *suffixes)]

    @cached_property
    def finder(self) -> Finder:
        """The images given, else those under the labels' folder, else those in image folders beside it."""
        found = self.source.images(self.images or self.root)
        for above in self.root.parents[:2] if not self.images else ():
            if found:
                break
            beside = [child for child in self.source.folders(above) if self._holds_images(child)]
            found = [path for folder in beside for path in self.source.images(folder)]
            if self.root.parent.name.lower() not in ("labels", "annotations"):
                break
        return Finder(found)

    def _holds_images(self, folder: Path) -> bool:
        if folder.name.lower() in ("images", "jpegimages", "img", "imgs"):
            return True
        return self.root.name.lower() == "annotations" and split_of(folder.name) is not None

    def split(self, file: Path, by_name: bool = True) -> str:
        """The split that a label file's name or folders name. A file given by itself is `all`."""
        if self.path != self.root:
            return "all"
        *folders, name = file.relative_to(self.root).parts
        return split_of(name if by_name else "", *reversed(folders)) or "all"

    def locate(self, name: str, file: Path) -> str | None:
        """The image that a label file calls `name`."""
        found = self.finder.candidates(name)
        if len(found) > 1:
            split = split_of(file.name, file.parent.name)
            folders = {part for path in found for part in path.split(os.sep) if split and split_of(part) == split}  # noqa: PTH206
            found = self.finder.candidates(name, {*file.parent.parts, *folders})
        return found[0] if len(found) == 1 else None

    def claim(self, split: str, image: str, file: Path) -> None:
        """Two files that label one image are versions of the labels, and only the user can choose."""
        first = self._claims.setdefault((split, image), file)
        if first != file:
            raise UserError(f"{self.root}: both {first.name} and {file.name} label {image}. Give the file to use.")

    def finish(self, labels: Labels) -> None:
        """Report images without labels, in the folders that labelled images lie in."""
        folders = {entry.path.rpartition(os.sep)[0] for entry in labels.entries if entry.path}
        labels.report_unlabelled([path for path in self.finder.paths if path.rpartition(os.sep)[0] in folders])

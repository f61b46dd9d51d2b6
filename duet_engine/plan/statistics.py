"""The file beside an exported model that holds what its method kept, so that a later addition can go on from it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from duet_engine.errors import UserError
from duet_engine.files import check_format, file_digest, write_bytes
from duet_engine.plan.recipes import Registered
from duet_engine.spec.catalogue import catalogue
from duet_engine.spec.experiment import DetectorSpec

FORMAT = 1
_STILL_READ = {("duet-plus", "2")}  # earlier versions of methods, whose statistics mean what today's do


class Statistics(NamedTuple):
    """A file of statistics that belongs to the weights at hand."""

    path: Path
    content: str
    method: str  # the one that kept them, and so can read them


def statistics_file(model: Path) -> Path:
    return model.with_name(f"{model.name}.statistics.safetensors")


def write_statistics(state: Path, model: Path, method: Registered) -> None:
    """Copy a finish stage's `state` to beside the exported `model`, and tie it to that file's content."""
    header = {"format": FORMAT, "model": file_digest(model), "method": method.name, "version": method.version}
    tensors = safetensors.numpy.load_file(state)
    write_bytes(statistics_file(model), safetensors.numpy.save(tensors, {"duet": json.dumps(header)}))


def given_statistics(detector: DetectorSpec, weights: str, note: Callable[[str], None]) -> Statistics | None:
    """The detector's statistics, unless they are stale: then `note` is told why. `weights` is the weights' content."""
    path = detector.statistics
    if path is None or not detector.keep_classes:
        return None
    if not path.is_file():
        raise UserError(f"{path}: no such file of statistics")
    model, method = _read_header(path)
    if model != weights:
        note(f"{path} was written for other weights, so it is not used.")
        return None
    is_current = method.version == catalogue().method(method.name).version
    if not is_current and (method.name, method.version) not in _STILL_READ:
        note(f"{path} was written by another version of {method.name}, so it is not used.")
        return None
    note(f"{method.name} goes on from the statistics in {path.name}.")
    return Statistics(path, file_digest(path), method.name)


def _read_header(path: Path) -> tuple[str, Registered]:
    """The content of the model that the file belongs to, and the method that kept it."""
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["duet"])
        check_format(header["format"], FORMAT, path)
        return header["model"], Registered(name=header["method"], version=header["version"])
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise UserError(f"{path}: damaged, or not statistics of DuET Lab. Remove it to go on without.") from None

"""Finding a detector's pretrained weights."""

import shutil
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from duet_engine.errors import UserError
from duet_engine.files import atomic
from duet_engine.places import data_folder, resource
from duet_engine.spec.catalogue import DetectorInfo


def weights_file(info: DetectorInfo, given: Path | None) -> Path:
    """Where the weights are, or will be once they are downloaded."""
    if given and not given.is_file():
        raise UserError(f"{given}: no such weights file")
    return given or (
        resource(info.bundled) if info.bundled else data_folder() / "weights" / info.url.rpartition("/")[2]
    )


def download(url: str, path: Path, say: Callable[[str], None]) -> None:
    say(f"Downloading {url}")
    try:
        with urlopen(url, timeout=20) as response, atomic(path) as file:
            shutil.copyfileobj(response, file)
            if file.tell() != int(response.headers.get("Content-Length", file.tell())):
                raise HTTPException("the download was cut short")
    except (OSError, HTTPException) as error:
        raise UserError(
            f"{path.name} could not be downloaded ({getattr(error, 'reason', error)}). Get it from {url} and put it "
            f"at {path}, or name a file with `weights` under `detector`."
        ) from None

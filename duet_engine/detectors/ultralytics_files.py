"""Ultralytics' checkpoints."""

import tempfile
from pathlib import Path
from typing import Any

import torch
import ultralytics
from torch import Tensor
from ultralytics.nn.tasks import torch_safe_load

from duet_engine.detectors.base import Weights
from duet_engine.errors import UserError
from duet_engine.files import write_bytes

RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


def read_checkpoint(file: Path) -> tuple[Weights, list[str]]:
    """The tensors and class names. The unpickler admits only tensors and known layer classes."""
    try:
        checkpoint: Any = torch_safe_load(str(file), safe_only=True)[0]
        model = checkpoint.get("ema") or checkpoint["model"]
        names = model.names.values() if isinstance(model.names, dict) else model.names
        return dict(model.state_dict()), [str(name) for name in names]
    except Exception as error:  # a file of any other kind can fail in any way
        raise UserError(
            f"{file}: not an Ultralytics .pt checkpoint that loads without running code from it. It may be cut "
            f"short, or hold custom layers ({type(error).__name__})."
        ) from None


def write_checkpoint(model: Any, path: Path, images: Tensor, expected: Tensor) -> None:
    """In fp32. It is put in place only after plain Ultralytics has loaded it and given the `expected` predictions."""
    with tempfile.TemporaryDirectory() as scratch:
        trial = Path(scratch) / "model.pt"
        torch.save({"model": model.eval(), "train_args": {"task": "detect"}, "version": ultralytics.__version__}, trial)
        found = ultralytics.YOLO(trial).model.eval()(images)[0]
        if not torch.allclose(found, expected, rtol=1e-3, atol=1e-2):
            raise UserError(f"{path} was not written: Ultralytics' predictions from it differ from ours")
        write_bytes(path, trial.read_bytes())

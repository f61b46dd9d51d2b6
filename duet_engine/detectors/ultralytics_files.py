"""Ultralytics' checkpoints."""

from pathlib import Path
from typing import Any

from ultralytics.nn.tasks import torch_safe_load

from duet_engine.detectors.base import Weights
from duet_engine.errors import UserError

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

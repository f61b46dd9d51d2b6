"""Model folders from Hugging Face. The libraries that read them are imported only when one is needed."""

import tempfile
from abc import ABC
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from duet_engine.detectors.base import Detector
from duet_engine.detectors.environment import variables
from duet_engine.errors import UserError
from duet_engine.files import read_json, write_bytes, write_json

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class HubNet(Detector, ABC):
    """A detector that takes its architecture and its first weights from a model's folder."""

    net: Any

    def __init__(self, shape: dict[str, Any]) -> None:
        super().__init__()
        self._shape = shape
        self.net = nn.Module()

    @property
    def shape(self) -> dict[str, Any]:
        return self._shape

    @classmethod
    def untrained(cls, name: str) -> Self:
        raise UserError(f"{name} takes its architecture from its weights, so it cannot start from none")


@contextmanager
def offline() -> Iterator[None]:
    """Within it, transformers and timm fetch nothing that a model's folder names, nor compiled code for its layers.

    The planner fetches weights. The hub reads its variable only once, so its constant is set instead.
    """
    from huggingface_hub import constants

    was_offline = constants.HF_HUB_OFFLINE
    constants.HF_HUB_OFFLINE = True
    try:
        with variables(USE_HUB_KERNELS="NO"):
            yield
    finally:
        constants.HF_HUB_OFFLINE = was_offline


@contextmanager
def library() -> Iterator[Any]:
    """The transformers module, offline and quiet while it is in use."""
    with offline():
        import transformers

        logging = transformers.logging
        verbosity = logging.get_verbosity()
        showed_progress = logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield transformers
        finally:
            logging.set_verbosity(verbosity)
            if showed_progress:
                logging.enable_progress_bar()


def choose_attention(model: Any, images: Tensor) -> None:
    """The fused kind is slower on a CPU."""
    model.config._attn_implementation = "eager" if images.is_cpu else "sdpa"


def normalised(images: Tensor, colours: dict[str, list[float]]) -> Tensor:
    """Images from 0 to 1, as a model with these `colours` was trained on them."""
    mean = torch.tensor(colours["image_mean"], device=images.device).view(3, 1, 1)
    deviation = torch.tensor(colours["image_std"], device=images.device).view(3, 1, 1)
    return ((images - mean) / deviation).contiguous(memory_format=torch.channels_last)


def _without_code(stored: dict[str, Any]) -> dict[str, Any]:
    """A configuration without the keys by which it can name code to load."""
    kept = {}
    for key, value in stored.items():
        if "_implementation" not in str(key) and key != "auto_map":
            kept[key] = _without_code(value) if isinstance(value, dict) else value
    return kept


def configuration(stored: dict[str, Any]) -> Any:
    with library() as transformers:
        return transformers.CONFIG_MAPPING[stored["model_type"]].from_dict(_without_code(stored))


def read_config(folder: Path, name: str, model_types: Collection[str]) -> dict[str, Any]:
    """A folder's `config.json`, if its model is one that the detector `name` can start from."""
    stored = read_json(folder / "config.json")
    model_type = stored.get("model_type") if isinstance(stored, dict) else None
    if model_type not in list(model_types):
        found = f"a {model_type} model" if model_type else "no model of the transformers library"
        raise UserError(f"{folder} holds {found}, but {name} starts from {' or '.join(model_types)} weights")
    return stored


def read_model(
    folder: Path, name: str, model_classes: dict[str, str], unused: tuple[str, ...] = (), **changes: Any
) -> tuple[Any, dict[str, Any]]:
    """The model, and the detector's `shape`.

    `model_classes` has the class to load for each model type that `name` can start from. Tensors whose names begin with
    one of `unused` may be missing. `changes` are made to the configuration.
    """
    stored = read_config(folder, name, model_classes)
    try:
        with library() as transformers:
            model, report = getattr(transformers, model_classes[stored["model_type"]]).from_pretrained(
                folder,
                config=configuration(stored | changes),
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
            )
    except Exception as error:  # a damaged folder can fail in any way
        raise not_loaded(folder, name, error) from None
    missing = sorted(key for key in report["missing_keys"] if not key.startswith(unused))
    if missing:
        raise UserError(f"{folder} lacks {len(missing)} tensors of {name}, such as {missing[0]}")
    processor_file = folder / "preprocessor_config.json"
    processor = read_json(processor_file) if processor_file.exists() else {}
    colours = {key: processor.get(key, usual) for key, usual in IMAGENET.items()}
    config = {key: value for key, value in model.config.to_dict().items() if not key.startswith("_")}
    return model, {"config": config, "colours": colours}


def not_loaded(folder: Path, name: str, error: Exception) -> UserError:
    first_line = str(error).strip().partition("\n")[0]
    return UserError(f"{folder} does not load as {name} weights: {first_line}")


def write_model(model: Any, folder: Path, processor: dict[str, Any], check: Callable[[Any], None]) -> None:
    """It is put in place only after transformers has loaded it and `check` has passed that model."""
    with tempfile.TemporaryDirectory() as scratch_name, library() as transformers:
        scratch = Path(scratch_name)
        model.save_pretrained(scratch)
        write_json(scratch / "preprocessor_config.json", processor)
        check(transformers.AutoModelForObjectDetection.from_pretrained(scratch).eval())
        for file in scratch.iterdir():
            write_bytes(folder / file.name, file.read_bytes())

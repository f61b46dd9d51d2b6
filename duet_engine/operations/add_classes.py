"""Adding classes to a user's detector, as an experiment of one task that keeps the weights' own classes."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from duet_engine.data.class_names import class_key, unique_names
from duet_engine.errors import UserError
from duet_engine.files import digest
from duet_engine.operations.checklist import Checklist
from duet_engine.plan.check import labelled_images
from duet_engine.plan.statistics import statistics_file
from duet_engine.processes import ask
from duet_engine.report.before_after import SHARE
from duet_engine.spec.experiment import AGREEMENT, Experiment
from duet_engine.spec.experiment_file import parse_experiment

METHOD = "duet-plus"  # also the label of the run whose model is written
TRAINING = {"epochs": 30, "batch_size": 16, "learning_rate": 0.0007}
OPTIONS: dict[str, Any] = {"distill_weight": 1.0}  # a user needs all old classes, and the new images show only some
OLD_SHARE = 0.55
OFFERED_SHARES = (0.0, 0.2, 0.4, OLD_SHARE, 0.8)  # each costs a merge and its predictions; all share one training
_STRIDE = 32  # an image's side must be a multiple of it


def check_new_model(to: Path) -> None:
    if to.exists():
        raise UserError(f"{to} already exists")
    if to.suffix != ".pt":
        raise UserError(f"{to}: the name must end in .pt")


def addition(
    checklist: Checklist,
    training: Mapping[str, Any],
    check: Path | None = None,
    old_share: float | None = None,
    background_images: bool = True,
) -> Experiment:
    """The experiment that teaches the checklist's chosen classes. Settings that are None take their defaults.

    The old classes are scored on the labelled dataset `check`, or else by agreement with the original model.
    """
    classes = _classes_to_teach(checklist)
    if check:
        labelled_images(check.absolute(), checklist.model_classes)  # refuses one that can check nothing
    identity = ask("identify", str(checklist.model))
    detector = {"name": identity["name"], "weights": checklist.model, "keep_classes": True}
    if statistics_file(checklist.model).is_file():
        detector["statistics"] = statistics_file(checklist.model)
    image_size = _STRIDE * math.ceil(identity["image_size"] / _STRIDE)
    given = {name: value for name, value in training.items() if value is not None}
    document = {
        "domains": {"new": _domain(checklist)},
        "tasks": [{"domain": "new", "classes": classes, "background_images": background_images}],
        "detector": detector,
        "training": TRAINING | {"image_size": image_size} | given,
    }
    # What follows changes no training, so it is left out of the name: it makes a new version of the same experiment.
    name = f"add-classes-{digest(repr(document))[:6]}"
    detector["check"] = check.absolute() if check else AGREEMENT
    methods = _methods(OLD_SHARE if old_share is None else old_share)
    return parse_experiment(document | {"name": name, "methods": methods})


def _classes_to_teach(checklist: Checklist) -> tuple[str, ...]:
    if not checklist.chosen:
        raise UserError(
            f"no class is chosen. {checklist.dataset} has no class that {checklist.model.name} lacks, or all are left "
            "out. A class that the model knows can be adapted or renamed."
        )
    for item in checklist.chosen:
        if not item.target:
            raise UserError(f"the new name of class '{item.name}' is empty")
    return unique_names(item.target for item in checklist.chosen)


def _domain(checklist: Checklist) -> dict[str, Any]:
    rename = {item.name: item.target for item in checklist.chosen if item.target != item.name}
    targets = {class_key(target): name for name, target in rename.items()}
    for item in checklist.items:
        if item.boxes and not item.is_chosen and (renamed := targets.get(class_key(item.name))):
            raise UserError(
                f"'{renamed}' is to be called '{item.name}', which the dataset has too. Choose '{item.name}' as well, "
                "so that the two become one class, or give another name."
            )
    return {"path": str(checklist.dataset), "rename": rename}


def _methods(old_share: float) -> list[dict[str, Any]]:
    """The run whose model is written, and a sweep over the other points of the trade-off."""
    method = {"name": METHOD, **OPTIONS}
    others = [share for share in OFFERED_SHARES if share != old_share]
    return [method | {SHARE: old_share}, method | {SHARE: others}]

"""Saying which models a new plan trains again, and why."""

from collections.abc import Callable, Iterator
from typing import Any

from duet_engine.plan.plan import Plan, Stage
from duet_engine.plan.recipes import TrainRecipe

_NAMED = 3  # stages listed for one cause; the rest are counted


def retraining(before: Plan, plan: Plan, finished: Callable[[str], bool]) -> list[str]:
    """A sentence for each cause. `finished` says whether a stage has ever run to its end."""
    earlier = dict(_trainings(before))
    causes: dict[str, str] = {}  # by stage id
    for role, stage in _trainings(plan):
        was = earlier.get(role)
        if was and finished(was.id) and not finished(stage.id):
            causes.setdefault(stage.id, _cause(was, stage))

    titles: dict[str, list[str]] = {}
    for stage in plan.stages.values():
        if stage.id in causes:
            titles.setdefault(causes[stage.id], []).append(stage.title.removeprefix("Train "))
    return [f"Trained again, because {cause}: {_listed(names)}." for cause, names in titles.items()]


def _trainings(plan: Plan) -> Iterator[tuple[tuple[Any, ...], Stage]]:
    """Each training stage, with the part that it plays in the experiment."""
    for run in plan.runs:
        for number, step in enumerate(run.steps, 1):
            if step.train:
                yield (run.label, run.seed, number), plan.stages[step.train]
        for subset, predictions in zip(plan.references, run.references, strict=True):
            (model,) = plan.stages[predictions].needs
            yield (run.label, run.seed, subset), plan.stages[model]


def _cause(was: Stage, now: Stage) -> str:
    old = was.recipe
    new = now.recipe
    assert isinstance(old, TrainRecipe) and isinstance(new, TrainRecipe)
    changes = _changed_values(dict(old.settings), dict(new.settings))
    changes += _changed_values(_choices(old), _choices(new))
    if old.method.name == new.method.name:
        changes += _changed_values(old.method.options, new.method.options)
        if old.method.version != new.method.version:
            changes.append(f"the code of {new.method.name} changed")
    else:
        changes.append("the method changed")
    if was.asked != now.asked:
        changes += _changed_values(dict(old.compute), dict(new.compute))
    if old.detector.name == new.detector.name and (old.detector, old.version) != (new.detector, new.version):
        changes.append("the code that trains the detector changed")
    if old.settings.fit_rows and new.settings.fit_rows and old.probe_version != new.probe_version:
        changes.append("the code of fit_rows changed")
    if old.weights != new.weights:
        changes.append("the starting weights changed")
    if old.statistics != new.statistics:
        changes.append("the statistics that came with the weights changed")
    if old.history[-1].classes != new.history[-1].classes:
        changes.append("the task's classes changed")
    elif old.data != new.data:
        changes.append("the training images or their labels changed")

    if changes:
        return " and ".join(changes)
    if old.history != new.history:
        return "an earlier task's model changes"
    return "the weights are not in this workspace, or are damaged"


def _choices(recipe: TrainRecipe) -> dict[str, Any]:
    return {"the detector": recipe.detector.name, "copy_rows": recipe.copy_rows, "keep_classes": recipe.keep_classes}


def _changed_values(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    def shown(value: Any) -> str:
        return "auto" if value is None else str(value).lower()

    return [
        f"{name} changed from {shown(old.get(name))} to {shown(value)}"
        for name, value in new.items()
        if old.get(name) != value
    ]


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMED
    return "; ".join(names[:_NAMED]) + (f"; and {more} more" if more > 0 else "")

"""Turning tasks into recipes and recipes into stages, so that equal work is one stage."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from duet_engine.data.imageset import ImageSet
from duet_engine.metrics.cap import detection_cap
from duet_engine.plan.canvas import SQUARE, Shape, area_share
from duet_engine.plan.hardware import Hardware
from duet_engine.plan.naming import StageNames
from duet_engine.plan.plan import DetectorChoice, Stage
from duet_engine.plan.recipes import (
    Compute,
    ExpertsRecipe,
    FinishRecipe,
    ImportRecipe,
    Link,
    MethodChoice,
    Predicting,
    PredictRecipe,
    PretrainedRecipe,
    Recipe,
    Settings,
    TrainRecipe,
    continues,
)
from duet_engine.spec.catalogue import MethodInfo, built_in

# The cost of one image, in forward passes.
TRAINING_PASSES = 4.0
_TEACHER_PASSES = 1.0
_WITH_MEMORY = 2  # by default, an epoch has as many remembered images as new ones

_PROBE_VERSION = 2  # raise it when `methods.shared.probe` would fit other rows


@dataclass(frozen=True)
class TaskPlan:
    """One task of one run: what it learns from, how, and by which method."""

    classes: tuple[str, ...]
    data: str
    seed: int
    settings: Settings
    asked: Compute
    method: MethodInfo
    options: dict[str, Any]
    partly_labelled: bool = False  # some of its images are not labelled for all of the classes in `data`
    copy_rows: bool = False
    aliased: frozenset[str] = frozenset()  # of the experiment's classes, those that the weights know by another name
    canvas: Shape = SQUARE

    def first_task_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """`options` without those that task 1 does not depend on."""
        return {name: value for name, value in options.items() if name not in self.method.later_options}


@dataclass(frozen=True)
class TestSet:
    """Images to predict."""

    data: str
    predicting: Predicting

    @staticmethod
    def of(name: str, images: ImageSet) -> "TestSet":
        return TestSet(name, Predicting(pixels=images.pixel_digest(), max_per_class=detection_cap(images.boxes)))


class Graph:
    """The stages of a plan, as they are added."""

    def __init__(
        self, detector: DetectorChoice, count: Callable[[str], int], hardware: Hardware, names: StageNames
    ) -> None:
        """`count` gives the size of an image set."""
        self.detector = detector
        self.stages: dict[str, Stage] = {}
        self._count = count
        self._hardware = hardware
        self._names = names
        self._added: dict[tuple[str, Compute], str] = {}

    def add(self, title: str, recipe: Recipe, data: str, work: float = 0) -> str:
        """The stage's id. The recipe's `compute` is what the user asked for, which may say "auto"."""
        asked = recipe.compute
        request = (recipe.key, asked)
        if request not in self._added:
            if finished := self._names.finished_before(recipe):
                stage_id = finished.id
                recipe = finished.recipe
            else:
                if not isinstance(recipe, ImportRecipe):  # reading a file needs no device
                    recipe = recipe.model_copy(update={"compute": self._hardware.compute(asked)})
                stage_id = self._names.name(recipe)
            self.stages.setdefault(stage_id, Stage(stage_id, recipe, asked, title, data, work))
            self._added[request] = stage_id
        return self._added[request]

    def _megapixels(self, data: str, image_size: int) -> float:
        return self._count(data) * image_size**2 / 1e6

    def _for_hooks(self, task: TaskPlan) -> dict[str, Any]:
        """The fields that every `MethodRecipe` of a task has alike."""
        return {
            "compute": task.asked,
            "detector": self.detector.registered,
            "weights": self.detector.weights,
            "keep_classes": self.detector.keep_classes,
            "statistics": self.detector.statistics.get(task.method.name, ""),
            "settings": task.settings,
            "seed": task.seed,
        }

    def train(self, title: str, task: TaskPlan, earlier: Sequence[Link], is_reference: bool = False) -> str:
        """A reference never keeps the pretrained classes."""
        info = task.method
        keep_classes = self.detector.keep_classes and not is_reference
        trainer = info.trainer
        options = {name: task.options[name] for name in trainer.options}
        has_old_classes = continues(len(earlier) + 1, keep_classes)
        runs_hooks = has_old_classes or info.trains_first_task
        is_plain = info.trains and (not runs_hooks or trainer.is_plain(options))
        if is_plain:
            trainer = built_in().method("finetune").trainer
            options = {}
        elif info.trains and not has_old_classes:
            options = task.first_task_options(options)

        aliased_rows: tuple[str, ...] = ()
        if task.copy_rows and info.trains:
            classes_so_far = {name for link in earlier for name in link.classes} | set(task.classes)
            aliased_rows = tuple(sorted(task.aliased & classes_so_far))

        readable = []
        if not info.independent:
            readable.append("model")
            if trainer.reads_state:
                readable.append("state")
        fields: dict[str, Any] = self._for_hooks(task) | {"keep_classes": keep_classes}
        if not trainer.reads_state:
            fields["statistics"] = ""
        recipe = TrainRecipe(
            **fields,
            method=MethodChoice(name=trainer.name, version=trainer.version, options=options),
            history=(*(link.only(*readable) for link in earlier), Link(classes=task.classes)),
            data=task.data,
            copy_rows=task.copy_rows,
            aliased_rows=aliased_rows,
            probe_version=_PROBE_VERSION if task.settings.fit_rows else 1,
            alike_tiles=task.partly_labelled and info.trains,
        )

        passes = TRAINING_PASSES if info.trains else 0.0
        if info.keeps_memory and earlier:
            passes *= _WITH_MEMORY
        if not is_plain and not info.independent:
            passes += _TEACHER_PASSES
        full_epochs = task.settings.epochs * area_share(task.canvas, task.settings.image_size)
        work = self._megapixels(task.data, task.settings.image_size) * full_epochs * passes
        return self.add(title, recipe, task.data, work)

    def finish(self, title: str, task: TaskPlan, trained: str, earlier: Sequence[Link]) -> str:
        info = task.method
        options = task.options
        if not continues(len(earlier) + 1, self.detector.keep_classes):
            options = task.first_task_options(options)
        recipe = FinishRecipe(
            **self._for_hooks(task),
            method=MethodChoice(name=info.name, version=info.version, options=options),
            history=(*earlier, Link(classes=task.classes, trained=trained)),
            data=task.data,
        )
        passes = TRAINING_PASSES if info.keeps_state and info.finishes else 0.0  # a merge alone reads no image
        return self.add(title, recipe, task.data, self._megapixels(task.data, task.settings.image_size) * passes)

    def predict(self, title: str, task: TaskPlan, model: str, test: TestSet) -> str:
        image_size = task.settings.image_size
        recipe = PredictRecipe(
            compute=task.asked,
            detector=self.detector.registered,
            model=model,
            image_size=image_size,
            **dict(test.predicting),
        )
        return self.add(title, recipe, test.data, self._megapixels(test.data, image_size))

    def predict_after(self, title: str, task: TaskPlan, history: Sequence[Link], test: TestSet) -> str:
        """With all that the method has after the last task of `history`: its one model, or its experts."""
        info = task.method
        if not info.experts or len(history) == 1:
            return self.predict(title, task, str(history[-1].model), test)
        tasks_with = Counter(name for link in history for name in link.classes)
        recipe = ExpertsRecipe(
            **self._for_hooks(task),
            method=MethodChoice(name=info.name, version=info.version, options=task.options),
            history=tuple(history),
            pooled=tuple(name for name, count in tasks_with.items() if count > 1),
            **dict(test.predicting),
        )
        return self.add(title, recipe, test.data, self._megapixels(test.data, recipe.image_size) * len(history))

    def predict_pretrained(
        self, title: str, classes: tuple[str, ...], image_size: int, asked: Compute, test: TestSet
    ) -> str:
        recipe = PretrainedRecipe(
            compute=asked,
            detector=self.detector.registered,
            weights=self.detector.weights,
            classes=classes,
            image_size=image_size,
            **dict(test.predicting),
        )
        return self.add(title, recipe, test.data, self._megapixels(test.data, image_size))

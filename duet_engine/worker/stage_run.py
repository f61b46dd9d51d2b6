"""What each kind of stage does."""

import time
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from duet_engine.data.class_aliases import pretrained_rows
from duet_engine.data.class_names import class_key, class_keys, unique_names
from duet_engine.data.detections import read_detections
from duet_engine.data.image_cache import ImageCache
from duet_engine.data.imageset import ImageSet
from duet_engine.detectors.base import Batch, Detector
from duet_engine.detectors.storage import adapter, load_detector, load_pretrained, save_detector, save_tensors
from duet_engine.errors import UserError
from duet_engine.files import content_digest
from duet_engine.inference.predictor import ExpertsPredictor, Predictor
from duet_engine.kernels import switch
from duet_engine.methods import Method, Task
from duet_engine.methods.memory import Candidates, Labels, Memory
from duet_engine.methods.registry import make_method
from duet_engine.methods.shared.pretrained_rows import answer_for
from duet_engine.methods.shared.probe import probe
from duet_engine.methods.task import DTYPES
from duet_engine.plan.paces import remember
from duet_engine.plan.plan import Plan, Stage
from duet_engine.plan.recipes import (
    AnyPredictRecipe,
    ExpertsRecipe,
    FinishRecipe,
    ImportRecipe,
    MethodRecipe,
    PredictRecipe,
    TrainRecipe,
)
from duet_engine.plan.weights import NO_WEIGHTS
from duet_engine.spec.catalogue import find_detector
from duet_engine.store.record import Record
from duet_engine.store.workspace import Workspace
from duet_engine.training.batches import Batches, Mixing
from duet_engine.training.estimates import Estimates
from duet_engine.training.loop import Trainer, seed_torch
from duet_engine.training.reporter import Reporter

_WITHOUT_TRITON = (
    "This GPU trains more slowly without Triton, which needs Ampere or later, a C compiler and Python's headers."
)


def suits_cuda_graphs(task: Task, method: Method) -> bool:
    """Under DDP a process could not give up its graphs alone, should memory run out."""
    is_alone = task.settings.processes == 1
    return switch.has_triton(task.device) and is_alone and method.cuda_graphs and task.detector.graph_safe


class StageRun:
    """One stage, as one process runs it."""

    def __init__(
        self,
        workspace: Workspace,
        record: Record,
        plan: Plan,
        stage: Stage,
        device: torch.device,
        threads: int,
        leads: bool,
    ) -> None:
        """Of the processes that share a stage, only the one that `leads` writes."""
        self.workspace = workspace
        self.record = record
        self.plan = plan
        self.stage = stage
        self.device = device
        self.threads = threads
        self.leads = leads
        self.folder = workspace.stage(stage.id)
        self.reporter = Reporter(self.folder if leads else None, device)

    @cached_property
    def images(self) -> ImageSet:
        return self.record.images(self.stage.data)

    def run(self) -> dict[str, Any]:
        """Write the stage's files and give its summary."""
        recipe = self.stage.recipe
        if isinstance(recipe, TrainRecipe):
            summary = self._train(recipe)
        elif isinstance(recipe, FinishRecipe):
            summary = self._finish(recipe)
        elif isinstance(recipe, ImportRecipe):
            summary = self._import(recipe)
        else:
            summary = self._predict(recipe)
        self.reporter.note_memory()
        return {**summary, "peak_memory": self.reporter.peak_memory}

    def _file(self, content: str) -> Path:
        """An input file, if it is still the one that the stage is named after."""
        if content not in self.plan.files:
            raise UserError("this needs files that an archive does not hold. Run the experiment on this machine first.")
        path = Path(self.plan.files[content])
        if content_digest(path) != content:
            raise UserError(f"{path} has changed since the experiment was planned. Run it again.")
        return path

    def _weights_file(self, content: str) -> Path | None:
        return None if content == NO_WEIGHTS else self._file(content)

    def _pixels(self, images: ImageSet, recipe: MethodRecipe | AnyPredictRecipe) -> ImageCache:
        stretches = adapter(recipe.detector.name).stretches
        return ImageCache(images, recipe.image_size, self.record.pixels, self.threads, stretches)

    def _task(self, recipe: MethodRecipe) -> Task:
        def batches(size: int, augment: bool = False, mosaic: bool = True) -> Iterator[Batch]:
            source = self._batches(
                task, recipe, Mixing(only_labelled=recipe.settings.ignore_old_classes, alike_tiles=True)
            )
            orders = source.orders(recipe.settings.epochs, size, augment, mosaic)  # an epoch that training never saw
            return source.load(orders, self.device, self.threads)

        seed_torch(recipe.seed, recipe.number)
        statistics = self._file(recipe.statistics) if recipe.statistics else None
        pretrained = partial(self._weights_file, recipe.weights)
        task = Task(self.device, batches, recipe, self.workspace, pretrained, statistics, len(self.images))
        return task

    def _batches(self, task: Task, recipe: MethodRecipe, mixing: Mixing) -> Batches:
        pixels = self._pixels(self.images, recipe)
        return Batches(pixels, task.detector.classes, (recipe.seed, recipe.number), mixing, recipe.settings.fit_canvas)

    def _placed(self, detector: Detector) -> Detector:
        return detector.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _save(self, detector: Detector, recipe: MethodRecipe) -> None:
        weights = detector.weights()
        if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
            raise UserError(f"the weights diverged: {broken[0]} is not finite")
        save_detector(self.folder.weights, recipe.detector.name, detector, weights)

    def _train(self, recipe: TrainRecipe) -> dict[str, Any]:
        task = self._task(recipe)
        method = make_method(recipe.method)
        detector = method.start(task)
        _grow_head(detector, task, recipe)
        task.detector = self._placed(detector).train()
        summary = {}
        if method.trains:
            task.cuda_graphs = suits_cuda_graphs(task, method)
            if self.device.type == "cuda" and switch.enabled() and not switch.has_triton(self.device):
                self.reporter.log("note", message=_WITHOUT_TRITON)
            if recipe.settings.fit_rows:
                probe(task)
            method.prepare(task)
            batches = self._batches(task, recipe, _mixing(task, method, recipe))
            trainer = Trainer(task, method, batches, recipe.seed, self.reporter)
            summary = trainer.run(self.folder.checkpoint, self._estimates(task, method, recipe), self.threads)
            if self.leads:
                remember(self.stage, find_detector(recipe.detector.name), self.threads, summary["training_seconds"])
        if self.leads:
            self._save(task.detector, recipe)
        return {**summary, **task.report, "carried": task.carried}

    def _estimates(self, task: Task, method: Method, recipe: TrainRecipe) -> Estimates | None:
        """Only for stages that a curve shows. A method with a model a task keeps its old scores elsewhere."""
        is_shown = any(step.train == self.stage.id for run in self.plan.runs for step in run.steps)
        if not self.leads or not is_shown:
            return None
        tests = {name: self.record.images(name) for name in self.plan.tests.values()}
        is_one_model = type(method).experts is Method.experts
        classes = task.detector.classes if is_one_model else task.classes()
        return Estimates(tests, classes, lambda images: self._pixels(images, recipe))

    def _finish(self, recipe: FinishRecipe) -> dict[str, Any]:
        task = self._task(recipe)
        method = make_method(recipe.method)
        task.detector = self._placed(task.trained(task.number))
        method.finish(task)
        has_finish = type(method).finish is not Method.finish
        if has_finish and (task.continues or method.trains_first_task):
            self._save(task.detector, recipe)
        if method.keeps_memory:
            task.state |= self._next_memory(task, method, recipe).to_state()
        if method.keeps_state:
            save_tensors(self.folder.state, task.state)
        return {**task.report, "carried": task.carried}

    def _next_memory(self, task: Task, method: Method, recipe: FinishRecipe) -> Memory:
        own = Labels.of(self.images, task.detector.classes, only_labelled=True, task=task.number)
        candidates = Candidates(_memory(task), self._pixels(self.images, recipe), own, (recipe.seed, recipe.number))
        memory = candidates.kept(method.remember(task, candidates))
        task.report["memory"] = {"images": len(memory), "boxes": memory.labels.boxes.counts()}
        return memory

    def predictor(self, recipe: AnyPredictRecipe) -> Predictor:
        """The checkpoint that a predict stage runs."""
        if isinstance(recipe, ExpertsRecipe):
            return ExpertsPredictor(self._task(recipe), make_method(recipe.method), recipe.pooled, recipe.max_per_class)
        if isinstance(recipe, PredictRecipe):
            detector = load_detector(self.workspace.stage(recipe.model).weights)
        else:
            pretrained = load_pretrained(recipe.detector.name, self._weights_file(recipe.weights))
            detector = answer_for(pretrained, recipe.classes)
        dtype = DTYPES[recipe.compute.precision]
        return Predictor(detector, self.device, dtype, recipe.image_size, recipe.max_per_class)

    def _predict(self, recipe: AnyPredictRecipe) -> dict[str, Any]:
        predictor = self.predictor(recipe)
        pixels = self._pixels(self.images, recipe)
        began = time.perf_counter()
        found = predictor.detect(pixels, self.reporter.progress)
        milliseconds = 1000 * (time.perf_counter() - began) / len(pixels)
        found.save(self.folder.predictions)
        return {"inference_ms": milliseconds, **predictor.size(), "carried": predictor.carried}

    def _import(self, recipe: ImportRecipe) -> dict[str, Any]:
        found, elsewhere = read_detections(self._file(recipe.file), self.images, rename=recipe.rename)
        if elsewhere:
            self.reporter.log("note", message=f"{elsewhere} detections lie on images that are not scored.")
        found.by_image().save(self.folder.predictions)
        return {}


def _memory(task: Task) -> Memory | None:
    """What the previous task left."""
    if task.number == 1:
        return None
    return Memory.from_state(task.kept(task.number - 1), task.detector.classes)


def _mixing(task: Task, method: Method, recipe: TrainRecipe) -> Mixing:
    if not method.keeps_memory:
        return Mixing(only_labelled=recipe.settings.ignore_old_classes, alike_tiles=recipe.alike_tiles)
    share = method.memory_share(task)
    if not 0 <= share < 1:
        raise UserError(f"`memory_share` must be at least 0 and below 1 (got {share})")
    return Mixing(_memory(task), share, only_labelled=True, alike_tiles=True)


def _grow_head(detector: Detector, task: Task, recipe: TrainRecipe) -> None:
    """Give the head a row for every class so far. With `copy_rows`, a new row starts from the pretrained one."""
    had = class_keys(detector.classes)
    classes = unique_names(task.old_classes + task.classes())
    detector.set_classes(classes)
    task.fresh_classes = [name for name in classes if class_key(name) not in had]
    if not recipe.copy_rows:
        return
    pretrained = task.model(0)
    source = pretrained.weights()
    copyable = class_keys([*pretrained.classes, *recipe.aliased_rows]) - had
    weights = detector.weights()
    for name, source_row in pretrained_rows(classes, pretrained.classes).items():
        if class_key(name) in copyable:
            task.fresh_classes.remove(name)
            for tensor in detector.class_rows():
                weights[tensor][classes.index(name)] = source[tensor][source_row]
    detector.load(weights)

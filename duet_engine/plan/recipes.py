"""Recipes: all that decides a stage's result, as one frozen type for each kind of stage.

A recipe holds only what its stage reads. A field that is added later needs a default that means what earlier
releases did, so that the stages which they stored are still found.
"""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from duet_engine.files import DIGEST, digest

Digest = Annotated[str, Field(pattern=f"^{DIGEST}$")]
"""The name of a stage or an image set. It becomes a file's name, so a plan from elsewhere is held to the pattern."""


def continues(task_number: int, keep_classes: bool) -> bool:
    """Whether a task has old classes: after task 1, or from the start where the pretrained ones are kept."""
    return task_number > 1 or keep_classes


class Part(BaseModel):
    """The base of recipes and their parts."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Registered(Part):
    """A method or a detector, by the name that it is registered under. A plug-in's version names its source."""

    name: str
    version: str


class MethodChoice(Registered):
    """A method with the values of those options that the stage reads."""

    options: dict[str, Any]


class Compute(Part):
    """The kind of device and the precision. Both change the rounding, and so the weights."""

    device: str
    precision: str

    def __str__(self) -> str:
        return f"{self.device} in {self.precision}"


class Settings(Part):
    """One task's training settings. `spec.training.Training` describes each."""

    epochs: int
    image_size: int
    batch_size: int
    learning_rate: float | None
    warmup: float
    weight_decay: float  # the one that applies to this task
    augment: bool
    mosaic: float
    averaging: bool
    processes: int
    rate_scale: float = 1.0  # multiplies the learning rate, automatic or not
    ignore_old_classes: bool = False
    fit_rows: bool = False
    fit_canvas: bool = False


class Link(Part):
    """One task as a stage sees it: its classes, and those of its stages that the stage may read."""

    classes: tuple[str, ...]
    trained: Digest | None = None  # holds the weights before the method's `finish`
    model: Digest | None = None  # holds the task's final weights
    state: Digest | None = None  # holds what the method kept

    def only(self, *parts: str) -> "Link":
        return Link(classes=self.classes, **{part: getattr(self, part) for part in parts})


class BaseRecipe(Part):
    """What every recipe has."""

    kind: ClassVar[str]
    version: int = 1
    """Of this kind's code. Methods and detectors carry their own."""
    compute: Compute

    @property
    def key(self) -> str:
        """Equal for recipes that describe the same work, whatever computes it."""
        fields = self.model_dump(mode="json", exclude={"compute"}, exclude_defaults=True)
        return digest([self.kind, fields])

    @property
    def needs(self) -> list[str]:
        """The stages whose files it reads."""
        return []


class MethodRecipe(BaseRecipe):
    """A stage that runs a method's hooks."""

    detector: Registered
    weights: str  # the content of the pretrained weights
    keep_classes: bool
    statistics: str = ""  # the content of the state that came with those weights, if the method is given it
    method: MethodChoice
    settings: Settings
    seed: int
    history: tuple[Link, ...]  # every task so far; the last is this stage's own

    @property
    def number(self) -> int:
        return len(self.history)

    @property
    def image_size(self) -> int:
        return self.settings.image_size

    @property
    def needs(self) -> list[str]:
        stages = [stage for link in self.history for stage in (link.trained, link.model, link.state) if stage]
        return list(dict.fromkeys(stages))


class TrainRecipe(MethodRecipe):
    """Training one task."""

    kind = "train"
    type: Literal["train"] = "train"
    data: Digest
    copy_rows: bool
    aliased_rows: tuple[str, ...] = ()  # the classes whose rows are copied from a pretrained class of another name
    probe_version: int = 1  # of the code behind `settings.fit_rows`
    alike_tiles: bool = False  # a mosaic joins only images that teach the same classes as background


class FinishRecipe(MethodRecipe):
    """What a method does when a task ends: a merge, or state to keep."""

    kind = "finish"
    type: Literal["finish"] = "finish"
    data: Digest


class Predicting(Part):
    """What every way of predicting reads. Labels are not in it, so editing a test label needs only a rescore."""

    pixels: Digest
    max_per_class: int = 100  # detections kept in one image


class PredictRecipe(Predicting, BaseRecipe):
    """One trained model's detections."""

    kind = "predict"
    type: Literal["predict"] = "predict"
    detector: Registered
    model: Digest
    image_size: int

    @property
    def needs(self) -> list[str]:
        return [self.model]


class ExpertsRecipe(Predicting, MethodRecipe):
    """The detections of a method that keeps a model for each task."""

    kind = "predict"
    type: Literal["experts"] = "experts"
    pooled: tuple[str, ...] = ()  # the classes of more than one task, for which several experts answer


class PretrainedRecipe(Predicting, BaseRecipe):
    """The untrained detector's detections, under the experiment's names for its classes."""

    kind = "predict"
    type: Literal["pretrained"] = "pretrained"
    detector: Registered
    weights: str
    classes: tuple[str, ...]
    image_size: int


class ImportRecipe(BaseRecipe):
    """Another tool's detections."""

    kind = "import"
    type: Literal["import"] = "import"
    compute: Compute = Compute(device="cpu", precision="fp32")
    file: str  # its content
    pixels: Digest
    rename: dict[str, str] = {}


AnyPredictRecipe = PredictRecipe | ExpertsRecipe | PretrainedRecipe
Recipe = Annotated[TrainRecipe | FinishRecipe | AnyPredictRecipe | ImportRecipe, Field(discriminator="type")]

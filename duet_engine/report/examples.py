"""A grid of test images by methods."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from duet_engine.data.imageset import ImageSet
from duet_engine.errors import UserError
from duet_engine.report.comparison import Judged, Mark, class_mask, truth_marks
from duet_engine.store.workspace import Workspace


class Row(NamedTuple):
    domain: str
    images: ImageSet
    image: int
    marks: list[list[Mark]]  # a list a column


class Grid(NamedTuple):
    columns: list[str]
    rows: list[Row]


def grid_rows(
    domain: str, images: ImageSet, chosen: Sequence[int], panes: Sequence[Judged], wanted: np.ndarray, confidence: float
) -> list[Row]:
    return [
        Row(
            domain,
            images,
            image,
            [truth_marks(images.boxes, image, wanted), *(pane.marks(image, wanted, confidence) for pane in panes)],
        )
        for image in chosen
    ]


def example_grid(
    workspace: Workspace,
    name: str,
    labels: Sequence[str],
    confidence: float,
) -> Grid:
    """Two images of every unseen cell after the last task. They are drawn by content hash, not picked by result."""
    record = workspace.planned(name)
    plan = record.plan()
    labels = labels or plan.labels[:6]
    last = [cell for cell in plan.cells if cell.task == len(plan.tasks)]
    rows = []
    for domain, classes in [cell.subset for cell in last if cell.role == "unseen"] or [cell.subset for cell in last]:
        images = record.images(plan.tests[domain])
        stages = [plan.pick(label)[0].steps[-1].predictions[domain] for label in labels]
        if not all(workspace.stage(stage).done for stage in stages):
            raise UserError(f"'{name}' has not finished its last task")
        holding = np.flatnonzero(images.holding(classes))
        chosen = holding[np.argsort(images.contents[holding])[:2]].tolist()
        panes = [Judged.load(workspace, stage, images) for stage in stages]
        rows += grid_rows(domain, images, chosen, panes, class_mask(images, classes), confidence)
    return Grid(["Ground truth", *labels], rows)

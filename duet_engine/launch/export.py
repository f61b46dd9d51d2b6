"""A checkpoint for use elsewhere, with its model card."""

from pathlib import Path

from duet_engine import __version__
from duet_engine.errors import UserError
from duet_engine.files import write_bytes
from duet_engine.metrics.protocol import DEFAULT
from duet_engine.processes import ask
from duet_engine.report.formats import to_markdown
from duet_engine.report.scores import read_results
from duet_engine.report.tables import Entry, Table
from duet_engine.store.workspace import Workspace


def export_model(workspace: Workspace, name: str, label: str, seed: int | None, task: int | None, path: Path) -> Path:
    """Gives the path of the card."""
    plan, found = read_results(workspace, name)
    run, task = plan.pick(label, seed, task)
    source = workspace.weights(run, task)
    if any("method" in plan.stages[stage].recipe for stage in run.steps[task - 1].predictions.values()):
        raise UserError(f"'{label}' is not one model but one a task, so it cannot be exported as one file")
    if path.suffix != ".pt":
        raise UserError(f"{path}: the name must end in .pt")
    ask("export", str(source), str(path.absolute()))

    cells = [item for result in found if result.run is run for item in result.cells if item.cell.task == task]
    rows = [[Entry(f"{item.cell.role} {item.cell.subset}"), Entry("pending", item.map50)] for item in cells]
    caption = f"{plan.detector['name']}, by {label} at seed {run.seed}, after task {task} of {name}. {DEFAULT}."
    notes = [f"Task {n}: {domain}: {', '.join(classes)}." for n, (domain, classes) in enumerate(plan.tasks[:task], 1)]
    notes += [
        (
            f"Image size {run.settings['image_size']}; scored on {plan.evaluate_on} images; made by DuET Lab "
            f"{__version__}."
        ),
        "Licence: AGPL-3.0, as Ultralytics' weights and code are. The training data's own terms apply too.",
    ]
    card = path.with_suffix(".card.md")
    write_bytes(card, to_markdown(Table(caption, ["Cell", "mAP50"], rows, notes)).encode())
    return card

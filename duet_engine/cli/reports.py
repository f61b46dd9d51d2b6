"""Results, as tables and figures."""

from pathlib import Path
from typing import Annotated

import typer

from duet_engine.cli.common import (
    ApOption,
    NameArgument,
    SeedOption,
    TaskOption,
    TestImagesOption,
    WorkspaceOption,
    pairs,
    print_json,
    print_table,
    say,
)
from duet_engine.errors import UserError, unknown

commands = typer.Typer()
_FORMATS = ("table", "json", "csv", "markdown", "latex")


@commands.command()
def results(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="One experiment, or several to compare.")],
    workspace: WorkspaceOption = None,
    form: Annotated[str, typer.Option("--format", metavar="|".join(_FORMATS))] = "table",
    test_images: TestImagesOption = "all",
    ap: ApOption = "coco",
    against: Annotated[
        str | None, typer.Option(metavar="METHOD", help="Show paired differences from this method.")
    ] = None,
    costs: Annotated[bool, typer.Option("--costs", help="Show size, speed, memory and carried state.")] = False,
) -> None:
    """Print RI, GI, RAI, new-class mAP and the cells. Rescoring needs no model."""
    from duet_engine.metrics.protocol import Protocol
    from duet_engine.report import tables
    from duet_engine.report.formats import FORMATS
    from duet_engine.report.scores import read_results
    from duet_engine.store.workspace import Workspace

    if form not in _FORMATS:
        raise UserError(unknown("format", form, _FORMATS))
    if (against or costs) and (len(names) > 1 or (against and costs)):
        raise UserError("--against and --costs each take one experiment, and not both at once")
    opened, protocol = Workspace(workspace), Protocol(ap, test_images)
    scored = [read_results(opened, name, protocol) for name in names]
    if form == "json" and not (against or costs):
        return print_json([result.to_json() | {"experiment": plan.name} for plan, found in scored for result in found])
    if against:
        table = tables.differences_table(scored[0][1], against)
    else:
        table = tables.costs_table(opened, scored[0][0]) if costs else tables.results_table(scored, protocol)
    if form == "json":
        return print_json(table.to_json())
    return print_table(table) if form == "table" else print(FORMATS[form](table), end="")


@commands.command()
def figure(
    name: NameArgument,
    to: Annotated[Path, typer.Option(metavar="FILE", help="A .pdf, .svg or .png file.")],
    kind: Annotated[
        str, typer.Option(help="forgetting, indices, losses, trade-off, alpha, sweeps or images.")
    ] = "forgetting",
    method: Annotated[list[str] | None, typer.Option(help="Draw only these methods; repeat it for several.")] = None,
    confidence: Annotated[float | None, typer.Option(min=0.01, max=1, help="For images. Default: 0.1.")] = None,
    workspace: WorkspaceOption = None,
    test_images: TestImagesOption = "all",
    ap: ApOption = "coco",
) -> None:
    """Draw curves, or a grid of methods' detections on unseen-class images."""
    from duet_engine.metrics.protocol import Protocol
    from duet_engine.report.figures import save_figure
    from duet_engine.store.workspace import Workspace

    save_figure(Workspace(workspace), name, kind, to, method or (), Protocol(ap, test_images), confidence)


@commands.command()
def explore(
    name: NameArgument,
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[OPTION=VALUE]...", help="Such as alpha_base=0.6.")
    ] = None,
    method: Annotated[str, typer.Option(help="The method whose trained task is merged.")] = "duet",
    rule: Annotated[str, typer.Option(help="The merge rule to try.")] = "duet",
    seed: SeedOption = None,
    task: TaskOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Try another merge on a finished task, without retraining."""
    from duet_engine.launch.trial import run_trial
    from duet_engine.plan.trial import plan_trial
    from duet_engine.store.workspace import Workspace

    opened = Workspace(workspace)
    outcome = run_trial(opened, plan_trial(opened, name, method, seed, task, rule, pairs(settings)))
    print_table(outcome.cells)
    print_table(outcome.geometry)


@commands.command()
def report(
    name: NameArgument,
    to: Annotated[Path, typer.Option(metavar="FILE", help="An .html file.")],
    images: Annotated[bool, typer.Option("--images", help="Also show detections on a few test images.")] = False,
    workspace: WorkspaceOption = None,
    test_images: TestImagesOption = "all",
    ap: ApOption = "coco",
) -> None:
    """Write tables, figures, settings and environment as one page that any browser opens."""
    from duet_engine.metrics.protocol import Protocol
    from duet_engine.report.page import write_page
    from duet_engine.store.workspace import Workspace

    write_page(Workspace(workspace), name, to, Protocol(ap, test_images), images)
    say(f"Wrote {to}")

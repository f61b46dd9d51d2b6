"""Looking at datasets, and scoring detections against them."""

from pathlib import Path
from typing import Annotated

import typer

from duet_engine.cli.common import ApOption, JsonOption, print_json, print_table, say

commands = typer.Typer()
DatasetArgument = Annotated[Path, typer.Argument(metavar="PATH", help="A dataset's folder or label file.")]
ImagesOption = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the images are, if not with the labels.")]
_PROBLEMS_SHOWN = 30


@commands.command()
def inspect(path: DatasetArgument, images: ImagesOption = None, as_json: JsonOption = False) -> None:
    """Show a dataset's format, splits, classes and problems."""
    from duet_engine.data.index import open_dataset
    from duet_engine.report.tables import Entry, Table

    dataset = open_dataset(path, images)
    summary = dataset.summary()
    if as_json:
        return print_json(summary)
    splits = summary["splits"].values()
    rows = [[Entry("(images)"), *(Entry(value=split["images"], digits=0) for split in splits)]]
    rows += [
        [Entry(name), *(Entry(value=split["boxes"].get(name, 0), digits=0) for split in splits)]
        for name in dataset.images.classes
    ]
    notes = [
        f"{key}: {', '.join(sorted(set(values) - {''}))}"
        for key, values in dataset.attributes.items()
        if len(set(values)) <= 12
    ]
    notes += [f"{len(dataset.problems)} problem(s)", *map(str, dataset.problems[:_PROBLEMS_SHOWN])]
    notes += ["--json lists them all."] if len(dataset.problems) > _PROBLEMS_SHOWN else []
    return print_table(Table(f"{path}: {dataset.format}", ["Boxes", *summary["splits"]], rows, notes))


@commands.command()
def score(
    path: DatasetArgument,
    detections: Annotated[Path, typer.Argument(metavar="DETECTIONS.json", help="Detections in COCO's format.")],
    images: ImagesOption = None,
    split: Annotated[str | None, typer.Option(help="Default: test, else val, else every image.")] = None,
    ap: ApOption = "coco",
    count_difficult: Annotated[bool, typer.Option("--count-difficult", help="Do not ignore difficult boxes.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Score a file of detections against a dataset."""
    from duet_engine.data.index import open_dataset
    from duet_engine.metrics.external import score_detections
    from duet_engine.metrics.protocol import AP_FORMULAS, Protocol
    from duet_engine.report.tables import Entry, Table

    dataset = open_dataset(path, images)
    scores, notes = score_detections(dataset, detections, Protocol(ap), split, count_difficult)
    if dataset.problems:
        notes.append(f"The dataset has {len(dataset.problems)} problem(s); `duet inspect` lists them.")
    for note in notes:
        say(note)
    if as_json:
        return print_json(scores)
    rows = [[Entry(name), Entry(value=value, digits=3)] for name, value in scores["classes"].items()]
    totals = f"mAP50 {scores['map50']:.3f}, mAP50-95 {scores['map50_95']:.3f}"
    return print_table(Table(AP_FORMULAS[ap], ["Class", "AP50"], rows, [totals]))

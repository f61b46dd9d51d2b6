"""DuET Lab against stock Ultralytics, the peer, on a CPU or a GPU. Each task of the experiment has one domain.

    python -m tests.benchmarks.speed EXPERIMENT.yaml [PART ...] [--seeds 0 1 2] [--set epochs=3] [--keep DIR]

The parts:
  stage       images a second in task 1, once under way; it needs two epochs or more
  methods     the same for DuET and DuET+ in task 2, beside our own fine-tuning
  accuracy    task 1 at each seed: its time, and the mAP50 that this same training reached. With --ours, we train
              with other settings than the peer
  experiment  all of fine-tuning from a cold start, with references and scores; its mAP50; and the builder's forecast
  predict     `duet predict` on a folder and on a video, with drawn copies, from a cold start

Both sides' mAP is by our evaluator. With --keep, a run that was stopped goes on from its last measurement.
Delete DIR/ours after changing the code.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import yaml

from duet_engine import api
from duet_engine.inference.video import video_writer
from duet_engine.plan.hardware import cores
from duet_engine.plan.planner import open_domains
from duet_engine.report.scores import Scorer
from duet_engine.spec.experiment_file import document_of, load_experiment, parse_experiment
from tests.benchmarks.sides import NAME, Sides
from tests.helpers import DUET, write

EVERY_EPOCH_ALIKE = {"mosaic": 1.0}
CONFIDENCE = 0.25
PREDICTING_BATCHES = (1, 16)  # the peer gets the faster
VIDEO_SIZE = (1280, 720)
VIDEO_RATE = 25


def row(work, ours, theirs="", ratio=""):
    print(f"| {work} | {ours} | {theirs} | {ratio} |", flush=True)


def ratio(value, our_precision, their_precision):
    return f"{value:.2f}x, {our_precision} against {their_precision}"


def time_row(work, our_seconds, our_precision, their_seconds, their_precision):
    speed = ratio(their_seconds / our_seconds, our_precision, their_precision)
    row(work, f"{our_seconds:.1f} s", f"{their_seconds:.1f} s", speed)


def accuracy_row(work, ours, theirs):
    """With several seeds: each mean with its deviation, and the difference with its standard error."""
    gap = np.mean(ours) - np.mean(theirs)
    if len(ours) == 1:
        row(work, f"{ours[0]:.1f}", f"{theirs[0]:.1f}", f"{gap:+.1f}")
        return
    our_spread = np.std(ours, ddof=1)
    their_spread = np.std(theirs, ddof=1)
    error = np.hypot(our_spread, their_spread) / np.sqrt(len(ours))
    shown = f"{np.mean(ours):.1f} ± {our_spread:.1f}", f"{np.mean(theirs):.1f} ± {their_spread:.1f}"
    row(work, *shown, f"{gap:+.1f} ± {error:.1f}")


def epoch_seconds(epoch_ends):
    """Without the first epoch, or the first quarter, in which kernels compile and loaders run ahead."""
    return np.diff(epoch_ends[len(epoch_ends) // 4 :]).mean()


def images_an_epoch(finished, trained):
    return finished.summary(trained.id)["images"] / trained.recipe.settings.epochs


def our_rate(finished, trained):
    return images_an_epoch(finished, trained) / epoch_seconds(finished.epoch_ends(trained.id))


def stage(sides, options):
    document = sides.variant(EVERY_EPOCH_ALIKE, tasks=sides.document["tasks"][:1])
    finished = sides.ours(document, "--jobs", "1")
    trained = finished.training("finetune")
    ours = our_rate(finished, trained)
    for mode in options.peer:
        (answer,) = sides.peer_experiment(document, mode)
        theirs = images_an_epoch(finished, trained) / epoch_seconds(answer["epoch_ends"])
        speed = ratio(ours / theirs, trained.recipe.compute.precision, answer["precision"])
        row(f"One training stage; peer: {mode}", f"{ours:.0f} images/s", f"{theirs:.0f} images/s", speed)


def methods(sides, _options):
    """Both tasks are in the first domain, so that no reference is trained."""
    first, second, *_ = sides.document["tasks"]
    tasks = [first | {"training": {"epochs": 1}}, second | {"domain": first["domain"]}]
    document = sides.variant(EVERY_EPOCH_ALIKE, tasks=tasks, methods=["finetune", "duet", "duet-plus"])
    finished = sides.ours(document, "--jobs", "1")
    plain = our_rate(finished, finished.training("finetune", 2))
    for method, title in (("duet", "DuET"), ("duet-plus", "DuET+")):
        rate = our_rate(finished, finished.training(method, 2))
        row(f"A {title} stage", f"{rate:.0f} images/s", ratio=f"{rate / plain:.0%} of our fine-tuning")


def accuracy(sides, options):
    for mode in options.peer:
        maps = []
        seconds = []
        for seed in options.seeds:
            document = sides.variant(tasks=sides.document["tasks"][:1], seeds=[seed])
            finished = sides.ours(document | {"training": document["training"] | options.ours}, "--jobs", "1")
            trained = finished.training("finetune")
            (answer,) = sides.peer_experiment(document, mode)
            scored = sides.scoring(answer["checkpoint"], 1)
            maps.append((finished.new_map(1), scored.new_map(1)))
            seconds.append((finished.summary(trained.id)["seconds"], answer["training_seconds"]))

        seeds = f"{len(options.seeds)} seed(s); peer: {mode}"
        ours, theirs = np.mean(seconds, axis=0)
        precision = trained.recipe.compute.precision
        time_row(f"Training task 1, mean of {seeds}", ours, precision, theirs, answer["precision"])
        accuracy_row(f"Its mAP50, {seeds}", *np.transpose(maps))
        theirs = sum(answer["val_seconds"].values())
        work = f"Predicting and scoring the peer's checkpoint; peer: {mode}"
        time_row(work, scoring_seconds(scored), precision, theirs, answer["val_precision"])


def scoring_seconds(finished):
    """Of the one predict stage of a one-task experiment, and of scoring it again."""
    (task,) = finished.plan.tasks
    stage_id = finished.plan.runs[0].steps[0].predictions[task.domain]
    for index in finished.workspace.path.glob("index-*"):
        index.unlink()
    began = time.perf_counter()
    Scorer(finished.workspace, finished.workspace.record(NAME), finished.plan).fetch([(stage_id, task)])
    return time.perf_counter() - began + finished.summary(stage_id)["seconds"]


def experiment(sides, options):
    document = sides.variant(seeds=options.seeds[:1])
    finished = sides.ours(document)
    precision = finished.training("finetune").recipe.compute.precision
    last_task = len(finished.plan.tasks)
    for mode in options.peer:
        answers = sides.peer_experiment(document, mode)
        theirs = answers[0]["seconds"]  # only the first of its processes pays for starting
        for answer in answers[1:]:
            theirs += answer["training_seconds"] + sum(answer["val_seconds"].values())
        work = f"A whole fine-tuning experiment, {len(answers)} trainings; peer: {mode}"
        time_row(work, finished.seconds, precision, theirs, answers[0]["precision"])
        for task in sorted({1, last_task}):
            scored = sides.scoring(answers[task - 1]["checkpoint"], task)
            accuracy_row(f"Its mAP50 of task {task}", [finished.new_map(task)], [scored.new_map(1)])

    expected = sides.forecast(document)
    work = "The builder's forecast of it, after one tiny run"
    row(work, f"{expected:.0f} s", ratio=f"{expected / finished.seconds:.2f} of the real time")
    summaries = [finished.summary(stage_id) for stage_id in finished.plan.stages]
    memory = max(summary["peak_memory"] for summary in summaries)
    shares = [summary["estimate_seconds"] / summary["training_seconds"] for summary in summaries if "images" in summary]
    row("A worker's peak memory; time on estimates", f"{memory / 1e9:.1f} GB; {max(shares):.0%}")


def write_sources(folder, paths, count):
    """A folder of `count` images, and a video of as many frames that pans over a new one each second."""
    for number in range(count):
        path = Path(paths[number % len(paths)])
        write(folder / f"images/{number}{path.suffix}", path.read_bytes())
    width, height = VIDEO_SIZE
    with video_writer(folder / "video.mp4", VIDEO_RATE, np.zeros((height, width, 3))) as writer:
        for number in range(count):
            second, shift = divmod(number, VIDEO_RATE)
            if shift == 0:
                scene = cv2.resize(cv2.imread(paths[second % len(paths)]), (width + VIDEO_RATE, height))
            writer.write(scene[:, shift : shift + width].copy())
    return {f"{count} images": str(folder / "images"), f"{count} frames of 720p video": str(folder / "video.mp4")}


def predict(sides, options):
    """Both sides run the starting weights, cut down to the classes of task 1."""
    task = sides.document["tasks"][0]
    document = sides.variant(tasks=[task], methods=["zero-shot"])
    finished = sides.ours(document)
    recipe = finished.training("zero-shot").recipe
    workspace = finished.workspace.path
    weights = workspace.with_name("model.pt")
    if not weights.exists():
        api.export(NAME, "zero-shot", weights, workspace=workspace)
    paths = open_domains(parse_experiment(document))[task["domain"]].train.paths
    count = options.pictures
    sources = sides.once("data", [paths, count], lambda folder: write_sources(folder, paths, count))

    for title, source in sources.items():

        def measure(folder, source=source):
            command = [*DUET, "predict", NAME, source, "--method", "zero-shot", "--workspace", workspace]
            return {"seconds": sides.timed([*command, "--confidence", str(CONFIDENCE), "--to", folder / "drawn"])}

        ours = sides.once("ours", [document, source], measure)["seconds"]
        answers = []
        for batch in PREDICTING_BATCHES:
            request = {"weights": str(weights), "source": source, "confidence": CONFIDENCE}
            settings = {"image_size": recipe.image_size, "batch_size": batch}
            answers.append(sides.peer("predict", "best", settings=settings, **request))
        best = min(answers, key=lambda answer: answer["seconds"])
        time_row(f"`predict`, {title}; peer: best", ours, recipe.compute.precision, best["seconds"], best["precision"])


PARTS = {part.__name__: part for part in (stage, methods, accuracy, experiment, predict)}


def settings_in(arguments):
    pairs = (argument.split("=", 1) for argument in arguments)
    return {name: yaml.safe_load(value) for name, value in pairs}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="training settings")
    parser.add_argument("--ours", nargs="+", default=[], metavar="NAME=VALUE", help="for our side of `accuracy` alone")
    modes = ["best", "compiled", "defaults"]
    parser.add_argument("--peer", nargs="+", choices=modes, help="by default best, and on a GPU also compiled")
    parser.add_argument("--pictures", type=int, default=2000, help="images, and frames, for `predict`")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where measurements stay")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    options.ours = settings_in(options.ours)
    return options


def main():
    options = parse_options()
    document = document_of(load_experiment(options.file))
    training = document["training"] = document.get("training", {}) | settings_in(options.set)

    with tempfile.TemporaryDirectory() as scratch:
        sides = Sides(document, (options.keep or Path(scratch)).absolute())
        options.peer = options.peer or (["best", "compiled"] if sides.gpu else ["best"])
        device = sides.machine.gpus[0] if sides.gpu else "no GPU"
        print(f"{document['name']}; {cores()} cores; {device}; {training}\n")
        print("| Work | DuET Lab | Peer | Ratio or difference |\n|---|---:|---:|---:|")
        for name in options.parts or PARTS:
            PARTS[name](sides, options)


if __name__ == "__main__":
    main()

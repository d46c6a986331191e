"""The commands that run a model on images."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from edgekit import workflows
from edgekit.cli.common import (
    Data,
    Golden,
    Good,
    Json,
    MaxEscape,
    Model,
    Overwrite,
    Runtime,
    Scale,
    Threads,
    show,
    suggest,
    table,
)
from edgekit.core.console import say

EXIT_STATUS = {"PASS": 0, "FAIL": 1, "REVIEW": 1, "ERROR": 2}
FIGURES = {
    "ap50": "AP50",
    "ap75": "AP75",
    "ap": "AP",
    "mask_ap": "Mask AP",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "lamr": "LAMR",
}


def predict(
    model: Model,
    images: Annotated[list[Path], Argument(metavar="IMAGE|DIR...")],
    golden: Golden = None,
    min_score: Annotated[float | None, Option(help="In place of the model's thresholds, or 0.3.")] = None,
    scale: Scale = None,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Save the images with their detections.")] = None,
    heat_maps: Annotated[Path | None, Option(metavar="DIR", help="Save where the model sees each class.")] = None,
    threads: Threads = None,
    runtime: Runtime = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find defects in images."""

    def describe(rows: list[dict[str, Any]]) -> Iterator[str]:
        for row in rows:
            yield f"{row['image']}: {len(row['detections'])} found"
            for each in row["detections"]:
                yield f"  {each['label']} {each['score']:.2f} at {' '.join(f'{edge:.0f}' for edge in each['box'])}"

    pictures: dict[str, Any] = {"draw": draw, "heat_maps": heat_maps, "overwrite": overwrite}
    rows = workflows.predict(
        model, images, golden=golden, min_score=min_score, scale=scale, threads=threads, runtime=runtime, **pictures
    )
    show(rows, json, describe)


def evaluate(
    model: Model,
    data: Data,
    split: Annotated[str | None, Option(metavar="NAME", help="By default test, or else val.")] = None,
    min_score: Annotated[float | None, Option(help="The threshold for precision, recall and F1.")] = None,
    good: Good = None,
    scale: Scale = 1,
    threads: Threads = None,
    runtime: Runtime = None,
    json: Json = False,
) -> None:
    """Score a model by COCO's average precision, log-average miss rate, and precision, recall and F1."""

    def describe(scored: dict[str, Any]) -> Iterator[str]:
        rows = [("all", scored), *scored["per_class"].items()]
        title = f"{scored['split']}, {scored['images']} images"
        shown = {key: heading for key, heading in FIGURES.items() if key in scored}
        lines = ([name, *(each.get(key, "") for key in shown)] for name, each in rows)
        yield from table([[title, *shown.values()], *lines])
        yield from _describe_escapes(**scored["escapes"])

    options: dict[str, Any] = {"split": split, "min_score": min_score, "good": good or (), "scale": scale}
    show(workflows.evaluate(model, data, threads=threads, runtime=runtime, **options), json, describe)


def _describe_escapes(escape_bound: float | None, **seen: Any) -> Iterator[str]:
    promise = "" if escape_bound is None else f", where at most {escape_bound:.2%} was promised"
    yield "\n{escaped} of {defects} defects escaped: {escape_rate:.2%}".format(**seen) + promise
    yield "{false_calls_per_board:.2f} false calls a board".format(**seen)
    yield "{defective_boards_passed} defective boards passed".format(**seen)
    if seen["good_boards"]:
        yield "{good_boards_stopped} of {good_boards} good boards were stopped".format(**seen)


def threshold(
    model: Annotated[Path, Argument(metavar="MODEL", help="An ONNX file or an engine.")],
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="The model again, with its thresholds.")],
    max_escape: MaxEscape = 0.01,
    split: Annotated[str | None, Option(metavar="NAME", help="By default val.")] = None,
    good: Good = None,
    scale: Scale = 1,
    threads: Threads = None,
    runtime: Runtime = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Fit each class's threshold to a wanted escape rate, and say what that promises and costs."""

    def describe(claim: dict[str, Any]) -> Iterator[str]:
        lines = ([name, claim["thresholds"][name], *each.values()] for name, each in claim["per_class"].items())
        title = f"{claim['split']}, {claim['boards']} boards"
        yield from table([[title, "Threshold", "Defects", "Escaped", "False calls a board"], *lines])
        yield from ("", *claim["statements"], suggest("inspect", out, "IMAGE"))

    options: dict[str, Any] = {"max_escape": max_escape, "split": split, "good": good or (), "scale": scale}
    claim = workflows.threshold(model, data, out=out, threads=threads, runtime=runtime, overwrite=overwrite, **options)
    show(claim, json, describe)


def inspect(
    model: Model,
    images: Annotated[list[str], Argument(metavar="IMAGE|DIR...", help="Or - to read paths from standard input.")],
    golden: Golden = None,
    scale: Scale = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="X1,Y1,X2,Y2", help="A region to leave out; repeatable.")
    ] = None,
    anomaly: Annotated[Path | None, Option(metavar="MODEL", help="Also mark what is unlike a good board.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder for records and pictures.")] = None,
    threads: Threads = None,
    runtime: Runtime = None,
    json: Json = False,
) -> None:
    """Give each board a verdict: PASS, FAIL, REVIEW or ERROR."""
    streaming = images == ["-"]
    options: dict[str, Any] = {"golden": golden, "scale": scale, "ignore": ignore or (), "out": out}
    options |= {"anomaly": anomaly}
    rows, verdicts = [], Counter[str]()
    places = _lines() if streaming else images
    with closing(workflows.inspect_each(model, places, threads=threads, runtime=runtime, **options)) as answers:
        for row in answers:
            verdicts[row["verdict"]] += 1
            if json and not streaming:
                rows.append(row)
            else:
                print(dumps(row) if json else "{verdict:<6} {image}: {reason}".format(**row), flush=True)
    if rows:
        print(dumps(rows, indent=2))
    say(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()) or "no boards were given")
    raise Exit(max((EXIT_STATUS[verdict] for verdict in verdicts), default=EXIT_STATUS["ERROR"]))


def _lines() -> Iterator[str]:
    paths = (line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n") for line in sys.stdin.buffer)
    return filter(str.strip, paths)


COMMANDS = (predict, evaluate, threshold, inspect)

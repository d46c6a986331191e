"""The commands that run a model on images."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgekit import workflows
from edgekit.cli.common import (
    BitDepth,
    Data,
    Golden,
    Good,
    Json,
    MaxEscape,
    MaxFalseRejects,
    Model,
    Overwrite,
    Runtime,
    Scale,
    Set,
    Threads,
    show,
    suggest,
    table,
    thresholds_in,
)
from edgekit.core.files import printable

if TYPE_CHECKING:
    from edgekit.workflows._evaluate import AnomalyEvaluation, EscapesAndBound, Evaluation
    from edgekit.workflows._parts import PartsResult
    from edgekit.workflows._predict import PredictionRow
    from edgekit.workflows._threshold import ThresholdResult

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
    min_score: Annotated[
        float | None,
        Option(help="The lowest score to report. By default, the model's thresholds, or 0.3 if it has none."),
    ] = None,
    scale: Scale = None,
    bit_depth: BitDepth = None,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Save the images with their detections.")] = None,
    heat_maps: Annotated[Path | None, Option(metavar="DIR", help="Save a heat map of each class's scores.")] = None,
    threads: Threads = None,
    runtime: Runtime = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find defects in images."""

    def describe(rows: "list[PredictionRow]") -> Iterator[str]:
        for row in rows:
            yield f"{printable(row['image'])}: {len(row['detections'])} found"
            for each in row["detections"]:
                yield f"  {each['label']} {each['score']:.2f} at {' '.join(f'{edge:.0f}' for edge in each['box'])}"

    rows = workflows.predict(
        model,
        images,
        golden=golden,
        min_score=min_score,
        scale=scale,
        bit_depth=bit_depth,
        threads=threads,
        runtime=runtime,
        draw=draw,
        heat_maps=heat_maps,
        overwrite=overwrite,
    )
    show(rows, json, describe)


def evaluate(
    model: Model,
    data: Data,
    split: Annotated[
        str | None,
        Option(metavar="NAME", help="The split to score. By default test, or val if there is no test split."),
    ] = None,
    min_score: Annotated[float | None, Option(help="The threshold for precision, recall, F1 and escapes.")] = None,
    good: Good = None,
    scale: Scale = None,
    bit_depth: BitDepth = None,
    threads: Threads = None,
    runtime: Runtime = None,
    json: Json = False,
) -> None:
    """Score a model on labelled images: average precision (AP), miss rate, precision, recall, F1 and escapes.

    An anomaly model gets its image and pixel AUROC, and a count of the verdicts.
    """

    def describe(scored: "Evaluation | AnomalyEvaluation") -> Iterator[str]:
        return _describe_anomalies(scored) if "image_auroc" in scored else describe_detector(scored)  # type: ignore[arg-type]

    def describe_detector(scored: "Evaluation") -> Iterator[str]:
        rows = [("all", scored), *scored["per_class"].items()]
        title = f"{scored['split']}, {scored['images']} images"
        shown = {key: heading for key, heading in FIGURES.items() if key in scored}
        lines = ([name, *(each.get(key, "") for key in shown)] for name, each in rows)
        yield from table([[title, *shown.values()], *lines])
        yield from _describe_escapes(scored["escapes"])

    scored = workflows.evaluate(
        model,
        data,
        split=split,
        min_score=min_score,
        good=good or (),
        scale=scale,
        bit_depth=bit_depth,
        threads=threads,
        runtime=runtime,
    )
    show(scored, json, describe)


def _describe_anomalies(scored: "AnomalyEvaluation") -> Iterator[str]:
    rows = ([name, *counts.values()] for name, counts in (("defective", scored["defective"]), ("good", scored["good"])))
    yield from table([[f"{scored['split']}, {scored['images']} images", *scored["good"]], *rows])
    image, pixel = (
        "unknown" if each is None else f"{each:.3f}" for each in (scored["image_auroc"], scored["pixel_auroc"])
    )
    yield f"\nImage AUROC {image}, pixel AUROC {pixel}"


def _describe_escapes(seen: "EscapesAndBound") -> Iterator[str]:
    promise = "" if seen["escape_bound"] is None else f", where at most {seen['escape_bound']:.2%} was promised"
    yield f"\n{seen['escaped']} of {seen['defects']} defects escaped: {seen['escape_rate']:.2%}{promise}"
    yield f"{seen['false_calls_per_board']:.2f} false calls per board"
    yield f"{seen['defective_boards_passed']} defective boards passed"
    if seen["good_boards"]:
        yield f"{seen['good_boards_stopped']} of {seen['good_boards']} good boards were stopped"


def threshold(
    model: Annotated[Path, Argument(metavar="MODEL", help="An ONNX file or an engine.")],
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the model with its new thresholds.")],
    max_escape: MaxEscape = None,
    max_false_rejects: MaxFalseRejects = None,
    thresholds: Set = None,
    split: Annotated[str | None, Option(metavar="NAME", help="The split to fit on. By default val.")] = None,
    good: Good = None,
    scale: Scale = None,
    bit_depth: BitDepth = None,
    threads: Threads = None,
    runtime: Runtime = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Fit the thresholds, and report the escapes and false calls to expect. By default, both errors are weighed."""

    def describe(fit: "ThresholdResult") -> Iterator[str]:
        lines = ([name, fit["thresholds"][name], *each.values()] for name, each in fit["per_class"].items())
        title = f"{fit['split']}, {fit['boards']} boards"
        yield from table([[title, "Threshold", "Defects", "Escaped", "False calls per board"], *lines])
        yield from ("", *fit["statements"])
        if fit["not_learned"]:
            yield f"This model has not learned these defects, so it will pass no board: {fit['not_learned']}."
        else:
            yield suggest("inspect", out, "IMAGE")

    fit = workflows.threshold(
        model,
        data,
        out=out,
        max_escape=max_escape,
        max_false_rejects=max_false_rejects,
        thresholds=thresholds_in(thresholds),
        split=split,
        good=good or (),
        scale=scale,
        bit_depth=bit_depth,
        threads=threads,
        runtime=runtime,
        overwrite=overwrite,
    )
    show(fit, json, describe)


def parts(
    golden: Annotated[Path, Argument(metavar="GOLDEN", help="A picture of a correctly assembled board.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the list, as a CSV file.")],
    labels: Annotated[Path | None, Option(metavar="DATA", help="A dataset in which that picture is labelled.")] = None,
    model: Annotated[Path | None, Option(metavar="MODEL", help="A detector of parts, in place of labels.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """List a golden board's parts, so that inspect can report those that are missing, extra, wrong or misplaced."""

    def describe(listed: "PartsResult") -> Iterator[str]:
        yield from table(
            [["Class", "Parts"], *([printable(name), count] for name, count in listed["per_class"].items())]
        )
        yield f"Check the list in {out}, and edit its names and tolerances. A part that it lacks is not checked."
        yield suggest("inspect", model or "MODEL", "IMAGE", "--golden", golden, "--parts", out)

    show(workflows.parts(golden, out=out, labels=labels, model=model, overwrite=overwrite), json, describe)


COMMANDS = (predict, evaluate, threshold, parts)

"""The report that `run` leaves: its JSON and its page. Both are made to be shared, so they name no local folder."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from edgekit.core.files import as_cell
from edgekit.core.images import encode_image
from edgekit.core.metrics import AT_50, Accuracy, AccuracyFigures
from edgekit.inspection.comparison import Comparison
from edgekit.inspection.escapes import Escapes, Evidence
from edgekit.inspection.thresholds import ThresholdFit
from edgekit.report import plots
from edgekit.report.decision import Decision
from edgekit.report.mistakes import Case, Cases
from edgekit.report.page import data_uri, render
from edgekit.report.pictures import FOUND, LABELLED, close_up

CASES_SHOWN = 10
# The folders of an absolute path, POSIX or Windows, at the start of a word.
ABSOLUTE_FOLDERS = re.compile(r"""(?<![^\s('"])(?:[A-Za-z]:)?[/\\](?:[^/\\\s]+[/\\])+""")


class StageRow(TypedDict):
    name: str
    validation: AccuracyFigures
    runtime: str
    precision: str
    params: int
    gflops: float
    bytes: int
    p50_ms: float
    p99_ms: float
    fps: float
    outcome: str


class DataSummary(TypedDict):
    name: str
    format: str
    images: dict[str, int]  # By split.
    good_boards: dict[str, int]  # Added to each split.
    warnings: list[str]


class RunSummary(TypedDict):
    """The part of the report that is known before the chosen model is tested."""

    teacher: str
    student: str
    target: str
    speedup: float
    tolerance: float
    max_ms: float | None
    max_escape: float | None
    max_false_rejects: float | None
    fixed_thresholds: dict[str, float]
    golden: bool
    size: list[int]  # The width and height at which the stages were timed.
    device: dict[str, Any]
    stages: list[StageRow]
    distilled: bool  # Whether the student learned from the teacher.
    given_accuracy: AccuracyFigures | None  # That of an ONNX teacher, on the split that the shipped model is tested on.
    quantized_from: str
    skipped: dict[str, str]  # Why each of these stages gave no model.
    minutes: float
    data: DataSummary


class ShippedEscapes(ThresholdFit):
    """The thresholds as fitted on validation."""

    observed: Escapes  # On the split that the model was then tested on.


class Shipped(TypedDict):
    stage: str
    reason: str
    escapes: ShippedEscapes
    split: str
    accuracy: AccuracyFigures
    boxes: int
    misses: int  # The defects that escaped.
    false_alarms: int


class RunReport(RunSummary):
    """The contents of report.json."""

    decision: Decision
    shipped: Shipped
    not_learned: str | None  # Why the shipped model will give no PASS.
    comparison: Comparison | None  # With the model that the run started from.


def without_folders(message: str, folders: Sequence[Path]) -> str:
    """Make the paths in a message relative to these folders. Any other absolute path is cut to its last part."""
    spellings = {spelling for folder in folders for spelling in (folder, folder.absolute(), folder.resolve())}
    for folder in sorted((each for each in spellings if each.name), key=lambda each: -len(str(each))):
        start = rf"""(?<![^\s('"]){re.escape(str(folder))}"""
        message = re.sub(rf"{start}[/\\]", "", message)
        message = re.sub(rf"{start}(?![\w-])", folder.name.replace("\\", r"\\"), message)
    return ABSOLUTE_FOLDERS.sub("", message)


def mistakes_table(cases: Cases) -> str:
    """Return a CSV table that names the image of each mistake, which the page leaves out."""
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["kind", "number", "class", "score", "image", "x1", "y1", "x2", "y2"])
    for kind, mistakes in (("miss", cases.escaped), ("false alarm", cases.false_calls)):
        for number, each in enumerate(mistakes, start=1):
            row = [
                kind,
                number,
                each.name,
                round(each.score, 3),
                each.sample.image.name,
                *map(round, each.box.tolist()),
            ]
            writer.writerow(map(as_cell, row))
    return table.getvalue()


def run_page(
    report: RunReport,
    accuracy: Accuracy,
    cases: Cases,
    examples: bytes,
    evidence: Mapping[str, Evidence],
) -> str:
    """Return the HTML for a report and for the shipped model's final scoring."""
    recall = np.linspace(0, 1, 101).tolist()
    curves = {name: (recall, table[AT_50].tolist()) for name, table in accuracy.precision.items()}
    trade = {stage["name"]: ([stage["p50_ms"]], [stage["validation"]["ap"]]) for stage in report["stages"]}
    return render(
        "run.html",
        **report,
        curves=plots.lines(curves, "recall", "precision at IoU 0.5"),
        trade=plots.lines(trade, "latency, ms", "AP on validation", marker="o", log_x=True),
        escapes=_escapes_plot(evidence, report["shipped"]["escapes"]["thresholds"]),
        galleries={
            "Defects that escaped": _gallery(cases.escaped),
            "False calls": _gallery(cases.false_calls),
            "Defects that were caught": _gallery(cases.caught[:: max(1, len(cases.caught) // CASES_SHOWN)]),
        },
        examples=data_uri(examples),
        colours={"labelled": LABELLED, "found": FOUND},
    )


def _escapes_plot(evidence: Mapping[str, Evidence], thresholds: Mapping[str, float]) -> str:
    """Plot escapes against good boards stopped or, where a split has no good boards, against false calls."""
    by_boards = all(each.good.any() for each in evidence.values())

    def coordinates(points: Sequence[Escapes]) -> tuple[list[float], list[float]]:
        costs = [
            100 * point["good_boards_stopped"] / point["good_boards"] if by_boards else point["false_calls_per_board"]
            for point in points
        ]
        return costs, [100 * point["escape_rate"] for point in points]

    series = {}
    for split, each in evidence.items():
        series[f"{split}, as the threshold changes"] = coordinates(each.curve())
        series[f"{split}, as shipped"] = coordinates([each.at(np.array(list(thresholds.values())))])
    cost = "good boards stopped, %" if by_boards else "false calls per board"
    return plots.lines(series, cost, "defects that escape, %", log_from=1 if by_boards else 0.1)


def _gallery(cases: Sequence[Case]) -> list[tuple[Case, str]]:
    shown = cases[:CASES_SHOWN]
    pictures = (close_up(each.sample.image, each.box, each.sample.boxes, each.kept.boxes) for each in shown)
    return [(each, data_uri(encode_image(picture))) for each, picture in zip(shown, pictures, strict=True)]

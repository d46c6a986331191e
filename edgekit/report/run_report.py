"""The page that `run` leaves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edgekit.core.images import encode_image
from edgekit.core.metrics import AT_50, Accuracy
from edgekit.inspection.escapes import Evidence
from edgekit.report import plots
from edgekit.report.mistakes import Mistake
from edgekit.report.page import data_uri, render
from edgekit.report.pictures import FOUND, LABELLED, close_up

MISTAKES_SHOWN = 10


def run_page(
    report: dict[str, Any],
    accuracy: Accuracy,
    misses: Sequence[Mistake],
    alarms: Sequence[Mistake],
    examples: bytes,
    evidence: Mapping[str, Evidence],
) -> str:
    """Return the HTML for `report`, the contents of report.json, and the shipped model's final scoring."""
    recall = np.linspace(0, 1, 101).tolist()
    curves = {name: (recall, table[AT_50].tolist()) for name, table in accuracy.precision.items()}
    trade = {stage["name"]: ([stage["p50_ms"]], [stage["validation"]["ap"]]) for stage in report["stages"]}
    return render(
        "run.html",
        **report,
        curves=plots.lines(curves, "recall", "precision at IoU 0.5"),
        trade=plots.lines(trade, "latency, ms", "AP on validation", marker="o", log_x=True),
        escapes=_escapes_plot(evidence, report["shipped"]["escapes"]["thresholds"]),
        galleries=[
            ("Worst misses", "taken for", _gallery(misses)),
            ("Worst false alarms", "labelled", _gallery(alarms)),
        ],
        examples=data_uri(examples),
        colours={"labelled": LABELLED, "found": FOUND},
    )


def _escapes_plot(evidence: Mapping[str, Evidence], thresholds: Mapping[str, float]) -> str:
    series = {}
    for split, each in evidence.items():
        point = each.at(np.array(list(thresholds.values())))
        series[f"{split}, one threshold for all classes"] = each.curve()
        series[f"{split}, as shipped"] = ([point["false_calls_per_board"]], [point["escape_rate"]])
    percent = {name: (calls, [100 * rate for rate in rates]) for name, (calls, rates) in series.items()}
    return plots.lines(percent, "false calls per board", "defects that escape, %", log_from=0.1)


def _gallery(mistakes: Sequence[Mistake]) -> list[tuple[Mistake, str]]:
    shown = mistakes[:MISTAKES_SHOWN]
    pictures = (close_up(each.sample.image, each.box, each.sample.boxes, each.kept.boxes) for each in shown)
    return [(each, data_uri(encode_image(picture))) for each, picture in zip(shown, pictures, strict=True)]

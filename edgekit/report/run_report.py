"""The page that `run` leaves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgekit.core.images import encode_image
from edgekit.core.metrics import AT_50, Accuracy
from edgekit.report import plots
from edgekit.report.mistakes import Mistake
from edgekit.report.page import data_uri, render
from edgekit.report.pictures import FOUND, LABELLED, close_up

MISTAKES_SHOWN = 10


def run_page(
    report: dict[str, Any], accuracy: Accuracy, misses: Sequence[Mistake], alarms: Sequence[Mistake], examples: bytes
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
        galleries=[
            ("Worst misses", "taken for", _gallery(misses)),
            ("Worst false alarms", "labelled", _gallery(alarms)),
        ],
        examples=data_uri(examples),
        colours={"labelled": LABELLED, "found": FOUND},
    )


def _gallery(mistakes: Sequence[Mistake]) -> list[tuple[Mistake, str]]:
    shown = mistakes[:MISTAKES_SHOWN]
    pictures = (close_up(each.sample.image, each.box, each.sample.boxes, each.kept.boxes) for each in shown)
    return [(each, data_uri(encode_image(picture))) for each, picture in zip(shown, pictures, strict=True)]

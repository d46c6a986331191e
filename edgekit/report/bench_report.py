"""Benchmark rows as a table, CSV, JSON or a page."""

import csv
import io
import json
import math
from collections.abc import Callable, Sequence

from edgekit.bench.results import Row
from edgekit.core.files import as_cell
from edgekit.report.page import render

Rows = Sequence[Row]

# Heading, field and format. A column that no row has a value for is left out.
COLUMNS = (
    ("Model", "model", ""),
    ("Runtime", "runtime", ""),
    ("Precision", "precision", ""),
    ("Input", "input", ""),
    ("Params", "params", ","),
    ("GFLOPs", "gflops", ".2f"),
    ("MB", "megabytes", ".2f"),
    ("p50 ms", "p50_ms", ".2f"),
    ("p99 ms", "p99_ms", ".2f"),
    ("FPS", "fps", ".1f"),
    ("Pre", "pre_ms", ".2f"),
    ("Net", "network_ms", ".2f"),
    ("Post", "post_ms", ".2f"),
    ("Peak MiB", "peak_mib", ".0f"),
    ("GPU MiB", "gpu_mib", ".0f"),
    ("W", "watts", ".1f"),
    ("J/image", "joules_per_image", ".3g"),
    ("Slowdown", "slowdown", ".2f"),
)
NOTE = "Times are for one batch. GFLOPs are for one image and count a multiply-add as two, so halve them for MACs."


def table(rows: Rows) -> list[list[str]]:
    """Return the headings and then one line of text per row."""
    shown = [dict(row, input=_input(row), megabytes=row.bytes / 1e6) for row in rows]
    columns = [column for column in COLUMNS if any(row[column[1]] is not None for row in shown)]
    lines = [["" if row[key] is None else format(row[key], spec) for _, key, spec in columns] for row in shown]
    return [[heading for heading, *_ in columns], *lines]


def by_device(rows: Rows) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(_device(row), []).append(row)
    return groups


def as_json(rows: Rows) -> str:
    return json.dumps([row.model_dump(mode="json") for row in rows], indent=2, ensure_ascii=False) + "\n"


def as_csv(rows: Rows) -> str:
    fields = ["device", "model", "input", *(key for key in Row.model_fields if key not in NOT_IN_CSV)]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(fields)
    for row in rows:
        flat = dict(row, device=_device(row), input=_input(row).replace("×", "x"))
        writer.writerow(as_cell(flat[field]) for field in fields)
    return text.getvalue()


def as_html(rows: Rows) -> str:
    from edgekit.report import plots  # matplotlib takes longer to import than a short benchmark takes to run.

    several = len(by_device(rows)) > 1

    def name(row: Row) -> str:
        return f"{row.model} ({row.precision}{f', {_device(row)}' if several else ''})"

    phases = {"preprocessing": "pre_ms", "network": "network_ms", "postprocessing": "post_ms"}
    parts = {label: [getattr(row, key) for row in rows] for label, key in phases.items()}
    latency = plots.stacked_bars([f"{name(row)} {_input(row)}" for row in rows], parts, "median ms per batch")

    charts = []
    for label, position, others in SWEEPS:
        series: dict[str, tuple[list[float], list[float]]] = {}
        for row in sorted((row for row in rows if row.size), key=position):
            x, y = series.setdefault(f"{name(row)} {others(row)}", ([], []))
            x.append(position(row))
            y.append(row.fps)
        if swept := {key: points for key, points in series.items() if len(set(points[0])) > 1}:
            charts.append(plots.lines(swept, label, "images per second", marker="o"))
    for key, label in (("p50_ms", "median ms"), ("watts", "watts"), ("celsius", "°C"), ("gpu_mhz", "GPU MHz")):
        timelines = {
            f"{name(row)} {_input(row)}": ([w.seconds for w in windows], [getattr(w, key) for w in windows])
            for row in rows
            if (windows := [window for window in row.sustained if getattr(window, key) is not None])
        }
        if timelines:
            charts.append(plots.lines(timelines, "seconds under sustained load", label))
    devices = [(title, group[0].device, table(group)) for title, group in by_device(rows).items()]
    return render("bench.html", devices=devices, latency=latency, charts=charts, note=NOTE)


def _input(row: Row) -> str:
    return "×".join(map(str, (row.batch, *row.size) if row.size else row.shape))


def _device(row: Row) -> str:
    return ", ".join(filter(None, (row.device.name, row.device.power_mode)))


NOT_IN_CSV = ("device", "model", "shape", "size", "sustained")
SWEEPS: tuple[tuple[str, Callable[[Row], float], Callable[[Row], str]], ...] = (
    ("batch size", lambda row: row.batch, lambda row: "×".join(map(str, row.size or ()))),
    ("megapixels", lambda row: math.prod(row.size or ()) / 1e6, lambda row: f"batch {row.batch}"),
)
WRITERS: dict[str, Callable[[Rows], str]] = {".json": as_json, ".csv": as_csv, ".html": as_html}

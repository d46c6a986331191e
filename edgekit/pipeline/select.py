"""Choosing which of `run`'s exported candidates to ship."""

from collections.abc import Collection, Mapping, Sequence
from typing import cast

from edgekit.bench.measure import Plan, measure
from edgekit.bench.results import Device
from edgekit.bench.timing import interleaved
from edgekit.core.errors import GateError
from edgekit.core.metrics import Accuracy
from edgekit.loading import load
from edgekit.pipeline.board_timing import TimingBoards
from edgekit.pipeline.training_set import TrainingSet
from edgekit.pipeline.validation import Validation
from edgekit.report.run_report import StageRow
from edgekit.runtime.predictor import Predictor

TEACHER, BASELINE, PREVIOUS = "teacher", "baseline", "previous"
SHRUNK, SCOUT, FIRST_LOOK = "shrunk", "scout", "first-look"
TIMING_SECONDS = 0.5
TIE = 0.03  # Among costs that differ by less than this share, accuracy decides, and not the noise in a timing.
OVERRUN = 0.1  # The share by which a cycle time may be missed.
MEASURED = {"runtime", "precision", "params", "gflops", "bytes", "p50_ms", "p99_ms", "fps"}


def within_tolerance(accuracies: Mapping[str, Accuracy], tolerance: float) -> list[str]:
    """Return those whose AP and AP50 are both within `tolerance` of the one with the best AP."""
    best = max(accuracies.values(), key=lambda accuracy: accuracy.ap)
    return [name for name, each in accuracies.items() if max(best.ap - each.ap, best.ap50 - each.ap50) <= tolerance]


def cheapest(rows: Sequence[StageRow], target: str) -> str:
    """Return the fastest stage. A timing says nothing of other devices, so there INT8 and then the fewest FLOPs win."""
    if target != "cpu":
        rows = [row for row in rows if row["precision"] == "int8"] or rows
    costs = [row["p50_ms"] if target == "cpu" else row["gflops"] for row in rows]
    tied = [row for row, cost in zip(rows, costs, strict=True) if cost <= min(costs) * (1 + TIE)]
    return max(tied, key=lambda row: row["validation"]["ap"])["name"]


def most_accurate_within(rows: Sequence[StageRow], max_ms: float) -> str:
    """A model that is a little too slow is taken only if none fits."""
    for limit in (max_ms, max_ms * (1 + OVERRUN)):
        if fitting := [row for row in rows if row["p50_ms"] <= limit]:
            return max(fitting, key=lambda row: row["validation"]["ap"] + row["validation"]["ap50"])["name"]
    fastest = min(rows, key=lambda row: row["p50_ms"])
    raise GateError(
        f"no model was shipped, because the fastest takes {fastest['p50_ms']:.3g} ms and not {max_ms:g}. "
        f"It is in the run's folder {fastest['name']}. If the machine was busy, repeat the command to time it again"
    )


def compare(
    candidates: Mapping[str, Validation],
    eligible: Collection[str],
    data: TrainingSet,
    target: str,
    tolerance: float,
    max_ms: float | None = None,
) -> tuple[list[StageRow], Device]:
    """Time every candidate. Return their rows, one of which has the outcome "shipped", and the device that was used."""
    size, image = data.preprocessing.usual_size, data.validation[0].image
    plan = Plan(sizes=(size,), threads=1, seconds=TIMING_SECONDS, memory=False, image=image)
    timings = [timing for (timing,) in measure([each.model for each in candidates.values()], plan)]
    rows = [
        cast(StageRow, {"name": name, "validation": each.accuracy.to_json()} | timing.model_dump(include=MEASURED))
        for (name, each), timing in zip(candidates.items(), timings, strict=True)
    ]
    rivals = [row for row in rows if row["name"] in eligible]
    if max_ms or SHRUNK in candidates:
        _measure_on_boards(rivals, [load(candidates[row["name"]].model, threads=1) for row in rivals], data)
    if max_ms:
        shipped = most_accurate_within(rivals, max_ms)
        others = {row["name"]: "less accurate" if row["p50_ms"] <= max_ms else "too slow" for row in rivals}
    else:
        others = dict.fromkeys(
            within_tolerance({name: candidates[name].accuracy for name in eligible}, tolerance), "slower"
        )
        shipped = cheapest([row for row in rows if row["name"] in others], target)
    given = TEACHER in candidates and candidates[TEACHER].model.is_file()
    outcomes = (
        {TEACHER: "your model" if given else "not exported", BASELINE: "trained further", PREVIOUS: "trained further"}
        | others
        | {shipped: "shipped"}
    )
    for row in rows:
        row["outcome"] = outcomes.get(row["name"], "loses too much accuracy")
    return rows, timings[0].device


def _measure_on_boards(rows: Sequence[StageRow], models: Sequence[Predictor], data: TrainingSet) -> None:
    """Replace the rows' costs by those on real boards, which each model shrinks by its own scale."""
    boards = TimingBoards(data)
    seconds = 2 * boards.seconds_at(min(row["p50_ms"] for row in rows))
    for row, model, latency in zip(rows, models, interleaved(list(map(boards.call, models)), seconds), strict=True):
        row["p50_ms"], row["p99_ms"], row["fps"] = latency.p50_ms, latency.p99_ms, 1000 / latency.p50_ms
        row["gflops"] *= (data.preprocessing.scale / model.manifest.preprocessing.scale) ** 2


def selection_rule(target: str, tolerance: float, max_ms: float | None) -> str:
    if max_ms:
        return f"Of the models that take about {max_ms:g} ms or less, the most accurate is shipped."
    chosen = "the fastest" if target == "cpu" else "the one with the fewest FLOPs, in INT8 if possible,"
    return f"Of the models whose AP and AP50 are within {tolerance:g} of the most accurate one's, {chosen} is shipped."

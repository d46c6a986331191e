"""The end of `run`: choose among the exported candidates, score the choice once, and report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from edgekit.bench.measure import Plan, measure
from edgekit.core.boxes import Detections
from edgekit.core.files import write_atomically, write_json
from edgekit.core.images import encode_image
from edgekit.core.metrics import Accuracy
from edgekit.data import Dataset
from edgekit.export.relabel import with_manifest
from edgekit.inspection.escapes import Evidence
from edgekit.inspection.thresholds import calibrate_thresholds
from edgekit.loading import load_for_many
from edgekit.report.mistakes import find_mistakes
from edgekit.report.pictures import annotated, side_by_side
from edgekit.report.run_report import run_page
from edgekit.runtime.scoring import score

MODEL, PAGE, REPORT, EXAMPLES = "model.onnx", "report.html", "report.json", "examples.png"
TEACHER = "teacher"
TIMING_SECONDS = 0.5
TIE = 0.03  # Among costs as near as this, accuracy decides, and not the noise in a timing.
EXAMPLE_COUNT, EXAMPLE_HEIGHT = 3, 400


class Candidate(NamedTuple):
    path: Path
    accuracy: Accuracy  # On validation.
    found: Sequence[Detections] = ()  # Likewise.


def within_tolerance(accuracies: Mapping[str, Accuracy], tolerance: float) -> list[str]:
    """Return those whose AP and AP50 are both within `tolerance` of the one with the best AP."""
    best = max(accuracies.values(), key=lambda accuracy: accuracy.ap)
    return [name for name, each in accuracies.items() if max(best.ap - each.ap, best.ap50 - each.ap50) <= tolerance]


def choose(stages: Sequence[dict[str, Any]], eligible: Sequence[str], target: str) -> str:
    """Return the fastest eligible stage. A CPU's clock says nothing of a GPU, so there it goes by arithmetic."""
    left = [stage for stage in stages if stage["name"] in eligible]
    if target != "cpu":
        left = [stage for stage in left if stage["precision"] == "int8"] or left
    cost = "p50_ms" if target == "cpu" else "gflops"
    least = min(stage[cost] for stage in left)
    return max((s for s in left if s[cost] <= least * (1 + TIE)), key=lambda stage: stage["validation"]["ap"])["name"]


def compare(
    candidates: Mapping[str, Candidate], dataset: Dataset, size: tuple[int, int], target: str, tolerance: float
) -> dict[str, Any]:
    """Time every candidate, and return the report's `stages`, `device` and choice."""
    plan = Plan(sizes=(size,), threads=1, seconds=TIMING_SECONDS, memory=False, image=dataset.split("val")[0].image)
    rows = [row for (row,) in measure([candidate.path for candidate in candidates.values()], plan)]
    fields = {"runtime", "precision", "params", "gflops", "bytes", "p50_ms", "p99_ms", "fps"}
    stages: list[dict[str, Any]] = [
        {"name": name, "validation": candidate.accuracy.to_json()} | row.model_dump(include=fields)
        for (name, candidate), row in zip(candidates.items(), rows, strict=True)
    ]
    eligible = within_tolerance({name: c.accuracy for name, c in candidates.items() if name != TEACHER}, tolerance)
    chosen = choose(stages, eligible, target)
    outcomes = dict.fromkeys(eligible, "slower") | {chosen: "shipped", TEACHER: "not exported"}
    measure_used = "fastest candidate" if target == "cpu" else "candidate with the least arithmetic, INT8 first,"
    reason = f"Shipped: the {measure_used} whose AP and AP50 are within {tolerance:g} of the most accurate one's."
    return {
        "size": size,
        "device": rows[0].device.model_dump(),
        "stages": [stage | {"outcome": outcomes.get(stage["name"], "loses too much accuracy")} for stage in stages],
        "shipped": {"stage": chosen, "reason": reason},
    }


def ship(folder: Path, chosen: Candidate, dataset: Dataset, report: dict[str, Any]) -> dict[str, Any]:
    """Write the model, the page and, last of all, report.json, which marks the run as finished."""
    fitting = Evidence(dataset.split("val"), chosen.found)
    claim = calibrate_thresholds(fitting, report["max_escape"])
    write_atomically(
        folder / MODEL, with_manifest(chosen.path, thresholds=claim["thresholds"], escape_bound=claim["escape_bound"])
    )
    split = "test" if any(len(sample.labels) for sample in dataset.splits.get("test", [])) else "val"
    samples = dataset.split(split)
    with load_for_many(folder / MODEL) as predictor:
        accuracy, found = score(predictor, samples)
        misses, alarms = find_mistakes(samples, found, predictor.thresholds)
        pictures = [annotated(s.image, predictor.predict(s.image, s.golden)) for s in samples[:EXAMPLE_COUNT]]
    evidence = {"val": fitting, split: Evidence(samples, found)}
    report["shipped"] |= {
        "escapes": claim | {"observed": evidence[split].at(predictor.thresholds)},
        "split": split,
        "accuracy": accuracy.to_json(),
        "boxes": sum(len(sample.labels) for sample in samples),
        "misses": len(misses),
        "false_alarms": len(alarms),
    }
    examples = encode_image(side_by_side(pictures, EXAMPLE_HEIGHT))
    write_atomically(folder / EXAMPLES, examples)
    write_atomically(folder / PAGE, run_page(report, accuracy, misses, alarms, examples, evidence))
    write_json(folder / REPORT, report)
    return report

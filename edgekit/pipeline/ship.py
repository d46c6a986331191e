"""The end of `run`: fit the chosen model's thresholds, score it once on the test split, and write the report."""

from pathlib import Path

import numpy as np

from edgekit.core.files import write_atomically, write_json
from edgekit.core.images import encode_image
from edgekit.data import Dataset
from edgekit.export.relabel import with_manifest
from edgekit.inspection.escapes import Evidence
from edgekit.inspection.learning import why_not_learned
from edgekit.inspection.thresholds import calibrate_thresholds
from edgekit.loading import load_for_many
from edgekit.pipeline.select import selection_rule
from edgekit.pipeline.stage import MODEL
from edgekit.pipeline.validation import Validation
from edgekit.report.mistakes import find_mistakes
from edgekit.report.pictures import annotated, side_by_side
from edgekit.report.run_report import RunReport, RunSummary, Shipped, mistakes_table, run_page
from edgekit.runtime.scoring import score

PAGE, REPORT, EXAMPLES, MISTAKES = "report.html", "report.json", "examples.png", "mistakes.csv"
SHIPPED_FILES = (REPORT, PAGE, EXAMPLES, MISTAKES, MODEL)
EXAMPLE_COUNT, EXAMPLE_HEIGHT = 3, 400


def ship(folder: Path, stage: str, chosen: Validation, dataset: Dataset, summary: RunSummary) -> RunReport:
    """Write the model, the page and, last of all, report.json, which marks the run as finished."""
    validation = dataset.split("val")
    evidence = {"val": Evidence(validation, chosen.found)}
    fit = calibrate_thresholds(evidence["val"], summary["max_escape"])
    thresholds = np.array([fit["thresholds"][name] for name in dataset.classes], np.float32)
    not_learned = why_not_learned(validation, chosen.found, thresholds, chosen.accuracy.ap50)
    fields = {"thresholds": fit["thresholds"], "escape_bound": fit["escape_bound"], "not_learned": not_learned}
    write_atomically(folder / MODEL, with_manifest(chosen.model, **fields))

    split = "test" if any(len(sample.labels) for sample in dataset.splits.get("test", [])) else "val"
    samples = dataset.split(split)
    with load_for_many(folder / MODEL) as predictor:
        accuracy, found = score(predictor, samples)
        pictures = [annotated(s.image, predictor.predict(s.image, s.golden)) for s in samples[:EXAMPLE_COUNT]]
    misses, alarms = find_mistakes(samples, found, thresholds)
    evidence[split] = Evidence(samples, found)
    shipped = Shipped(
        stage=stage,
        reason=selection_rule(summary["target"], summary["tolerance"]),
        escapes={**fit, "observed": evidence[split].at(thresholds)},
        split=split,
        accuracy=accuracy.to_json(),
        boxes=sum(len(sample.labels) for sample in samples),
        misses=len(misses),
        false_alarms=len(alarms),
    )
    report = RunReport(**summary, shipped=shipped, not_learned=not_learned)
    examples = encode_image(side_by_side(pictures, EXAMPLE_HEIGHT))
    write_atomically(folder / EXAMPLES, examples)
    write_atomically(folder / MISTAKES, mistakes_table(misses, alarms))
    write_atomically(folder / PAGE, run_page(report, accuracy, misses, alarms, examples, evidence))
    write_json(folder / REPORT, report)
    return report

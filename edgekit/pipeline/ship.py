"""The end of `run`: fit the chosen model's thresholds, try it once on the test split, and write the report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgekit.core.boxes import Detections
from edgekit.core.errors import reading
from edgekit.core.files import write_atomically, write_json
from edgekit.core.images import encode_image
from edgekit.data import Sample
from edgekit.data.dataset import MODEL_MADE
from edgekit.data.good import paired_where_possible
from edgekit.export.relabel import with_manifest
from edgekit.inspection.bounds import grouped_bound
from edgekit.inspection.escapes import Evidence
from edgekit.inspection.inspector import Inspection, Inspector
from edgekit.inspection.learning import why_not_learned
from edgekit.inspection.operating_point import OperatingPoint
from edgekit.inspection.thresholds import calibrate_thresholds
from edgekit.loading import load_for_many
from edgekit.pipeline.previous import PreviousRun
from edgekit.pipeline.select import selection_rule
from edgekit.pipeline.stage import MODEL, REPORT
from edgekit.pipeline.training_set import TrainingSet
from edgekit.pipeline.validation import Validation
from edgekit.report.decision import Trial, decide, held_back
from edgekit.report.mistakes import find_cases
from edgekit.report.pictures import annotated, side_by_side
from edgekit.report.run_report import RunReport, RunSummary, Shipped, mistakes_table, run_page
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.scoring import find_all, score

PAGE, EXAMPLES, MISTAKES = "report.html", "examples.png", "mistakes.csv"
CANDIDATE = "candidate.onnx"  # The model's name until it is known to be no worse than the previous one.
SHIPPED_FILES = (REPORT, PAGE, EXAMPLES, MISTAKES, MODEL, CANDIDATE)
EXAMPLE_COUNT, EXAMPLE_HEIGHT = 3, 400
GOLDEN_TRIALS = 100  # Boards on which the gain from golden boards is measured.


def ship(
    folder: Path,
    stage: str,
    chosen: Validation,
    data: TrainingSet,
    wanted: OperatingPoint,
    summary: RunSummary,
    previous: PreviousRun | None = None,
) -> RunReport:
    """Write the model, the page and, last of all, report.json, which marks the run as finished."""
    good, model = data.good.get("val", []), folder / CANDIDATE
    with load_for_many(chosen.model) as predictor:
        evidence = {"val": Evidence([*data.validation, *good], [*chosen.found, *find_all(predictor, good)])}
    fit = calibrate_thresholds(evidence["val"], wanted)
    if previous and not any(wanted):
        fit = previous.hold_escapes(fit, evidence["val"], data)
    thresholds = np.array(list(fit["thresholds"].values()), np.float32)
    not_learned = why_not_learned(data.validation, chosen.found, thresholds, chosen.accuracy.ap50)
    model_labelled = data.dataset.format == MODEL_MADE
    promised = None if model_labelled else fit["escape_bound"]
    fields: dict[str, object] = {
        "thresholds": fit["thresholds"],
        "fail_score": fit["fail_score"],
        "escape_bound": promised,
    }
    fields |= {"not_learned": not_learned, "on_good_boards": evidence["val"].on_good_boards(thresholds)}
    write_atomically(model, with_manifest(chosen.model, **fields))

    split = data.final_split
    samples, good = data.dataset.split(split), data.good.get(split, [])
    boards = [*samples, *good]
    with load_for_many(model) as predictor:
        accuracy, found = score(predictor, samples)
        found += find_all(predictor, good)
        inspections = _inspect_all(predictor, boards)
        golden_gain = _golden_gain(predictor, paired_where_possible(data.dataset, samples), inspections)
        pictures = [annotated(s.image, predictor.predict(s.image, s.golden)) for s in _examples(samples)]
    tested = evidence[split] = Evidence(boards, found)
    observed, cases = tested.at(thresholds), find_cases(boards, found, thresholds)
    bound = grouped_bound(observed["escaped"], tested.defect_boards)
    trial = Trial(boards, inspections, observed, bound, split == "test", model_labelled)
    decision = decide(trial, wanted, data.box_counts(), not_learned)
    decision["advice"] += golden_gain
    comparison = previous.beside(model, data) if previous else None
    if comparison and comparison["worse"]:
        decision = held_back(decision, comparison["worse"])
        next(row for row in summary["stages"] if row["name"] == stage)["outcome"] = "worse than the previous model"
        (folder / MODEL).unlink(missing_ok=True)
    else:
        with reading(f"cannot write {folder / MODEL}"):
            model.replace(folder / MODEL)
    shipped = Shipped(
        stage=stage,
        reason=selection_rule(summary["target"], summary["tolerance"], summary["max_ms"]),
        escapes={**fit, "observed": observed},
        split=split,
        accuracy=accuracy.to_json(),
        boxes=observed["defects"],
        misses=len(cases.escaped),
        false_alarms=len(cases.false_calls),
    )
    report = RunReport(**summary, decision=decision, shipped=shipped, not_learned=not_learned, comparison=comparison)
    examples = encode_image(side_by_side(pictures, EXAMPLE_HEIGHT))
    write_atomically(folder / EXAMPLES, examples)
    write_atomically(folder / MISTAKES, mistakes_table(cases))
    write_atomically(folder / PAGE, run_page(report, accuracy, cases, examples, evidence))
    write_json(folder / REPORT, report)
    return report


def _inspect_all(predictor: Predictor, boards: Sequence[Sample]) -> list[Inspection]:
    return predictor.map(lambda board: Inspector(predictor, board.golden).inspect(board.image), boards, "inspecting")


def _golden_gain(predictor: Predictor, paired: Sequence[Sample], alone: Sequence[Inspection]) -> list[str]:
    """Say how many false calls lie on the design itself, if every board has a golden board that the model ignores."""
    if predictor.manifest.preprocessing.golden or not all(sample.golden for sample in paired):
        return []
    step = 1 + (len(paired) - 1) // GOLDEN_TRIALS
    tried = zip(paired[::step], alone[: len(paired) : step], _inspect_all(predictor, paired[::step]), strict=True)
    counts = [
        (_false_calls(sample, without.found), _false_calls(sample, beside.found))
        for sample, without, beside in tried
        if without.found is not None and beside.found is not None
    ]
    if not counts:
        return []
    before, after = np.sum(counts, axis=0)
    return [
        f"Use your golden boards. On {len(counts)} of these boards, inspect --golden took the false calls from "
        f"{before} to {after}, by dropping what the golden board has too. A model that is trained with --with-golden "
        "looks only for differences, so fewer defects escape as well. It needs a golden board for every product."
    ]


def _false_calls(sample: Sample, found: Detections) -> int:
    return len(Evidence([sample], [found]).false)


def _examples(samples: Sequence[Sample]) -> list[Sample]:
    """Return defective boards from all parts of a split, which is often sorted by class or by design."""
    defective = [sample for sample in samples if len(sample.labels)]
    return defective[:: max(1, len(defective) // EXAMPLE_COUNT)][:EXAMPLE_COUNT]

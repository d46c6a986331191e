"""The finished run that `run --from` goes on from, and must not fall behind."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgekit.checkpoint import MANIFEST, Checkpoint, read_manifest
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import read_bytes, read_text, sha256
from edgekit.core.folders import command_in
from edgekit.data import Sample
from edgekit.inspection.comparison import Comparison, Outcome, compare_models
from edgekit.inspection.escapes import Evidence
from edgekit.inspection.operating_point import OperatingPoint
from edgekit.inspection.scoring_set import not_trained_on
from edgekit.inspection.thresholds import ThresholdFit, calibrate_thresholds
from edgekit.loading import load, load_for_many
from edgekit.pipeline.stage import MODEL, REPORT
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.scoring import MIN_THRESHOLD, find_all


class PreviousRun:
    def __init__(self, folder: Path, out: Path) -> None:
        self.model = folder / MODEL
        if command_in(folder) not in ("run", "demo") or not ((folder / REPORT).exists() and self.model.exists()):
            raise EdgekitError(f"{folder} is not the folder of a run that has shipped a model, which --from needs")
        if folder.resolve() == out.resolve():
            raise EdgekitError(
                f"{folder} must stay as it is until the new model has proved itself. Choose another --out"
            )
        with reading(folder / REPORT):
            report = json.loads(read_text(folder / REPORT))
            self.teacher, self.target = report["teacher"], report["target"]
            limits = (report.get(key) or None for key in ("max_escape", "max_false_rejects", "fixed_thresholds"))
            self.wanted = OperatingPoint(*limits)
        self.sha256 = sha256(read_bytes(self.model))
        with load(self.model) as shipped:
            self.manifest = shipped.manifest
        if self.manifest.first_look:
            raise EdgekitError(
                f"{self.model} owes its speed to a first look, which --from cannot train further. "
                "Leave out --from, and give --max-ms again. --reviewed works with that"
            )
        self.student = self._float_student(folder)

    def hold_escapes(self, fit: ThresholdFit, new: Evidence, data: TrainingSet) -> ThresholdFit:
        """Lower thresholds that were only weighed, until no more validation defects escape than before."""
        old = _outcome(self.model, data.validation, data)
        allowed, threshold = old.evidence.escaped(old.thresholds).sum(), max(fit["thresholds"].values())
        if fit["escaped"] <= allowed:
            return fit
        lower = np.arange(threshold, MIN_THRESHOLD, -0.005).round(3)
        threshold = float(next((each for each in lower if new.escaped(each).sum() <= allowed), threshold))
        return calibrate_thresholds(new, OperatingPoint(fixed=dict.fromkeys(new.classes, threshold)))

    def beside(self, model: Path, data: TrainingSet) -> Comparison:
        """Compare a new model with this run's, on the boards that neither has learned from."""
        split, reviewed = data.final_split, data.reviewed.get("val", [])
        own = [sample for sample in (*data.dataset.split(split), *data.good.get(split, [])) if sample not in reviewed]
        sets = {name: not_trained_on(boards, self.manifest) for name, boards in ((split, own), ("reviewed", reviewed))}
        outcomes = {
            name: (_outcome(self.model, boards, data), _outcome(model, boards, data))
            for name, boards in sets.items()
            if boards
        }
        return compare_models(outcomes)

    def _float_student(self, folder: Path) -> Checkpoint:
        """Return the checkpoint that the shipped model was made from, as it was before it was rounded to INT8."""
        lineage = self.manifest.lineage[:-1] if self.manifest.precision == "int8" else self.manifest.lineage
        for file in sorted(folder.glob(f"*/{MANIFEST}")):
            if read_manifest(file.parent).lineage == lineage:
                return Checkpoint.load_detector(file.parent)
        raise EdgekitError(f"{folder} lacks the checkpoint that its model was made from. Copy the whole run folder")


def _outcome(model: Path, boards: Sequence[Sample], data: TrainingSet) -> Outcome:
    with load_for_many(model) as predictor:
        return Outcome(Evidence(boards, find_all(data.camera_for(predictor), boards)), predictor.thresholds)

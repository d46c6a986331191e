"""`run`: teacher, student, pruning and quantization within one time budget."""

import json
import math
import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from edgekit.checkpoint import Checkpoint, CheckpointTeacher, read_manifest, spec_named
from edgekit.core.console import ProgressCallback, reporting_to, say
from edgekit.core.errors import EdgekitError, GateError, reading
from edgekit.core.files import PathLike, read_text
from edgekit.core.folders import remove
from edgekit.core.manifest import Record
from edgekit.data import DataLike, Sample
from edgekit.inspection.thresholds import check_escape_rate
from edgekit.pipeline.clock import Share
from edgekit.pipeline.distill import Distill, recipe_for
from edgekit.pipeline.options import Options
from edgekit.pipeline.orchestrator import Pipeline
from edgekit.pipeline.prune import Prune
from edgekit.pipeline.pseudo_labels import PseudoLabeller, Unlabelled
from edgekit.pipeline.quantize import Quantize
from edgekit.pipeline.select import TEACHER, compare, within_tolerance
from edgekit.pipeline.ship import PAGE, REPORT, SHIPPED_FILES, ship
from edgekit.pipeline.speedup import Goal, Target
from edgekit.pipeline.stage import MODEL, STAGE_FILES, Stage
from edgekit.pipeline.train import Train
from edgekit.pipeline.training_set import TrainingSet, open_training_set
from edgekit.pipeline.validation import Validation, validate
from edgekit.report.run_report import DataSummary, RunReport, RunSummary, without_folders
from edgekit.teachers import TEACHERS
from edgekit.workflows._export import export

SHARES = {
    TEACHER: Share(time=0.22),
    "student": Share(time=0.33),
    "calibrated": Share(time=0, steps=0),
    "pruned": Share(time=0.41, steps=0.25),
    "quantized": Share(time=0.04, steps=0.1),
}
STAGES = tuple(SHARES)
# The first stage that a setting affects. Any other setting affects all of them.
FIRST_AFFECTED = {
    "student": "student",
    "unlabelled": "student",
    "speedup": "pruned",
    "target": "pruned",
    "tolerance": "quantized",
}
DEFAULT_SPEEDUP = 1.45
REPORTING_SECONDS = 12
# Guesses until the first student has been timed: to export and score a candidate, and to score one pixel.
CANDIDATE_SECONDS, SECONDS_PER_PIXEL = 12.0, 5e-8
MARGIN = 1.5  # On those two, once they are measured.


class RunSettings(Record):
    student: str
    target: Target
    speedup: float = Field(gt=1)
    tolerance: float = Field(ge=0, le=1)


def run(
    data: DataLike,
    *,
    out: PathLike,
    teacher: PathLike = "effnetv2-fpn-s",
    student: str = "ghost-nano",
    target: str = "cpu",
    speedup: float | None = None,
    tolerance: float = 0.01,
    max_escape: float = 0.01,
    unlabelled: Unlabelled = (),
    update: bool = False,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    with_golden: bool = False,
    group: str | None = None,
    mirror: bool = True,
    turn: bool = True,
    pretrained: bool = True,
    overwrite: bool = False,
    bit_depth: int | None = None,
    progress: ProgressCallback | None = None,
) -> RunReport:
    """Go from labelled images to `out/model.onnx`, and return the contents of `out/report.json`.

    If the model has not learned, the files are still written and `GateError` is raised.

    teacher: the name of one to train, or a checkpoint.
    speedup: for pruning; by default 1.45, or that of the job being resumed.
    tolerance: the AP and AP50 that a faster candidate may lose on validation and still be shipped.
    max_escape: the share of defects that may go unreported, to which the thresholds are fitted.
    unlabelled: one or more images or folders, for the teacher to label.
    update: if the data or settings have changed, redo the stages that they affect, and keep the others.
    """
    options = Options.of(minutes, steps, seed, with_golden, group, mirror, turn, pretrained, overwrite, bit_depth)
    check_escape_rate(max_escape)
    with reporting_to(progress):
        pipeline = Pipeline("run", out, options)
        speedup = pipeline.saved_job.get("speedup", DEFAULT_SPEEDUP) if speedup is None else speedup
        settings = RunSettings.checked(student=student, target=target, speedup=speedup, tolerance=tolerance)
        spec_named(student, "student")
        training_set, start = _open_data_and_teacher(pipeline, data, teacher, update)
        labeller, dataset = PseudoLabeller(training_set, start.manifest, unlabelled), training_set.dataset
        job = {"data": dataset.fingerprint(dataset.splits), **settings.model_dump(), **labeller.job}
        if start.is_trained:
            job["teacher"] = start.manifest.weights_sha256
        else:
            job |= {"teacher": str(teacher), **training_set.polygons_for(start)}
        downloads, stale = start.spec.has_pretrained_backbone and not start.is_trained, _stale if update else None
        with pipeline.open_folder(training_set, job, _files_of(STAGES), downloads_weights=downloads, stale=stale):
            if all((pipeline.folder / name).exists() for name in (REPORT, PAGE, MODEL)):
                report = _finished_report(pipeline.folder, max_escape)
            else:
                report = _Run(pipeline, training_set, settings).all_stages(start, labeller, max_escape)
    if report["not_learned"]:
        raise GateError(
            f"the model has not learned: {report['not_learned']}. It is saved in {out}, but will give no board a PASS. "
            f"Look at its mistakes in {Path(out, PAGE)}, and at the labels with edgekit check --out labels.html. "
            "Then repeat the command with more --minutes or more labelled images, and --overwrite"
        )
    return report


def _open_data_and_teacher(
    pipeline: Pipeline, data: DataLike, teacher: PathLike, update: bool
) -> tuple[TrainingSet, Checkpoint]:
    """Both come before the folder is opened, so that bad data or a failed download leaves nothing behind."""
    options, name = pipeline.options, str(teacher)
    if name not in TEACHERS and Path(teacher).exists():
        if Path(teacher).resolve() in [(pipeline.folder / stage).resolve() for stage in STAGES[1:]]:
            raise EdgekitError(f"{teacher} is an input of this command and must not be replaced. Choose another --out")
        start = Checkpoint.load_detector(teacher)
        training_set = open_training_set(data, options, start.manifest)
    else:
        spec = spec_named(name, "teacher")
        resumed = pipeline.is_finished(TEACHER) and not (options.overwrite or update)
        keep = read_manifest(pipeline.folder / TEACHER).preprocessing if resumed else None
        training_set = open_training_set(data, options, keep=keep)
        start = training_set.new_detector(name, spec, options.pretrained and not resumed)
    if not training_set.validation:
        raise EdgekitError(
            f"{training_set.dataset.root} has only generated defects, and run needs real ones to choose a model and "
            "its thresholds. Label two or more real images, or use edgekit train --model ghost-nano"
        )
    return training_set, start


def _finished_report(folder: Path, max_escape: float) -> RunReport:
    say(f"{folder} is already finished.")
    with reading(folder / REPORT):
        report = {"not_learned": None} | json.loads(read_text(folder / REPORT))
    if report.get("max_escape", max_escape) != max_escape:
        raise EdgekitError(
            f"{folder / MODEL} has thresholds for another --max-escape. Use edgekit threshold to fit new ones"
        )
    return report


def _files_of(stages: Sequence[str]) -> list[str]:
    """List the report's files and some stages', so ordered that a half-deleted run is never taken for finished."""
    return [*SHIPPED_FILES, *(f"{stage}/{name}" for stage in reversed(stages) for name in (MODEL, *STAGE_FILES))]


def _stale(changed: Sequence[str]) -> list[str]:
    return _files_of(STAGES[min(STAGES.index(FIRST_AFFECTED.get(key, TEACHER)) for key in changed) :])


class _Run:
    """Hands the pipeline one stage after another, and keeps their scores."""

    def __init__(self, pipeline: Pipeline, data: TrainingSet, settings: RunSettings) -> None:
        self.pipeline, self.folder, self.data, self.settings = pipeline, pipeline.folder, data, settings
        self.candidates: dict[str, Validation] = {}
        self.skipped: dict[str, str] = {}
        self.candidate_seconds, self.seconds_per_pixel = CANDIDATE_SECONDS, SECONDS_PER_PIXEL

    def all_stages(self, start: Checkpoint, labeller: PseudoLabeller, max_escape: float) -> RunReport:
        data, settings = self.data, self.settings
        if start.is_trained:
            teacher = CheckpointTeacher(start.save(self.folder / TEACHER))
            self._score(TEACHER)
        else:
            teacher = CheckpointTeacher(self._stage(TEACHER, Train(start), data))
        fresh = data.new_detector(settings.student, spec_named(settings.student))
        data = labeller.labelled(teacher, self.folder / "student", self.pipeline.clock)
        student = self._stage("student", Distill(fresh, teacher, recipe_for(teacher, fresh)), data)
        self._optional("calibrated", Quantize(student), data)
        # By the clock, the pruned model gets more time than the student had. By steps it gets only a quarter.
        goal, retrain = Goal(speedup=settings.speedup, target=settings.target), not self.pipeline.options.steps
        pruned = self._optional("pruned", Prune(student, teacher, goal, retrain), data)
        # Quantizing a pruned model that is already out of tolerance would waste the stage.
        floats = {name: each.accuracy for name, each in self.candidates.items() if name in ("student", "pruned")}
        base = pruned if pruned and "pruned" in within_tolerance(floats, settings.tolerance) else student
        self._optional("quantized", Quantize(base, teacher), data)
        return self._ship(teacher.manifest.architecture.name, "student" if base is student else "pruned", max_escape)

    def _stage(self, name: str, stage: Stage, data: TrainingSet) -> Checkpoint:
        if not self.pipeline.is_finished(name):
            if name != "calibrated":  # No later stage is made from that one.
                remove(self.folder, _files_of(STAGES[STAGES.index(name) + 1 :]))
            remove(self.folder / name, [MODEL])
        checkpoint = self.pipeline.run_stage(stage, data, self._share(name), name)
        self._score(name)
        return checkpoint

    def _optional(self, name: str, stage: Stage, data: TrainingSet) -> Checkpoint | None:
        """Run a compression stage. If it fails a check, the run goes on without that candidate."""
        try:
            return self._stage(name, stage, data)
        except GateError as error:
            self.skipped[name] = str(error)
            say(f"warning: the run goes on without a {name} model: {error}")
            return None

    def _share(self, name: str) -> Share:
        """Divide what is left among the stages ahead, so that they make up for time lost or gained so far."""
        ahead = STAGES[STAGES.index(name) :]
        testing_seconds = self.seconds_per_pixel * _pixels(self.data.dataset.splits.get("test", []))
        reserve = len(ahead) * self.candidate_seconds + REPORTING_SECONDS + testing_seconds
        return Share(SHARES[name].time / sum(SHARES[stage].time for stage in ahead), SHARES[name].steps, reserve)

    def _score(self, name: str) -> None:
        """Score a stage on validation. A student is exported first, so that the file that may be shipped is scored."""
        started, model = time.monotonic(), self.folder / name
        if name != TEACHER:
            model = model / MODEL
            if not model.exists():
                export(model.parent, out=model, images=[sample.image for sample in self.data.validation[:2]])
        exported = time.monotonic()
        self.candidates[name] = validate(model, self.data)
        if name != TEACHER:
            self.candidate_seconds = MARGIN * (time.monotonic() - started)
            self.seconds_per_pixel = MARGIN * (time.monotonic() - exported) / _pixels(self.data.validation)
        accuracy = self.candidates[name].accuracy
        say(f"The {name} model scores AP50 {accuracy.ap50:.3f} and AP {accuracy.ap:.3f} on validation.")

    def _ship(self, teacher: str, quantized_from: str, max_escape: float) -> RunReport:
        data, dataset, settings = self.data, self.data.dataset, self.settings
        size = data.preprocessing.usual_size
        rows, device = compare(self.candidates, data.validation[0].image, size, settings.target, settings.tolerance)
        private = [self.folder, dataset.root]
        summary = RunSummary(
            teacher=teacher,
            student=settings.student,
            target=settings.target,
            speedup=settings.speedup,
            tolerance=settings.tolerance,
            max_escape=max_escape,
            golden=data.preprocessing.golden,
            size=list(size),
            device=device.model_dump(),
            stages=rows,
            quantized_from=quantized_from,
            skipped={name: without_folders(cause, private) for name, cause in self.skipped.items()},
            minutes=self.pipeline.clock.spent / 60,
            data=DataSummary(
                name=dataset.root.resolve().name.lstrip("."),
                format=dataset.format,
                images={name: len(split) for name, split in dataset.splits.items()},
                warnings=[without_folders(warning, private) for warning in data.warnings],
            ),
        )
        chosen = next(row["name"] for row in rows if row["outcome"] == "shipped")
        return ship(self.folder, chosen, self.candidates[chosen], dataset, summary)


def _pixels(samples: Sequence[Sample]) -> int:
    return sum(math.prod(sample.size) for sample in samples)

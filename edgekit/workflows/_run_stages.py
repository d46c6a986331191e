"""The stages of `run`, one after another."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from edgekit.checkpoint import Checkpoint, CheckpointTeacher, spec_named
from edgekit.core.console import say
from edgekit.core.errors import GateError
from edgekit.core.files import write_atomically
from edgekit.core.folders import remove
from edgekit.core.manifest import Record
from edgekit.core.metrics import AccuracyFigures
from edgekit.data import Sample
from edgekit.distill.recipe import Recipe
from edgekit.distill.teacher import Teacher
from edgekit.inspection.operating_point import OperatingPoint
from edgekit.pipeline.board_timing import TimingBoards
from edgekit.pipeline.clock import Share
from edgekit.pipeline.cycle_time import CyclePlan
from edgekit.pipeline.distill import Distill, recipe_for
from edgekit.pipeline.first_look import TrainScout, fit_first_look, new_scout
from edgekit.pipeline.onnx_teacher import OnnxTeacher
from edgekit.pipeline.orchestrator import Pipeline
from edgekit.pipeline.plan import ALL_STAGES, clearly_better, share_of, why_not_prune
from edgekit.pipeline.previous import PreviousRun
from edgekit.pipeline.prune import Prune
from edgekit.pipeline.pseudo_labels import PseudoLabeller
from edgekit.pipeline.quantize import Quantize
from edgekit.pipeline.select import BASELINE, FIRST_LOOK, PREVIOUS, SCOUT, SHRUNK, TEACHER, compare, within_tolerance
from edgekit.pipeline.ship import SHIPPED_FILES, ship
from edgekit.pipeline.shrink import FACTOR, Shrink, survives_shrinking
from edgekit.pipeline.speedup import Goal, Target
from edgekit.pipeline.stage import MODEL, STAGE_FILES, STATE, Stage
from edgekit.pipeline.train import Retrain, Train
from edgekit.pipeline.training_set import TrainingSet
from edgekit.pipeline.validation import Validation, validate
from edgekit.report.run_report import DataSummary, RunReport, RunSummary, without_folders
from edgekit.runtime.scoring import score
from edgekit.workflows._export import export

DEFAULT_SPEEDUP = 1.45
REPORTING_SECONDS = 12
# Guesses until the first student has been timed: to export and score a candidate, and to score one pixel.
CANDIDATE_SECONDS, SECONDS_PER_PIXEL = 12.0, 5e-8
MARGIN = 1.5  # On those two, once they are measured.


class RunSettings(Record):
    student: str
    target: Target
    speedup: float | None = Field(gt=1)  # If None, the student is pruned only where that is likely to be free.
    tolerance: float = Field(ge=0, le=1)


def files_of(stages: Sequence[str]) -> list[str]:
    """List the report's files and some stages', so ordered that a half-deleted run is never taken for finished."""
    return [*SHIPPED_FILES, *(f"{stage}/{name}" for stage in reversed(stages) for name in (MODEL, *STAGE_FILES))]


class RunStages:
    """Hands the pipeline one stage after another, and keeps their scores."""

    def __init__(self, pipeline: Pipeline, data: TrainingSet, settings: RunSettings, cycle: CyclePlan | None) -> None:
        self.max_ms = cycle.max_ms if cycle else None
        self.extra = {SCOUT, FIRST_LOOK} if cycle and cycle.first_look else set()
        self.pipeline, self.folder, self.data, self.settings = pipeline, pipeline.folder, data, settings
        self.goal = Goal(
            speedup=settings.speedup or DEFAULT_SPEEDUP, target=settings.target, for_cycle_time=bool(cycle)
        )
        self.boxes = sum(len(sample.labels) for sample in data.validation)
        self.candidates: dict[str, Validation] = {}
        self.left_out: set[str] = set()
        self.skipped: dict[str, str] = {}
        self.given_accuracy: AccuracyFigures | None = None
        self.candidate_seconds, self.seconds_per_pixel = CANDIDATE_SECONDS, SECONDS_PER_PIXEL

    def run(
        self, start: Checkpoint | OnnxTeacher, labeller: PseudoLabeller, wanted: OperatingPoint, recipe: Recipe | None
    ) -> RunReport:
        data, settings = self.data, self.settings
        # A teacher that was given, or given images or a recipe, has been asked for and need not prove itself.
        asked_for = start.is_trained or labeller.job or recipe
        if asked_for or (self._is_begun("student") and not self._is_begun(BASELINE)):
            self.left_out.add(BASELINE)
        teacher = self._teacher(start)
        early = data.new_detector(settings.student, spec_named(settings.student))
        if BASELINE not in self.left_out:
            early = self._stage(BASELINE, Train(early), data)
        forecast = self.candidates.get(BASELINE, self.candidates[TEACHER]).accuracy
        cause = "it fits the cycle time as it is" if self.max_ms else why_not_prune(forecast, self.boxes)
        if cause and not settings.speedup:
            self.left_out.add("pruned")
            self.skipped["pruned"] = cause
            say(f"The student will not be pruned: {cause}.")
        if not cause and survives_shrinking(data):
            self.extra.add(SHRUNK)

        data = labeller.labelled(teacher, self.folder / "student", self.pipeline.clock)
        if distilled := BASELINE in self.left_out or self._leads(TEACHER, BASELINE):
            student = self._stage("student", Distill(early.copy(), teacher, recipe or recipe_for(teacher, early)), data)
        else:
            say("The teacher is not clearly better than the baseline, so the student learns from the labels alone.")
            student = self._stage("student", Train(early.copy()), data)
        # On few images, more training can make a model worse.
        best, model = (BASELINE, early) if self._leads(BASELINE, "student") else ("student", student)
        tutor = teacher if BASELINE in self.left_out or self._leads(TEACHER, best) else CheckpointTeacher(model)
        quantized_from = self._compress(best, model, tutor, data)
        return self._ship(best, teacher.manifest.architecture.name, distilled, quantized_from, wanted)

    def run_from(self, previous: PreviousRun, wanted: OperatingPoint) -> RunReport:
        """Train an earlier run's student further. It keeps its size, and so its speed."""
        self.left_out |= {TEACHER, BASELINE, "pruned"}
        self.candidates[PREVIOUS] = validate(previous.model, self.data)
        student = self._stage("student", Retrain(previous.student.copy()), self.data)
        self._compress("student", student, CheckpointTeacher(student), self.data)
        return self._ship("student", previous.teacher, False, "student", wanted, previous)

    def _teacher(self, start: Checkpoint | OnnxTeacher) -> Teacher:
        if isinstance(start, OnnxTeacher):
            start.save(self.folder / TEACHER / MODEL)
            self._score(TEACHER)
            tested = self.data.dataset.split(self.data.final_split)
            self.given_accuracy = score(self.data.camera_for(start.predictor()), tested)[0].to_json()
            return start
        if not start.is_trained:
            return CheckpointTeacher(self._stage(TEACHER, Train(start), self.data))
        teacher = CheckpointTeacher(start.save(self.folder / TEACHER))
        self._score(TEACHER)
        return teacher

    def _compress(self, name: str, model: Checkpoint, tutor: Teacher, data: TrainingSet) -> str:
        """Make the faster forms of a stage's model. Return the stage that the quantized one came from."""
        whole = name
        self._optional("calibrated", Quantize(model), data)
        # By the clock, the pruned model gets more time than the student had. By steps it gets only a quarter.
        prune = Prune(model, tutor, self.goal, retrain=not self.pipeline.options.steps)
        if "pruned" not in self.left_out and (pruned := self._optional("pruned", prune, data)):
            name, model = ("pruned", pruned) if self.max_ms or self._keeps_accuracy("pruned", whole) else (name, model)
        if SHRUNK in self.extra:
            small = data.at_scale(FACTOR * data.preprocessing.scale, self.pipeline.options)
            if (shrunk := self._optional(SHRUNK, Shrink(model), small)) and self._keeps_accuracy(SHRUNK, whole, name):
                name, model, tutor, data = SHRUNK, shrunk, CheckpointTeacher(shrunk), small
        quantized = self._optional("quantized", Quantize(model, tutor), data)
        if self.max_ms and SCOUT in self.extra:
            self._add_first_look(self.candidates["quantized" if quantized else name].model, self.max_ms, data)
        return name

    def _add_first_look(self, model: Path, max_ms: float, data: TrainingSet) -> None:
        scout = self.pipeline.run_stage(TrainScout(new_scout(data)), data, self._share(SCOUT), SCOUT)
        write_atomically(self.folder / FIRST_LOOK / MODEL, fit_first_look(model, scout, TimingBoards(data), max_ms))
        self._score(FIRST_LOOK)

    def _keeps_accuracy(self, name: str, *beside: str) -> bool:
        """If not, quantizing it would be wasted."""
        accuracies = {each: self.candidates[each].accuracy for each in (name, *beside)}
        return name in within_tolerance(accuracies, self.settings.tolerance)

    def _is_begun(self, name: str) -> bool:
        return self.pipeline.is_finished(name) or (self.folder / name / STATE).exists()

    def _leads(self, first: str, second: str) -> bool:
        scored = self.candidates
        return first in scored and clearly_better(scored[first].accuracy, scored[second].accuracy, self.boxes)

    def _stage(self, name: str, stage: Stage, data: TrainingSet) -> Checkpoint:
        if not self.pipeline.is_finished(name):
            if name != "calibrated":  # No later stage is made from that one.
                remove(self.folder, files_of(ALL_STAGES[ALL_STAGES.index(name) + 1 :]))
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
        good = self.data.good
        tested = [*self.data.dataset.split(self.data.final_split), *good.get(self.data.final_split, [])]
        passes = 4 if PREVIOUS in self.candidates else 2  # Each tested board is scored, inspected and compared.
        pixels = passes * _pixels(tested) + _pixels(good.get("val", []))
        reporting = REPORTING_SECONDS + self.seconds_per_pixel * pixels
        return share_of(name, self.left_out, self.candidate_seconds, reporting, self.extra)

    def _score(self, name: str) -> None:
        """Score a stage on validation. A student is exported first, so that the file that may be shipped is scored."""
        started, model = time.monotonic(), self.folder / name
        if name != TEACHER or (model / MODEL).exists():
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

    def _ship(
        self,
        best: str,
        teacher: str,
        distilled: bool,
        quantized_from: str,
        wanted: OperatingPoint,
        previous: PreviousRun | None = None,
    ) -> RunReport:
        data, dataset, settings = self.data, self.data.dataset, self.settings
        eligible = [best, *(name for name in self.candidates if name not in (TEACHER, BASELINE, PREVIOUS, "student"))]
        rows, device = compare(self.candidates, eligible, data, settings.target, settings.tolerance, self.max_ms)
        private = [self.folder, dataset.root]
        summary = RunSummary(
            teacher=teacher,
            student=settings.student,
            target=settings.target,
            speedup=self.goal.speedup,
            tolerance=settings.tolerance,
            max_ms=self.max_ms,
            max_escape=wanted.max_escape,
            max_false_rejects=wanted.max_false_rejects,
            fixed_thresholds=dict(wanted.fixed or {}),
            golden=data.preprocessing.golden,
            size=list(data.preprocessing.usual_size),
            device=device.model_dump(),
            stages=rows,
            distilled=distilled,
            given_accuracy=self.given_accuracy,
            quantized_from=quantized_from,
            skipped={name: without_folders(cause, private) for name, cause in self.skipped.items()},
            minutes=self.pipeline.clock.spent / 60,
            data=DataSummary(
                name=dataset.root.resolve().name.lstrip("."),
                format=dataset.format,
                images={name: len(split) for name, split in dataset.splits.items()},
                good_boards={name: len(split) for name, split in data.good.items()},
                warnings=[without_folders(warning, private) for warning in data.warnings],
            ),
        )
        chosen = next(row["name"] for row in rows if row["outcome"] == "shipped")
        return ship(self.folder, chosen, self.candidates[chosen], data, wanted, summary, previous)


def _pixels(samples: Sequence[Sample]) -> int:
    return sum(math.prod(sample.size) for sample in samples)

"""One stage: a checkpoint in, a checkpoint out, in a folder that can be resumed."""

import csv
import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from edgekit.checkpoint import MANIFEST, WEIGHTS, Checkpoint
from edgekit.compress.calibrate import calibrate
from edgekit.compress.int8 import add_quantizers
from edgekit.compress.prune import Pruner
from edgekit.compress.sensitivity import spare_sensitive
from edgekit.compress.widths import widths_of
from edgekit.core.errors import GateError, reading
from edgekit.core.files import read_text, write_atomically, write_json
from edgekit.core.manifest import Step
from edgekit.distill.objective import Distillation
from edgekit.distill.recipe import Recipe, find_recipe
from edgekit.stages.pruning import Depth, Goal, depth_for
from edgekit.stages.training_set import TrainingSet
from edgekit.train.crops import Canvas
from edgekit.train.device import best_device
from edgekit.train.feed import Feed
from edgekit.train.fit import Diverged, fit
from edgekit.train.objective import Objective
from edgekit.train.partial import PartlyLabelled
from edgekit.train.schedule import Budget, Schedule
from edgekit.train.state import saved_progress
from edgekit.train.team import team
from edgekit.train.views import Batch

STATE, HISTORY, MODEL_LABELS, DEPTH = "resume.safetensors", "history.csv", "model-labels.json", "pruning.json"
LAST_GOOD = "last-good"
PRODUCTS = (MANIFEST, WEIGHTS, STATE, HISTORY, MODEL_LABELS, DEPTH, f"{LAST_GOOD}/{MANIFEST}", f"{LAST_GOOD}/{WEIGHTS}")

REUSE = 4  # For a student alone, whose steps are so quick that cropping's cost shows.
SAMPLE_BATCHES = 24  # For ranking channels and for calibration.
JUDGING_BATCHES = 8  # Of those, to measure what rounding costs.
RATE_AFRESH, RATE_AFTER_PRUNING, RATE_IN_INT8 = 0.7, 0.4, 0.02  # Shares of the model's own learning rate.


class Stage:
    """`budget` is asked just before training starts, so that preparation counts against the clock."""

    def __init__(self, folder: Path, data: TrainingSet, budget: Callable[[], Budget]) -> None:
        self.folder, self.data, self._budget = folder, data, budget

    def finished(self) -> Checkpoint | None:
        return Checkpoint.load(self.folder) if (self.folder / MANIFEST).exists() else None

    def seconds_spent(self) -> float:
        """Return the training time that earlier, interrupted commands put into this folder."""
        if done := self.finished():
            return done.manifest.lineage[-1].details.get("seconds", 0.0)
        progress = saved_progress(self.folder / STATE)
        return progress.seconds if progress else 0.0

    def train(self, start: Checkpoint) -> Checkpoint:
        return self._save(start, "train", self._fit(start))

    def distill(self, student: Checkpoint, teacher: Checkpoint, recipe: Recipe) -> Checkpoint:
        return self._save(student, "distill", self._fit(student, teacher, recipe))

    def add_classes(self, start: Checkpoint, new: Sequence[int]) -> Checkpoint:
        added = {name: self.data.box_counts()[name] for name in start.manifest.classes[min(new) :]}
        return self._save(start, "fewshot", {"few_shot": added} | self._fit(start, new=new))

    def prune(self, start: Checkpoint, teacher: Checkpoint, goal: Goal) -> Checkpoint:
        model = start.copy().model
        pruner = Pruner(model, self._sample_batches(start), start.blank_input(), goal.multiple)
        file = self.folder / DEPTH
        if not file.exists():  # Timed again, a resumed job might come to other widths than it has trained.
            write_json(file, depth_for(goal, start, pruner).model_dump())
        with reading(file):
            depth = Depth.model_validate_json(read_text(file))
        plan = pruner.plan(depth.factor)
        pruner.cut(plan)
        built = widths_of(start.spec.build(start.manifest.preprocessing.planes, len(start.manifest.classes)))
        widths = {name: pair for name, pair in widths_of(model).items() if pair != built[name]}
        architecture = start.manifest.architecture.model_copy(update={"widths": widths})
        pruned = Checkpoint(model, start.manifest.changed(architecture=architecture))
        saved = saved_progress(self.folder / STATE)
        recipe, budget = recipe_for(teacher, pruned), saved.budget if saved else self._budget()
        earlier = start.manifest.lineage[-1].details.get("seconds", math.inf) if start.manifest.lineage else math.inf
        if (budget.seconds or 0) > earlier / 2 and not budget.steps:  # Long enough to learn afresh.
            details = self._fit(pruned, teacher, recipe, rate=RATE_AFRESH)
        else:
            details = self._fit(pruned, teacher, recipe.for_fine_tuning(), rate=RATE_AFTER_PRUNING)
        reached = {"speedup": depth.speedup, "measure": depth.measure}
        return self._save(pruned, "prune", reached | {"flops_speedup": pruner.whole.flops / plan.flops} | details)

    def quantize(self, start: Checkpoint, teacher: Checkpoint | None) -> Checkpoint:
        """Calibrate and, if there is a teacher, go on to train with the rounding in place."""
        quantized = Checkpoint(start.copy().model.eval(), start.manifest.changed(precision="int8"))
        add_quantizers(quantized.model)
        batches = self._sample_batches(start)
        calibrate(quantized.model, (batch.pixels for batch in batches))
        if teacher:  # Training gets a layer used to its rounding, which costs no latency.
            details = self._fit(quantized, teacher, recipe_for(teacher, start).for_fine_tuning(), rate=RATE_IN_INT8)
        else:
            details = {"floats": spare_sensitive(quantized.model, batches[:JUDGING_BATCHES])}
            architecture = start.manifest.architecture.model_copy(update=details)
            quantized = Checkpoint(quantized.model, quantized.manifest.changed(architecture=architecture))
        return self._save(quantized, "quantize", {"qat": teacher is not None} | details)

    def _seed(self, checkpoint: Checkpoint) -> tuple[int, int]:
        """Each stage in a model's life sees other crops."""
        return self.data.options.seed, len(checkpoint.manifest.lineage)

    def _sample_batches(self, checkpoint: Checkpoint) -> list[Batch]:
        crops = self.data.crops(Canvas.suiting(checkpoint.model), torch.device("cpu"), self._seed(checkpoint))
        return [crops(number) for number in range(SAMPLE_BATCHES)]

    def _fit(
        self,
        learner: Checkpoint,
        teacher: Checkpoint | None = None,
        recipe: Recipe | None = None,
        rate: float = 1.0,
        new: Sequence[int] = (),
    ) -> dict[str, Any]:
        device = best_device()
        canvas = Canvas.suiting(learner.model, teacher.model if teacher else learner.model)
        crops = self.data.crops(canvas, device, self._seed(learner), new)
        settings = {"learning_rate": learner.spec.learning_rate, "backbone_rate": learner.spec.backbone_rate}
        settings |= recipe.schedule if recipe else {}
        schedule = Schedule.model_validate(settings | {"learning_rate": rate * settings["learning_rate"]})
        torch.manual_seed(self.data.options.seed)
        details: dict[str, Any] = {"seed": self.data.options.seed, "crop": crops.side, "batch": crops.batch_size}
        objective = PartlyLabelled(learner.model, new) if new else Objective(learner.model)
        if teacher and recipe:
            tutor = teacher.copy().model
            objective = Distillation(learner.model, tutor, recipe, learner.blank_input(canvas.multiple))
            tutor.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            details |= {"teacher": teacher.manifest.architecture.name, "recipe": recipe.model_dump(mode="json")}
            if teacher.manifest.few_shot:
                details["few_shot"] = teacher.manifest.few_shot
        known = teacher if teacher and not learner.manifest.lineage else learner
        uses = recipe.reuse if recipe else REUSE if learner.is_student else 1
        feed = Feed(crops, objective, uses, known.manifest.label_shift, learner.spec.fades_zoom)
        # bfloat16 would round more coarsely than INT8 does.
        exact = learner.manifest.precision == "int8"
        try:
            details |= fit_in(self.folder, objective, feed, schedule, self._budget(), exact)
        except Diverged as error:
            if not error.good_steps:
                raise
            details |= {"steps": error.good_steps, "label_shift": feed.survey.shift}
            self._save(learner, "diverged", details, self.folder / LAST_GOOD)
            raise GateError(f"{error}. The model of step {error.good_steps} is in {self.folder / LAST_GOOD}") from None
        return details | {"label_shift": feed.survey.shift}

    def _save(
        self, checkpoint: Checkpoint, command: str, details: dict[str, Any], folder: Path | None = None
    ) -> Checkpoint:
        shift = details.pop("label_shift", checkpoint.manifest.label_shift)
        lineage = (*checkpoint.manifest.lineage, Step(command=command, data=self.data.fingerprint, details=details))
        manifest = checkpoint.manifest.changed(
            lineage=lineage, symmetry=self.data.symmetry, group=self.data.group, label_shift=shift
        )
        result, folder = Checkpoint(checkpoint.model, manifest), folder or self.folder
        if team().leads:
            result = result.save(folder)
            (folder / STATE).unlink(missing_ok=True)
        return result


def fit_in(
    folder: Path, objective: Objective, feed: Feed, schedule: Schedule, budget: Budget, exact: bool = False
) -> dict[str, Any]:
    """Train, with the resume state and the history kept in a folder, and return what it took."""
    title = f"training {folder.name}"
    progress = fit(
        objective, feed, schedule, budget, device=best_device(), state_file=folder / STATE, title=title, exact=exact
    )
    table = io.StringIO()
    writer = csv.DictWriter(table, list(progress.history[0]))
    writer.writeheader()
    writer.writerows(progress.history)
    team().led(lambda: write_atomically(folder / HISTORY, table.getvalue()))
    return progress.model_dump(include={"steps", "seconds", "device", "bfloat16"}) | {"processes": team().size}


def recipe_for(teacher: Checkpoint, student: Checkpoint, *choices: Any) -> Recipe:
    return find_recipe(teacher.manifest.architecture.family, student.manifest.architecture.family, *choices)

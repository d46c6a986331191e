"""The `distill` stage. Pruning and quantization recover their accuracy in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from edgekit.checkpoint import Checkpoint
from edgekit.core.files import PathLike
from edgekit.core.manifest import StepDetails
from edgekit.distill.objective import Distillation
from edgekit.distill.recipe import Recipe, find_recipe
from edgekit.distill.teacher import Teacher
from edgekit.pipeline.stage import Draft, Stage, Training
from edgekit.pipeline.train import sampler_for, schedule_for, whiten
from edgekit.pipeline.training_set import TrainingSet
from edgekit.train.data.loader import BatchLoader
from edgekit.train.device import best_device


@dataclass(frozen=True)
class Distill(Stage):
    """Trains a new student under a teacher."""

    command = "distill"
    teacher: Teacher
    recipe: Recipe

    def prepare(self, data: TrainingSet, folder: Path) -> Draft:
        return distillation(self.start, data, self.teacher, self.recipe)


def distillation(student: Checkpoint, data: TrainingSet, teacher: Teacher, recipe: Recipe, rate: float = 1) -> Draft:
    """Set a student up to learn from the labels and a teacher, at `rate` times its usual learning rate."""
    sampler = sampler_for(student, data, best_device(), teacher)
    schedule = recipe.applied_to(schedule_for(student))
    schedule = schedule.model_copy(update={"learning_rate": rate * schedule.learning_rate})
    torch.manual_seed(data.seed)
    objective = Distillation(student.model, teacher, recipe, student.blank_input(sampler.multiple))
    whiten(student, objective, sampler)
    # A new student has not measured the label shift yet, so it starts from the teacher's.
    shift = (student if student.manifest.lineage else teacher).manifest.label_shift
    loader = BatchLoader(sampler, objective, recipe.reuse, shift, student.spec.fades_zoom, schedule.mixed_views)
    details = StepDetails(
        crop=sampler.side,
        batch=sampler.batch_size,
        teacher=teacher.manifest.architecture.name,
        recipe=recipe.model_dump(mode="json"),
        few_shot=teacher.manifest.few_shot or None,
    )
    return Draft(student, details, Training(objective, loader, schedule))


def recipe_for(
    teacher: Teacher, student: Checkpoint, recipe: PathLike | None = None, losses: Sequence[str] | None = None
) -> Recipe:
    return find_recipe(teacher.manifest.architecture.family, student.manifest.architecture.family, recipe, losses)

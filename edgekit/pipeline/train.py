"""The `train` stage, and the set-up for training a detector that the other stages share with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from edgekit.checkpoint import Checkpoint, CheckpointTeacher
from edgekit.core.manifest import StepDetails
from edgekit.distill.teacher import Teacher
from edgekit.pipeline.stage import Draft, Stage, Training
from edgekit.pipeline.training_set import TrainingSet
from edgekit.train.data.loader import BatchLoader
from edgekit.train.data.sampler import CropSampler, InputSpec
from edgekit.train.data.views import Batch
from edgekit.train.device import best_device
from edgekit.train.objective import Objective
from edgekit.train.schedule import Schedule
from edgekit.train.whitening import whiten_stem

STUDENT_REUSE = 4  # Uses of each batch. A student's steps are so quick that cropping would take much of the time.
SAMPLE_BATCHES = 24  # For ranking channels and for calibration.
WHITENING_BATCHES = 4
RETRAINING_RATE = 0.2


@dataclass(frozen=True)
class Train(Stage):
    """Trains a teacher, or a student without one."""

    command = "train"

    def prepare(self, data: TrainingSet, folder: Path) -> Draft:
        return supervised(self.start, data, Objective(self.start.model))


@dataclass(frozen=True)
class Retrain(Stage):
    """Trains a finished student further. Its teacher is left out, since that knows no more of the new boards."""

    command = "retrain"

    def prepare(self, data: TrainingSet, folder: Path) -> Draft:
        return supervised(self.start, data, Objective(self.start.model), rate=RETRAINING_RATE)


def supervised(
    model: Checkpoint, data: TrainingSet, objective: Objective, new_classes: Sequence[int] = (), rate: float = 1
) -> Draft:
    """Set a model up to learn from the labels alone, at `rate` times its usual learning rate."""
    sampler = sampler_for(model, data, best_device(), new_classes=new_classes)
    reuse = STUDENT_REUSE if model.is_student or sampler.tokens else 1
    loader = BatchLoader(sampler, objective, reuse, model.manifest.label_shift, model.spec.fades_zoom)
    whiten(model, objective, sampler)
    torch.manual_seed(data.seed)
    details = StepDetails(crop=sampler.side, batch=sampler.batch_size)
    return Draft(model, details, Training(objective, loader, schedule_for(model, rate)))


def whiten(model: Checkpoint, objective: Objective, sampler: CropSampler) -> None:
    batches = (sampler(number).pixels for number in range(WHITENING_BATCHES))
    objective.whitening = whiten_stem(model.model, batches, fresh=not model.manifest.lineage)


def schedule_for(model: Checkpoint, rate: float = 1) -> Schedule:
    return Schedule(learning_rate=rate * model.spec.learning_rate, backbone_rate=model.spec.backbone_rate)


def sampler_for(
    model: Checkpoint,
    data: TrainingSet,
    device: torch.device,
    teacher: Teacher | None = None,
    new_classes: Sequence[int] = (),
) -> CropSampler:
    """Return crops that suit a model and its teacher."""
    multiple, context = model.model.multiple, model.model.context
    if teacher:
        multiple, context = max(multiple, teacher.manifest.preprocessing.multiple), max(context, teacher.context)
    needs = InputSpec(multiple, context, model.model.mask_side)
    seed = data.seed, len(model.manifest.lineage)  # Each stage in a model's life sees other crops.
    frozen = teacher.frozen if isinstance(teacher, CheckpointTeacher) else model.model.frozen
    tokens = data.tokens if frozen and data.tokens.fill(frozen, data.to_crop) else None
    return CropSampler(
        data.to_crop,
        data.images,
        needs,
        symmetry=data.symmetry,
        seed=seed,
        device=device,
        new_classes=new_classes,
        tokens=tokens,
    )


def sample_batches(model: Checkpoint, data: TrainingSet) -> list[Batch]:
    sampler = sampler_for(model, data, torch.device("cpu"))
    return [sampler(number) for number in range(SAMPLE_BATCHES)]

"""What a stage is: it says what to train and how. The orchestrator runs the training and saves the result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from edgekit.checkpoint import MANIFEST, WEIGHTS, Checkpoint
from edgekit.core.manifest import StepDetails
from edgekit.pipeline.training_set import TrainingSet
from edgekit.train.data.loader import BatchLoader
from edgekit.train.objective import Objective
from edgekit.train.schedule import Schedule

# The files in a stage's folder.
MODEL, STATE, HISTORY, LAST_GOOD = "model.onnx", "resume.safetensors", "history.csv", "last-good"
REPORT = "report.json"  # In a run's folder, which it marks as finished.
PSEUDO_LABELS, PRUNING = "model-labels.json", "pruning.json"
LAST_GOOD_FILES = (f"{LAST_GOOD}/{MANIFEST}", f"{LAST_GOOD}/{WEIGHTS}")
STAGE_FILES = (MANIFEST, WEIGHTS, STATE, HISTORY, PSEUDO_LABELS, PRUNING, *LAST_GOOD_FILES)


class Training(NamedTuple):
    """The arguments of `fit` that a stage chooses."""

    objective: Objective
    loader: BatchLoader
    schedule: Schedule


class Draft(NamedTuple):
    """A stage's model before it is saved."""

    checkpoint: Checkpoint
    details: StepDetails  # For its lineage.
    training: Training | None = None  # It changes the checkpoint's model in place. None for a stage that needs none.

    def noting(self, details: StepDetails) -> "Draft":
        return self._replace(details=self.details | details)


@dataclass(frozen=True)
class Stage(ABC):
    """One step from a model to a model. A subclass's fields are its settings."""

    command: ClassVar[str]  # Its name in a lineage.
    start: Checkpoint

    @abstractmethod
    def prepare(self, data: TrainingSet, folder: Path) -> Draft:
        """Do all that comes before training. On a resume it runs again, and must then give the same model."""

    def finish(self, draft: Draft, data: TrainingSet) -> Draft:
        """Do whatever needs the trained model, before it is saved."""
        return draft

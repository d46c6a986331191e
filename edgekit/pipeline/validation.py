"""Scoring a trained detector, and telling from the score whether it has learned."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edgekit.checkpoint import Checkpoint
from edgekit.core.boxes import Detections
from edgekit.core.metrics import Accuracy
from edgekit.data import Sample
from edgekit.inspection.learning import why_not_learned
from edgekit.loading import load_for_many
from edgekit.pipeline.manifest import record_not_learned
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.scoring import score

MAX_TRAINING_IMAGES = 50  # That are scored where there is no validation split.


class Validation(NamedTuple):
    model: Path
    accuracy: Accuracy
    found: Sequence[Detections]
    not_learned: str | None


def validate(model: Path, data: TrainingSet) -> Validation:
    """Score a stage's checkpoint or its ONNX file, and record in its manifest whether it has learned."""
    samples = _samples_to_score(data)
    with load_for_many(model) as predictor:
        accuracy, found = score(data.camera_for(predictor), samples)
    not_learned = why_not_learned(samples, found, predictor.thresholds, accuracy.ap50)
    record_not_learned(model, not_learned)
    return Validation(model, accuracy, found, not_learned)


def validation_seconds(checkpoint: Checkpoint, data: TrainingSet) -> float:
    """Estimate how long scoring will take, from one image."""
    predictor, samples = data.camera_for(checkpoint.predictor()), _samples_to_score(data)
    for _ in range(2):  # The first call is slow for reasons that do not recur.
        started = time.monotonic()
        predictor.predict(samples[0].image, samples[0].golden, min_score=1)
    return 1.3 * (time.monotonic() - started) * len(samples)


def _samples_to_score(data: TrainingSet) -> list[Sample]:
    defective = [sample for sample in data.dataset.splits["train"] if len(sample.labels)]
    return data.validation or defective[:: 1 + (len(defective) - 1) // MAX_TRAINING_IMAGES]

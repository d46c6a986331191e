"""A model's accuracy on labelled images."""

from collections.abc import Sequence

from edgekit.core.boxes import Detections
from edgekit.core.metrics import Accuracy, coco_accuracy
from edgekit.data import Sample
from edgekit.runtime.nms import BACKGROUND
from edgekit.runtime.predictor import Predictor

MIN_SCORE = BACKGROUND
LIMIT = 300


def score(predictor: Predictor, samples: Sequence[Sample]) -> tuple[Accuracy, list[Detections]]:
    """Return the accuracy on samples whose labels are numbered as the model's, and what was found in each."""
    found = find_all(predictor, samples)
    return coco_accuracy(samples, found, predictor.classes), found


def find_all(predictor: Predictor, samples: Sequence[Sample]) -> list[Detections]:
    return predictor.map(
        lambda sample: predictor.predict(sample.image, sample.golden, min_score=MIN_SCORE, limit=LIMIT),
        samples,
        "scoring",
    )

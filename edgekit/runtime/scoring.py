"""A model's accuracy on labelled images."""

from collections.abc import Sequence

import numpy as np

from edgekit.core.boxes import Detections
from edgekit.core.metrics import Accuracy, coco_accuracy
from edgekit.data import Sample
from edgekit.runtime.nms import BACKGROUND
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.unknown import peaks

MIN_SCORE = BACKGROUND
MIN_THRESHOLD = 0.05  # No fitted threshold goes below this, where background begins.
LIMIT = 300


def score(
    predictor: Predictor, samples: Sequence[Sample], min_score: float | None = None
) -> tuple[Accuracy, list[Detections]]:
    """Return the accuracy on samples whose labels are numbered as the model's, and what was found in each."""
    found = find_all(predictor, samples, min_score)
    return coco_accuracy(samples, found, predictor.classes), found


def find_all(predictor: Predictor, samples: Sequence[Sample], min_score: float | None = None) -> list[Detections]:
    """Return all that any threshold could report in each image, and fainter detections up to `LIMIT` in all.

    min_score: a threshold that will be used in place of the model's own.
    """
    floor = min(MIN_THRESHOLD, float(predictor.thresholds_for(min_score).min()))

    def find(sample: Sample) -> Detections:
        frame = predictor.read(sample.image, sample.golden)
        outputs = predictor.run(frame)
        if predictor.manifest.anomaly:
            boxes, scores, labels = peaks(outputs[0], outputs[1], sample.boxes, frame.size)
            return Detections(boxes, scores, labels, predictor.classes)
        found = predictor.finish(outputs, frame.size, min_score=min(MIN_SCORE, floor), limit=LIMIT)
        crowded = len(found) and found.scores[-1] >= floor and np.count_nonzero(outputs[1] >= floor) > LIMIT
        return predictor.finish(outputs, frame.size, min_score=floor) if crowded else found

    return predictor.map(find, samples, "scoring")

"""A model's misses and false alarms at its own thresholds, worst first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgekit.core.boxes import Detections, iou
from edgekit.data import Sample

MATCH = 0.5


class Mistake(NamedTuple):
    sample: Sample
    kept: Detections  # All that the model reports in that image.
    box: np.ndarray
    name: str
    score: float  # For a miss, the best that the model gave that defect, below its threshold.


def find_mistakes(
    samples: Sequence[Sample], found: Sequence[Detections], thresholds: np.ndarray
) -> tuple[list[Mistake], list[Mistake]]:
    """Return the misses and the false alarms. `found` reaches below the thresholds."""
    misses, alarms = [], []
    for sample, every in zip(samples, found, strict=True):
        reported = every.scores >= thresholds[every.labels]
        kept = every.select(reported)
        overlaps = iou(every.boxes[:, None], sample.boxes) * (every.labels[:, None] == sample.labels)
        waiting = np.ones(len(sample.labels), bool)
        for index in np.flatnonzero(reported):
            free = overlaps[index] * waiting
            if free.max(initial=0) >= MATCH:
                waiting[free.argmax()] = False
            else:
                alarms.append(Mistake(sample, kept, every.boxes[index], every.names[index], every.scores[index]))
        for index in np.flatnonzero(waiting):
            best = every.scores[overlaps[:, index] >= MATCH].max(initial=0)
            misses.append(Mistake(sample, kept, sample.boxes[index], every.classes[sample.labels[index]], best))
    return sorted(misses, key=lambda miss: miss.score), sorted(alarms, key=lambda alarm: -alarm.score)

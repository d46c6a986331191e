"""A model's misses and false alarms at its own thresholds: the worst of them, and their rates."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgekit.core.boxes import Detections, iou
from edgekit.data import Sample

MATCH = 0.5
ALARMS_PER_IMAGE = np.logspace(-2, 0, 9)  # Where the miss rate is read, as in the Caltech pedestrian benchmark.


class Mistake(NamedTuple):
    sample: Sample
    kept: Detections  # All that the model reports in that image.
    box: np.ndarray
    name: str
    score: float  # For a miss, the best that the model gave that defect, below its threshold.
    mistaken: str | None  # Where only the class is wrong: the one reported for a miss, the true one for an alarm.


class Rates(NamedTuple):
    precision: float
    recall: float
    f1: float


def find_mistakes(
    samples: Sequence[Sample], found: Sequence[Detections], thresholds: np.ndarray
) -> tuple[list[Mistake], list[Mistake]]:
    """Return the misses and the false alarms, worst first. `found` reaches below the thresholds."""
    misses, alarms = [], []
    for sample, every in zip(samples, found, strict=True):
        reported = every.scores >= thresholds[every.labels]
        kept = every.select(reported)
        names = np.array(every.classes)
        overlaps, agree = iou(every.boxes[:, None], sample.boxes), every.labels[:, None] == sample.labels
        confused = (overlaps >= MATCH) & ~agree & reported[:, None]
        overlaps *= agree
        false, missed = _unmatched(overlaps * reported[:, None])
        for index in np.flatnonzero(false & reported):
            truth = next(iter(names[sample.labels[confused[index]]]), None)
            name = names[every.labels[index]]
            alarms.append(Mistake(sample, kept, every.boxes[index], name, every.scores[index], truth))
        for index in np.flatnonzero(missed):
            best = every.scores[overlaps[:, index] >= MATCH].max(initial=0)
            guess = next(iter(names[every.labels[confused[:, index]]]), None)
            misses.append(Mistake(sample, kept, sample.boxes[index], names[sample.labels[index]], best, guess))
    return sorted(misses, key=lambda miss: miss.score), sorted(alarms, key=lambda alarm: -alarm.score)


def hit_rates(samples: Sequence[Sample], found: Sequence[Detections], thresholds: np.ndarray) -> dict[str, Rates]:
    """Return the rates of each class that has boxes. One that is never reported has a precision of 0."""
    misses, alarms = (Counter(each.name for each in kind) for kind in find_mistakes(samples, found, thresholds))
    rates = {}
    for name, count in _box_counts(samples, found[0].classes).items():
        hits = count - misses[name]
        reported = hits + alarms[name]
        rates[name] = Rates(hits / max(reported, 1), hits / count, 2 * hits / (reported + count))
    return rates


def log_average_miss_rates(samples: Sequence[Sample], found: Sequence[Detections]) -> dict[str, float]:
    """Return, for each class that has boxes, the geometric mean of its miss rates at `ALARMS_PER_IMAGE`."""
    classes = found[0].classes
    scores, labels = np.concatenate([each.scores for each in found]), np.concatenate([each.labels for each in found])
    overlaps = (
        iou(each.boxes[:, None], sample.boxes) * (each.labels[:, None] == sample.labels)
        for sample, each in zip(samples, found, strict=True)
    )
    is_false = np.concatenate([_unmatched(each)[0] for each in overlaps])
    allowed = (ALARMS_PER_IMAGE * len(samples) + 1e-9).astype(int)
    rates = {}
    for name, count in _box_counts(samples, classes).items():
        own = labels == classes.index(name)
        false, true = np.sort(scores[own & is_false])[::-1], scores[own & ~is_false]
        bars = np.append(false, -1).take(allowed, mode="clip")[:, None]  # The score of the first alarm too many.
        missed = 1 - (true > bars).sum(axis=1) / count
        rates[name] = float(np.exp(np.log(np.maximum(missed, 1e-10)).mean()))
    return rates


def _unmatched(overlaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Let each detection in turn take its best free label. Return masks of the detections and the labels left over."""
    false, missed = np.ones(len(overlaps), bool), np.ones(overlaps.shape[1], bool)
    for index in np.flatnonzero(overlaps.max(axis=1, initial=0) >= MATCH):
        free = overlaps[index] * missed
        if free.max() >= MATCH:
            false[index] = missed[free.argmax()] = False
    return false, missed


def _box_counts(samples: Sequence[Sample], classes: Sequence[str]) -> Counter[str]:
    return Counter(classes[label] for sample in samples for label in sample.labels)

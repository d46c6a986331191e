"""What a model gets right and wrong at its own thresholds: single cases to look at, and rates."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgekit.core.boxes import TOUCHING, Detections, iou
from edgekit.data import Sample

MATCH = 0.5
ALARMS_PER_IMAGE = np.logspace(-2, 0, 9)  # Where the miss rate is read, as in the Caltech pedestrian benchmark.


class Case(NamedTuple):
    """A labelled defect, or a false call."""

    sample: Sample
    kept: Detections  # All that the model reports in that image.
    box: np.ndarray
    name: str
    score: float  # For a defect, the best that the model gave it in any class.


class Cases(NamedTuple):
    """Each list starts with the case that the model is most wrong about, or least sure of."""

    caught: list[Case]
    escaped: list[Case]
    false_calls: list[Case]


class Rates(NamedTuple):
    precision: float
    recall: float
    f1: float


def find_cases(samples: Sequence[Sample], found: Sequence[Detections], thresholds: np.ndarray) -> Cases:
    """Sort defects and findings as `Evidence` counts them. `found` reaches below the thresholds."""
    cases = Cases([], [], [])
    for sample, every in zip(samples, found, strict=True):
        reported = every.scores >= thresholds[every.labels]
        kept, touches = every.select(reported), iou(sample.boxes[:, None], every.boxes) >= TOUCHING
        for box, label, near in zip(sample.boxes, sample.labels, touches, strict=True):
            case = Case(sample, kept, box, every.classes[label], float(every.scores[near].max(initial=0)))
            (cases.caught if reported[near].any() else cases.escaped).append(case)
        for index in np.flatnonzero(reported & ~touches.any(axis=0)):
            name = every.classes[every.labels[index]]
            cases.false_calls.append(Case(sample, kept, every.boxes[index], name, float(every.scores[index])))
    for kind in cases:
        kind.sort(key=lambda case: case.score, reverse=kind is cases.false_calls)
    return cases


def hit_rates(samples: Sequence[Sample], found: Sequence[Detections], thresholds: np.ndarray) -> dict[str, Rates]:
    """Return the rates of each class that has boxes. One that is never reported has a precision of 0."""
    classes = found[0].classes
    kept = [each.select(each.scores >= thresholds[each.labels]) for each in found]
    labels, is_false = np.concatenate([each.labels for each in kept]), _are_false(samples, kept)
    rates = {}
    for name, count in _box_counts(samples, classes).items():
        own = labels == classes.index(name)
        hits, reported = int((own & ~is_false).sum()), int(own.sum())
        rates[name] = Rates(hits / max(reported, 1), hits / count, 2 * hits / (reported + count))
    return rates


def log_average_miss_rates(samples: Sequence[Sample], found: Sequence[Detections]) -> dict[str, float]:
    """Return, for each class that has boxes, the geometric mean of its miss rates at `ALARMS_PER_IMAGE`."""
    classes = found[0].classes
    scores, labels = np.concatenate([each.scores for each in found]), np.concatenate([each.labels for each in found])
    is_false = _are_false(samples, found)
    allowed = (ALARMS_PER_IMAGE * len(samples) + 1e-9).astype(int)
    rates = {}
    for name, count in _box_counts(samples, classes).items():
        own = labels == classes.index(name)
        false, true = np.sort(scores[own & is_false])[::-1], scores[own & ~is_false]
        bars = np.append(false, -1).take(allowed, mode="clip")[:, None]  # The score of the first alarm too many.
        missed = 1 - (true > bars).sum(axis=1) / count
        rates[name] = float(np.exp(np.log(np.maximum(missed, 1e-10)).mean()))
    return rates


def _are_false(samples: Sequence[Sample], found: Sequence[Detections]) -> np.ndarray:
    """Let each detection in turn take its best free label of its class. Return a mask of those left without one."""
    false = [np.ones(len(each), bool) for each in found]
    for sample, each, unmatched in zip(samples, found, false, strict=True):
        overlaps = iou(each.boxes[:, None], sample.boxes) * (each.labels[:, None] == sample.labels)
        for index in np.flatnonzero(overlaps.max(axis=1, initial=0) >= MATCH):
            if overlaps[index].max() >= MATCH:
                unmatched[index], overlaps[:, overlaps[index].argmax()] = False, 0
    return np.concatenate(false)


def _box_counts(samples: Sequence[Sample], classes: Sequence[str]) -> Counter[str]:
    return Counter(classes[label] for sample in samples for label in sample.labels)

"""Escapes against false calls, and thresholds that hold the first to a rate.

A defect escapes if nothing is reported on it. A finding of the wrong class still stops its board.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgekit.core.boxes import TOUCHING, Detections, iou
from edgekit.data import Sample
from edgekit.runtime.predictor import DEFAULT_THRESHOLD

CONFIDENCE = 0.95
LOWEST = 0.05  # No threshold goes below this, where background begins.
NOT_FOUND = -1


class Evidence:
    """What a model found on labelled boards, down to the lowest threshold."""

    def __init__(self, samples: Sequence[Sample], found: Sequence[Detections]) -> None:
        self.classes, self.boards = found[0].classes, len(samples)
        self.good = np.array([not len(sample.labels) for sample in samples])
        self.truths = np.concatenate([sample.labels for sample in samples])
        on_defects, false, self.on_boards = [], [], np.zeros((len(samples), len(self.classes)), np.float32)
        for board, (sample, each) in enumerate(zip(samples, found, strict=True)):
            touches = iou(sample.boxes[:, None], each.boxes) >= TOUCHING
            by_class = each.scores[:, None] * (each.labels[:, None] == np.arange(len(self.classes)))
            on_defects.append((touches[..., None] * by_class).max(axis=1, initial=0))
            false.append(by_class[~touches.any(axis=0)])
            self.on_boards[board] = by_class.max(axis=0, initial=0)
        # Each row holds a score for every class: the best on one defect, or that of one false call.
        self.on_defects, self.false = np.concatenate(on_defects), np.concatenate(false)

    def at(self, thresholds: np.ndarray) -> dict[str, Any]:
        """Return what thresholds let through, and what they cost."""
        escaped = np.count_nonzero(self.on_defects >= thresholds, axis=1) == 0
        stopped = np.count_nonzero(self.on_boards >= thresholds, axis=1) > 0
        false = self.false >= thresholds
        per_class = {
            name: {
                "defects": int((self.truths == label).sum()),
                "escaped": int(escaped[self.truths == label].sum()),
                "false_calls_per_board": float(false[:, label].sum() / self.boards),
            }
            for label, name in enumerate(self.classes)
        }
        return {
            "defects": len(escaped),
            "escaped": int(escaped.sum()),
            "escape_rate": float(escaped.mean()),
            "boards": self.boards,
            "false_calls_per_board": float(false.sum() / self.boards),
            "defective_boards_passed": int((~stopped & ~self.good).sum()),
            "good_boards": int(self.good.sum()),
            "good_boards_stopped": int((stopped & self.good).sum()),
            "per_class": per_class,
        }

    def curve(self) -> tuple[list[float], list[float]]:
        """Return the false calls per board and the escape rates, as one threshold for all classes rises."""
        points = [self.at(np.array(level)) for level in np.linspace(LOWEST, 0.8, 31)]
        return [point["false_calls_per_board"] for point in points], [point["escape_rate"] for point in points]


def fit_thresholds(evidence: Evidence, max_escape: float) -> tuple[np.ndarray, float]:
    """Return each class's highest threshold that the evidence supports, and a bound on their escape rate.

    A threshold that rests on the faintest defect it keeps would lose the next fainter one. So in the bound, each after
    the first counts as one more escape: they cut off Tukey's statistically equivalent blocks.
    """
    best = evidence.on_defects.max(axis=1)
    finders = np.where(best >= LOWEST, evidence.on_defects.argmax(axis=1), NOT_FOUND)
    scores = [np.sort(best[finders == label]) for label in range(len(evidence.classes))]
    count = len(best)
    unavoidable = int((finders == NOT_FOUND).sum()) + max(0, sum(len(own) > 0 for own in scores) - 1)
    spare = most_failures(count, max_escape) - unavoidable
    thresholds, failures = np.full(len(scores), DEFAULT_THRESHOLD), unavoidable
    for label, own in enumerate(scores):
        allowed = most_failures(len(own), max_escape)
        lost = max(0, min(allowed, spare * len(own) // count))
        failures += lost
        # A few clear defects say nothing of faint ones, so a class needs its own evidence to rise above the default.
        if len(own) and (own[lost] < DEFAULT_THRESHOLD or allowed >= 0):
            # Rounded down, so that another processor's arithmetic does not lose the defect that it rests on.
            thresholds[label] = math.floor(own[lost] * 1000 - 0.5) / 1000
    return thresholds, upper_bound(failures, count)


def upper_bound(failures: int, trials: int) -> float:
    """Return Clopper and Pearson's one-sided bound on a rate."""
    low, high = 0.0, 1.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (low, middle) if most_failures(trials, middle) >= failures else (middle, high)
    return high


def most_failures(trials: int, rate: float) -> int:
    """Return how many failures still show the true rate to be below `rate`, or -1 if not even none does."""
    failures = np.arange(trials)
    ratios = np.log((trials - failures) / (failures + 1) * rate / (1 - rate))
    chances = np.exp(trials * math.log1p(-rate) + np.append(0, ratios.cumsum()))  # Binomial.
    return int(chances.cumsum().searchsorted(1 - CONFIDENCE, side="right")) - 1

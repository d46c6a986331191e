"""Counting escapes and false calls.

A defect escapes if nothing is reported on it. A finding of the wrong class still stops its board.
"""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from edgekit.core.boxes import TOUCHING, Detections, iou
from edgekit.core.manifest import GoodBoardFigures
from edgekit.data import Sample
from edgekit.runtime.scoring import MIN_THRESHOLD


class ClassEscapes(TypedDict):
    defects: int
    escaped: int
    false_calls_per_board: float


class Escapes(TypedDict):
    defects: int
    escaped: int
    escape_rate: float
    boards: int
    false_calls_per_board: float
    defective_boards_passed: int
    good_boards: int
    good_boards_stopped: int
    per_class: dict[str, ClassEscapes]


class Evidence:
    """What a model found on labelled boards, down to the lowest threshold."""

    def __init__(self, samples: Sequence[Sample], found: Sequence[Detections]) -> None:
        self.classes, self.boards = found[0].classes, len(samples)
        self.good = np.array([not len(sample.labels) for sample in samples])
        self.truths = np.concatenate([sample.labels for sample in samples])
        self.defect_boards = np.repeat(np.arange(len(samples)), [len(sample.labels) for sample in samples])
        on_defects, false, self.on_boards = [], [], np.zeros((len(samples), len(self.classes)), np.float32)
        for board, (sample, each) in enumerate(zip(samples, found, strict=True)):
            touches = iou(sample.boxes[:, None], each.boxes) >= TOUCHING
            by_class = each.scores[:, None] * (each.labels[:, None] == np.arange(len(self.classes)))
            on_defects.append(np.zeros((len(touches), len(self.classes)), np.float32))
            defects, findings = touches.nonzero()
            np.maximum.at(on_defects[-1], defects, by_class[findings])
            false.append(by_class[~touches.any(axis=0)])
            self.on_boards[board] = by_class.max(axis=0, initial=0)
        # Each row holds a score for every class: the best on one defect, or that of one false call.
        self.on_defects, self.false = np.concatenate(on_defects), np.concatenate(false)
        self.false_boards = np.repeat(np.arange(len(samples)), list(map(len, false)))

    def escaped(self, thresholds: np.ndarray) -> np.ndarray:
        """Return a mask of the defects on which nothing is reported."""
        return np.count_nonzero(self.on_defects >= thresholds, axis=1) == 0

    def stopped(self, thresholds: np.ndarray) -> np.ndarray:
        """Return a mask of the boards on which something is reported."""
        return np.count_nonzero(self.on_boards >= thresholds, axis=1) > 0

    def on_good_boards(self, thresholds: np.ndarray) -> GoodBoardFigures | None:
        if not self.good.any():
            return None
        stopped = self.stopped(thresholds)[self.good]
        scores = self.on_boards[self.good][~stopped].max(axis=1)
        return GoodBoardFigures(stopped=float(stopped.mean()), score=float(scores.mean()) if len(scores) else None)

    def boards_without_escapes(self, thresholds: np.ndarray) -> np.ndarray:
        """Return the indices of the defective boards on which every defect is reported."""
        return np.setdiff1d(self.defect_boards, self.defect_boards[self.escaped(thresholds)])

    def at(self, thresholds: np.ndarray) -> Escapes:
        """Return what thresholds let through, and what they cost."""
        escaped, stopped = self.escaped(thresholds), self.stopped(thresholds)
        false = self.false >= thresholds
        per_class: dict[str, ClassEscapes] = {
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
            "escape_rate": int(escaped.sum()) / max(1, len(escaped)),
            "boards": self.boards,
            "false_calls_per_board": float(false.sum() / self.boards),
            "defective_boards_passed": int((~stopped & ~self.good).sum()),
            "good_boards": int(self.good.sum()),
            "good_boards_stopped": int((stopped & self.good).sum()),
            "per_class": per_class,
        }

    def curve(self) -> list[Escapes]:
        """Return the results as one threshold for all classes rises."""
        return [self.at(np.array(level)) for level in np.linspace(MIN_THRESHOLD, 0.8, 76)]

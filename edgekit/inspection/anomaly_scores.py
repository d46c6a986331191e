"""How well an anomaly model tells defective boards from good ones, and defective pixels from the rest."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict, get_args

import cv2
import numpy as np

from edgekit.core.boxes import clip
from edgekit.core.images import decode
from edgekit.core.masks import mask_of
from edgekit.data import Sample
from edgekit.inspection.inspector import Heat, Inspector, Verdict
from edgekit.runtime.predictor import Predictor


class AnomalyScores(TypedDict):
    image_auroc: float | None  # None without good boards.
    pixel_auroc: float | None
    defective: dict[Verdict, int]
    good: dict[Verdict, int]


def score_anomalies(model: Predictor, samples: Sequence[Sample], scale: float | None = None) -> AnomalyScores:
    """Judge each board as `inspect` does. One that gets an ERROR is stopped, so it counts as the most anomalous."""
    inspector = Inspector(model, scale=scale)

    def judge(sample: Sample) -> tuple[Verdict, float, np.ndarray]:
        result = inspector.inspect(sample.image)
        if result.heat is None or result.score is None:
            decode(sample.image)  # A damaged file says nothing about the model, so it ends the scoring.
            return result.verdict, 1, np.zeros((0, 3))
        return result.verdict, result.score, _pixels_by_cell(result.heat, sample)

    verdicts, scores, cells = zip(*model.map(judge, samples, "scoring"), strict=True)
    defective = np.array([len(sample.labels) > 0 for sample in samples])
    counts = Counter(zip(defective.tolist(), verdicts, strict=True))
    return AnomalyScores(
        image_auroc=auroc(np.array(scores), defective, ~defective),
        pixel_auroc=auroc(*np.vstack(cells).T),
        defective={verdict: counts[True, verdict] for verdict in get_args(Verdict)},
        good={verdict: counts[False, verdict] for verdict in get_args(Verdict)},
    )


def auroc(scores: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> float | None:
    """Return the chance that a positive outscores a negative, given how many of each have each score."""
    ranks = np.unique(scores, return_inverse=True)[1]
    above, below = (np.bincount(ranks, counts) for counts in (positives, negatives))
    pairs = above.sum() * below.sum()
    return float(above @ (below.cumsum() - below / 2) / pairs) if pairs else None


def _pixels_by_cell(heat: Heat, sample: Sample) -> np.ndarray:
    """Return a row for each cell: its score, its defective pixels and its other pixels."""
    mask = np.zeros(sample.size[::-1], np.uint8)
    for index, (x1, y1, x2, y2) in enumerate(np.rint(sample.boxes).astype(int)):
        if sample.outlines and sample.outlines[index]:
            mask |= mask_of(sample.outlines[index], sample.size)
        else:
            mask[y1:y2, x1:x2] = 1
    (left, top, right, bottom), sums = np.rint(clip(heat[0], *sample.size)).astype(int).T, cv2.integral(mask)
    defective = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return np.column_stack([heat[1], defective, (right - left) * (bottom - top) - defective])

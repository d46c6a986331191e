"""Non-maximum suppression, with the suppressed boxes voting on where the survivor lies."""

import numpy as np

from edgekit.core.boxes import iou

OVERLAP = 0.5
VOTER_SHARE = 0.5  # Of the survivor's score. Tied to it, so that a box does not move with the threshold.


def suppress(
    boxes: np.ndarray, scores: np.ndarray, thresholds: np.ndarray, limit: int | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the boxes, scores and labels that survive within their class, most confident first.

    boxes: (N, 4). scores: (N, classes). thresholds: (classes,), the lowest score to keep.
    """
    lowest = thresholds.min()
    flat = scores.ravel()
    chosen = np.flatnonzero(flat >= lowest * VOTER_SHARE)
    chosen = chosen[np.argsort(-flat[chosen], kind="stable")]
    cells, labels = np.divmod(chosen, scores.shape[1])
    boxes, flat = boxes[cells], flat[chosen]
    waiting = {label: np.flatnonzero(labels == label) for label in set(labels.tolist())}
    suppressed = np.zeros(len(chosen), bool)
    kept, voted = [], []
    for index in np.flatnonzero(flat >= thresholds[labels]).tolist():
        if suppressed[index]:
            continue
        rivals = waiting[labels[index]]
        same = iou(boxes[index], boxes[rivals]) > OVERLAP
        same[0] = True  # The survivor itself, even if its box is empty.
        group, waiting[labels[index]] = rivals[same], rivals[~same]
        suppressed[group] = True
        votes = np.maximum(flat[group] - flat[index] * VOTER_SHARE, 0) + 1e-12
        kept.append(index)
        voted.append(votes @ boxes[group] / votes.sum())
        if len(kept) == limit:
            break
    return np.array(voted, np.float32).reshape(-1, 4), flat[kept], labels[kept]

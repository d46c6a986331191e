"""Non-maximum suppression, with the suppressed boxes voting on where the survivor lies."""

from typing import NamedTuple

import numpy as np

from edgekit.core.boxes import iou

OVERLAP = 0.5  # No lower, or the search for rivals below would miss some.
VOTER_SHARE = 0.5  # Of the survivor's score. Tied to it, so that a box does not move with the threshold.
CLASS_GAP = 2.0**24  # In pixels: keeps the classes apart in one sorted list.


class Survivors(NamedTuple):
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    cells: np.ndarray  # The row of the input that each came from.


def suppress(boxes: np.ndarray, scores: np.ndarray, thresholds: np.ndarray, limit: int | None = None) -> Survivors:
    """Return the boxes that survive within their class, most confident first.

    boxes: (N, 4). scores: (N, classes). thresholds: (classes,), the lowest score to keep.
    """
    chosen = np.flatnonzero(scores.ravel() >= thresholds.min() * VOTER_SHARE)
    cells, labels = np.divmod(chosen, scores.shape[1])
    # A box holds the centre of any that it overlaps by more than half, so its rivals are a short run in this order.
    heights = labels * CLASS_GAP + (boxes[:, 1][cells] + boxes[:, 3][cells]) / 2
    order = heights.argsort()
    heights, labels, cells = heights[order], labels[order], cells[order]
    boxes, flat = boxes.take(cells, axis=0), scores.ravel()[chosen[order]]

    contenders = np.flatnonzero(flat >= thresholds[labels])
    contenders = contenders[np.argsort(-flat[contenders], kind="stable")]
    runs = heights.searchsorted(labels[contenders, None] * CLASS_GAP + boxes[contenders, 1::2])
    standing = np.ones(len(flat), bool)
    kept, voted = [], []
    for index, (first, last) in zip(contenders.tolist(), runs.tolist(), strict=True):
        if not standing[index]:
            continue
        first, last = min(first, index), max(last, index + 1)
        same = (iou(boxes[index], boxes[first:last]) > OVERLAP) & standing[first:last]
        same[index - first] = True  # The survivor itself, even if its box is empty.
        group = first + np.flatnonzero(same)
        standing[group] = False
        votes = np.maximum(flat[group] - flat[index] * VOTER_SHARE, 0) + 1e-12
        kept.append(index)
        voted.append(votes @ boxes[group] / votes.sum())
        if len(kept) == limit:
            break
    return Survivors(np.array(voted, np.float32).reshape(-1, 4), flat[kept], labels[kept], cells[kept])

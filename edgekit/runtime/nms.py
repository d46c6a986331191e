"""Non-maximum suppression, with the suppressed boxes voting on where the survivor lies."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edgekit.core.boxes import iou

VOTER_SHARE = 0.5  # Of the survivor's score. Tied to it, so that a box does not move with the threshold.
BACKGROUND = 0.02  # Cells start at 0.01 and nearly all stay below this, so those do not vote.
BLOCK = 64  # Contenders whose overlaps are worked out together, since NumPy's calls cost more than its sums.
STANDING = 2**31 - 1
CLASS_GAP = 2.0**24  # In pixels: keeps the classes apart in one sorted list.


class Survivors(NamedTuple):
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    cells: np.ndarray  # The row of the input that each came from.


class Merging(NamedTuple):
    overlap: float = 0.5  # The IoU above which a box is removed. No lower, or the search for rivals would miss some.
    vote: bool = True


OWN_MERGING, NO_MERGING = Merging(), Merging(overlap=np.inf, vote=False)


def suppress(
    boxes: np.ndarray,
    scores: np.ndarray,
    thresholds: np.ndarray,
    limit: int | None = None,
    merging: Merging = OWN_MERGING,
) -> Survivors:
    """Return the boxes that survive within their class, most confident first.

    boxes: (N, 4). scores: (N, classes). thresholds: (classes,), the lowest score to keep.
    """
    floors = np.maximum(thresholds * VOTER_SHARE, np.minimum(thresholds, BACKGROUND))
    chosen = np.flatnonzero(scores.ravel() >= floors.min())
    chosen = chosen[scores.take(chosen) >= floors[chosen % len(floors)]]
    cells, labels = np.divmod(chosen, len(thresholds))
    # A box holds the centre of any that it overlaps by more than half, so its rivals are a short run in this order.
    heights = labels * CLASS_GAP + (boxes[:, 1][cells] + boxes[:, 3][cells]) / 2
    order = heights.argsort()
    heights, labels, cells = heights[order], labels[order], cells[order]
    # One row for each edge, since NumPy is slow along an axis of two.
    edges, flat = boxes.take(cells, axis=0).T.copy(), scores.take(chosen[order])

    contenders = np.flatnonzero(flat >= thresholds[labels])
    contenders = contenders[np.argsort(-flat[contenders], kind="stable")]
    owners = np.full(len(flat), STANDING)  # The rank of the survivor that removed each.
    kept: list[int] = []
    while len(contenders) and len(kept) != limit:
        block, contenders = contenders[:BLOCK], contenders[BLOCK:]
        own = edges.take(block, axis=1)
        rivals, bounds = _rivals(
            own, edges, heights.searchsorted(labels[block] * CLASS_GAP + own[1::2]), merging.overlap
        )
        for index, (start, stop) in zip(block.tolist(), pairwise(bounds), strict=True):
            if owners.item(index) == STANDING and len(kept) != limit:
                np.minimum.at(owners, rivals[start:stop], len(kept))
                owners[index] = len(kept)  # Even if its box is empty.
                kept.append(index)
        contenders = contenders[owners[contenders] == STANDING]

    voters = np.flatnonzero(owners != STANDING) if merging.vote else np.array(kept, int)
    ranks, best = owners[voters], flat[kept]
    votes = np.maximum(flat[voters] - best[ranks] * VOTER_SHARE, 0).astype(float) + 1e-12
    sums = np.column_stack([np.bincount(ranks, votes * edge) for edge in edges.take(voters, axis=1)])
    return Survivors((sums / np.bincount(ranks, votes)[:, None]).astype(np.float32), best, labels[kept], cells[kept])


def _rivals(own: np.ndarray, edges: np.ndarray, runs: np.ndarray, overlap: float) -> tuple[np.ndarray, list[int]]:
    """Return, in one array, what each of the (4, B) boxes overlaps in its run; and the bounds of each one's part."""
    first, last = runs
    counts = np.maximum(last - first, 0)
    ends = counts.cumsum()
    others = np.arange(ends[-1]) + (first + counts - ends).repeat(counts)
    close = np.flatnonzero(iou(own.repeat(counts, axis=1).T, edges.take(others, axis=1).T) > overlap)
    return others[close], [0, *close.searchsorted(ends).tolist()]

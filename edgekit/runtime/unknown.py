"""From an anomaly model's scores, one for each square cell of a picture, to regions."""

import numpy as np

from edgekit.core.boxes import centres, iou
from edgekit.core.images import Size
from edgekit.runtime.nms import Survivors

UNKNOWN = "unknown"
CLEAR_ODDS = 20  # An anomaly is clear if its score's odds are this many times those of the threshold.


def clear_score(threshold: float) -> float:
    """Return the score from which an anomaly fails a board."""
    return CLEAR_ODDS * threshold / (1 + (CLEAR_ODDS - 1) * threshold)


def regions(boxes: np.ndarray, scores: np.ndarray, threshold: float, size: Size) -> Survivors:
    """Join the cells that reach the threshold and lie at most one cell apart. The most anomalous region comes first."""
    import cv2  # Late, as it is slow to import.

    hot = np.flatnonzero((scores[:, 0] >= threshold) & (centres(boxes) < size).all(axis=1))
    hot = hot[np.argsort(-scores[hot, 0], kind="stable")]
    columns, rows = (centres(boxes[hot]) // (boxes[0, 2] - boxes[0, 0])).astype(int).T
    grid = np.zeros((rows.max(initial=0) + 1, columns.max(initial=0) + 1), np.uint8)
    grid[rows, columns] = 1
    _, pieces = cv2.connectedComponents(cv2.dilate(grid, np.ones((2, 2))))
    _, peaks, owners = np.unique(pieces[rows, columns], return_index=True, return_inverse=True)
    joined = boxes[hot[peaks]]
    np.minimum.at(joined[:, :2], owners, boxes[hot, :2])
    np.maximum.at(joined[:, 2:], owners, boxes[hot, 2:])
    cells = hot[np.sort(peaks)]
    return Survivors(joined[peaks.argsort()], scores[cells, 0], np.zeros(len(cells), np.int64), cells)


def peaks(cells: np.ndarray, scores: np.ndarray, defects: np.ndarray, size: Size) -> tuple[np.ndarray, ...]:
    """Return boxes, scores and labels for scoring: the hottest cell on each defect, and the hottest one elsewhere.

    Regions cannot be scored, since they merge as the threshold falls.
    """
    shown = (centres(cells) < size).all(axis=1)
    cells, heat = cells[shown], scores[shown, 0]
    on_defects = iou(defects[:, None], cells) > 0
    elsewhere = heat * ~on_defects.any(axis=0)
    boxes = np.vstack([defects, cells[elsewhere.argmax()]])
    best = np.append((heat * on_defects).max(axis=1), elsewhere.max())
    order = np.argsort(-best, kind="stable")
    return boxes[order], best[order], np.zeros(len(best), np.int64)

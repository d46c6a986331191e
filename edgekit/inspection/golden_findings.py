"""Telling a board's defects from features of its design, by what a detector finds on the golden board too."""

import numpy as np

from edgekit.core.boxes import SAME_OBJECT, Detections, iou
from edgekit.runtime.align import Alignment
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.preprocess import Frame

SAME_SCORE = 0.6  # A finding is on both boards if the other board scores at least this share of it.
MARGIN = 2  # Pixels by which a box may reach beyond the golden board.


def on_golden(points: np.ndarray, alignment: Alignment | None, scale: float) -> np.ndarray:
    """Return where points of the image lie on its golden board."""
    if alignment is None:
        return points
    return (points - scale * alignment.matrix[:, 2]) @ np.linalg.inv(alignment.matrix[:, :2]).T


def compare_with_golden(
    model: Predictor, found: Detections, outputs: list[np.ndarray], frame: Frame, alignment: Alignment
) -> tuple[Detections, Detections]:
    """Return the findings that the golden board lacks, and those of the golden board that the picture lacks.

    outputs: the network's, from which `found` was made.
    """
    theirs = model.run(frame._replace(pixels=alignment.golden))
    # Beyond its edge, the aligned golden board is filled with the picture's own pixels, which prove nothing.
    corners = on_golden(found.boxes.reshape(-1, 2), alignment, frame.scale).reshape(-1, 2, 2) / frame.scale
    covered = ((corners >= -MARGIN) & (corners <= np.add(alignment.source.pixels.shape[1::-1], MARGIN))).all((1, 2))
    expected = model.finish(theirs, frame.size)
    return found.select(~(covered & _also_in(theirs, found))), expected.select(~_also_in(outputs, expected))


def _also_in(outputs: list[np.ndarray], found: Detections) -> np.ndarray:
    """Return a mask of the findings that a network's outputs hold too, in the same class and place."""
    boxes, scores = outputs[:2]
    floors = SAME_SCORE * found.scores
    cells = np.flatnonzero(scores.ravel() >= floors.min(initial=1)) // scores.shape[1]
    return np.array(
        [
            ((scores[cells, label] >= floor) & (iou(box, boxes[cells]) >= SAME_OBJECT)).any()
            for box, label, floor in zip(found.boxes, found.labels, floors, strict=True)
        ],
        bool,
    )

"""Rendering a teacher's detections as dense maps, for a teacher that has none at the student's cells."""

from collections.abc import Iterable, Sequence

import numpy as np
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from edgekit.nn.assign import RADIUS, Placement
from edgekit.nn.blocks import Maps
from edgekit.nn.detector import Knowledge
from edgekit.nn.head import to_distances, unflatten
from edgekit.runtime.nms import suppress

MIN_SCORE, MAX_DETECTIONS = 0.05, 100  # Of the detections in one image.
BLUR = 0.25  # In cells. With a hard edge, a box one pixel off its label would contradict it over a whole row of cells.
FLOOR = 0.005  # About what a dense head gives the background. A lower one makes the channel loss swamp the rest.


def rendered(features: Maps, levels: Sequence[int], boxes: Iterable[Tensor], scores: Iterable[Tensor]) -> Knowledge:
    """Write each image's decoded (N, 4) boxes and (N, classes) scores into the cells around their centres.

    Where several detections cover a cell, the most confident one gets it.
    """
    found = pad_sequence(list(map(_detections, boxes, scores)), batch_first=True)
    kept_boxes, kept_scores = found[..., :4], found[..., 4:]
    maps = {stride: features[stride] for stride in levels}
    placement = Placement(maps, kept_boxes)
    weights = ((RADIUS - placement.cells_off) / BLUR).sigmoid() * (placement.near(2 * RADIUS) & placement.sized)
    matches = (kept_scores.amax(dim=2, keepdim=True) * weights).max(dim=1, keepdim=True).indices
    cell_scores = kept_scores.take_along_dim(matches.mT, dim=1) * weights.take_along_dim(matches, dim=1).mT
    distances = to_distances(unflatten(kept_boxes.take_along_dim(matches.mT, dim=1), maps))
    return Knowledge(features, unflatten(cell_scores.logit(FLOOR), maps), unflatten(cell_scores, maps), distances)


def _detections(boxes: Tensor, scores: Tensor) -> Tensor:
    """Return rows of a box and all its scores after NMS. Without NMS, neighbouring cells would get different boxes."""
    every = scores.cpu().numpy()
    kept = suppress(boxes.cpu().numpy(), every, np.full(every.shape[1], MIN_SCORE), MAX_DETECTIONS)
    rows = np.hstack([kept.boxes, every[kept.cells]])
    return boxes.new_tensor(np.pad(rows, ((0, 1), (0, 0))))  # An empty row, so that there is always one.

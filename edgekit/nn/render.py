"""Dense maps for a teacher that predicts a list of boxes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgekit.nn.assign import RADIUS, Placement
from edgekit.nn.blocks import Maps
from edgekit.nn.detector import Knowledge
from edgekit.nn.head import to_distances, unflatten

BLUR = 0.25  # In cells. With a hard edge, a box one pixel off its label would contradict it over a whole row of cells.
FLOOR = 0.005  # About what a dense head gives the background. A lower one makes the channel loss swamp the rest.


def rendered(features: Maps, levels: Sequence[int], boxes: Tensor, scores: Tensor) -> Knowledge:
    """Write (B, K, 4) boxes and their (B, K, classes) scores into the cells that a student would learn them at.

    Where boxes claim the same cell, the most confident one has it.
    """
    maps = {stride: features[stride] for stride in levels}
    placement = Placement(maps, boxes)
    claims = ((RADIUS - placement.cells_off) / BLUR).sigmoid() * (placement.near(2 * RADIUS) & placement.sized)
    _, owner = (scores.amax(dim=2, keepdim=True) * claims).max(dim=1)
    cell_scores = scores.take_along_dim(owner[..., None], dim=1) * claims.take_along_dim(owner[:, None], dim=1).mT
    logits = torch.logit(cell_scores, FLOOR)
    distances = to_distances(unflatten(boxes.take_along_dim(owner[..., None], dim=1), maps))
    return Knowledge(features, unflatten(logits, maps), unflatten(cell_scores, maps), distances)

"""Dense maps for a teacher that predicts a list of boxes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgekit.nn.assign import Placement
from edgekit.nn.blocks import Maps
from edgekit.nn.detector import Knowledge
from edgekit.nn.head import BACKGROUND_LOGIT, to_distances, unflatten


def rendered(features: Maps, levels: Sequence[int], boxes: Tensor, scores: Tensor) -> Knowledge:
    """Write (B, K, 4) boxes and their (B, K, classes) scores into the cells that a student would learn them at.

    Where boxes claim the same cell, the most confident one has it.
    """
    maps = {stride: features[stride] for stride in levels}
    placement = Placement(maps, boxes)
    confidence, owner = (scores.amax(dim=2, keepdim=True) * (placement.near() & placement.sized)).max(dim=1)
    cell_scores = scores.take_along_dim(owner[..., None], dim=1) * (confidence > 0)[..., None]
    logits = torch.logit(cell_scores).clamp(BACKGROUND_LOGIT, -BACKGROUND_LOGIT)
    distances = to_distances(unflatten(boxes.take_along_dim(owner[..., None], dim=1), maps))
    return Knowledge(features, unflatten(logits, maps), unflatten(cell_scores, maps), distances)

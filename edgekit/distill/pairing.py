"""Handing a teacher's detections to a student whose heads sit at other strides."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from edgekit.nn.detector import Knowledge
from edgekit.nn.head import to_boxes, to_distances
from edgekit.nn.levels import box_size, size_range

BACKGROUND_LOGIT = -10.0


def on_levels(knowledge: Knowledge, levels: Sequence[int]) -> Knowledge:
    """Move each of the teacher's detections to the student's level for a box of that size.

    Pairing equal strides would not do: a teacher with more levels is silent at stride 8 about a large box,
    and a student with only that level would learn to miss it.
    """
    if list(knowledge.scores) == list(levels):
        return knowledge
    boxes = to_boxes(knowledge.distances)
    cells = {s: torch.cat([boxes[s], knowledge.scores[s], knowledge.logits[s]], dim=1) for s in boxes}
    moved = Knowledge(knowledge.features, {}, {}, {})
    for stride in levels:
        candidates = torch.stack([_resampled(level, source, stride) for source, level in cells.items()])
        box, scores, logits = candidates[:, :, :4], *candidates[:, :, 4:].chunk(2, dim=2)
        side = box_size(*(box[:, :, 2:] - box[:, :, :2]).chunk(2, dim=2))
        shortest, longest = size_range(stride, levels)
        belongs = (side > shortest) & (side <= longest)
        scores, logits = scores * belongs, logits.where(belongs, BACKGROUND_LOGIT)
        best = scores.amax(dim=2, keepdim=True).argmax(dim=0, keepdim=True)
        box, moved.scores[stride], moved.logits[stride] = (
            part.take_along_dim(best, dim=0)[0] for part in (box, scores, logits)
        )
        moved.distances.update(to_distances({stride: box}))
    return moved


def _resampled(cells: Tensor, source: int, target: int) -> Tensor:
    """Repeat coarse cells, or keep the most confident of each square of fine ones."""
    if target <= source:
        return F.interpolate(cells, scale_factor=source // target)
    scores, _ = cells[:, 4:].chunk(2, dim=1)
    _, best = F.max_pool2d(scores.amax(dim=1, keepdim=True), target // source, return_indices=True)
    return cells.flatten(2).take_along_dim(best.flatten(2), dim=2).unflatten(2, best.shape[2:])

"""Which anchors and regions learn which box."""

from typing import NamedTuple

import torch
from torch import Tensor

from edgekit.nn.assign import IGNORE, Targets
from edgekit.nn.overlap import area, iou, shared_area

MOSTLY = 0.5  # A region with more of its area in an ignored box is not background.


class Match(NamedTuple):
    positive: Tensor  # (B, K) bool
    counted: Tensor  # (B, K) bool, false where a region is neither positive nor background.
    owners: tuple[Tensor, Tensor]  # For the positives in order, an index into the targets.


@torch.no_grad()
def match(regions: Tensor, targets: Targets, positive: float, negative: float, *, rescue: bool = False) -> Match:
    """Match (B, K, 4) regions to the box that each overlaps most, by two IoU thresholds.

    rescue: give each box its best regions, however poor they are.
    """
    regions, boxes, real = regions[:, None], targets.boxes[:, :, None], (targets.labels != IGNORE)[..., None]
    fit = iou(regions, boxes) * real  # (B, M, K)
    if rescue:
        fit = fit.where((fit < fit.amax(dim=2, keepdim=True)) | (fit == 0), 1.0)
    best, owner = fit.max(dim=1)
    chosen = best >= positive
    ignored = ((shared_area(regions, boxes) > MOSTLY * area(regions)) & ~real).any(dim=1)
    return Match(chosen, chosen | ((best < negative) & ~ignored), (chosen.nonzero()[:, 0], owner[chosen]))

"""Matching anchors and regions to boxes by IoU."""

from typing import NamedTuple

import torch
from torch import Tensor

from edgekit.nn.assign import IGNORE, Targets
from edgekit.nn.iou import area, intersection, iou

IGNORED_SHARE = 0.5  # A region with more of its area in an ignored box is not background.


class Match(NamedTuple):
    positive: Tensor  # (B, K) bool
    counted: Tensor  # (B, K) bool, false where a region is neither positive nor background.
    matches: tuple[Tensor, Tensor]  # For the positives in order, an index into the targets.


@torch.no_grad()
def match(
    regions: Tensor, targets: Targets, positive: float, negative: float, *, allow_low_quality: bool = False
) -> Match:
    """Match (B, K, 4) regions to the box that each overlaps most, by two IoU thresholds.

    allow_low_quality: give each box its best regions, however poor they are.
    """
    regions, boxes, real = regions[:, None], targets.boxes[:, :, None], (targets.labels != IGNORE)[..., None]
    ious = iou(regions, boxes) * real  # (B, M, K)
    if allow_low_quality:
        ious = ious.where((ious < ious.amax(dim=2, keepdim=True)) | (ious == 0), 1.0)
    best, best_box = ious.max(dim=1)
    chosen = best >= positive
    ignored = ((intersection(regions, boxes) > IGNORED_SHARE * area(regions)) & ~real).any(dim=1)
    return Match(chosen, chosen | ((best < negative) & ~ignored), (chosen.nonzero()[:, 0], best_box[chosen]))

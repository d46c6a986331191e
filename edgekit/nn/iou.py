"""IoU and its variants. Arguments are (..., 4) boxes that broadcast together.

A predicted box may be empty or inside out. torchvision's versions then give NaN or wrong areas; these clamp its sides.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

IouFunction = Callable[[Tensor, Tensor], Tensor]  # 1 for a perfect match.

EPSILON = 1e-6
SHAPE_POWER = 4


def sides(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=EPSILON)


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def intersection(first: Tensor, second: Tensor) -> Tensor:
    return _area(torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2]))


def area(boxes: Tensor) -> Tensor:
    return _area(sides(boxes))


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared = intersection(first, second)
    return shared / _union(first, second, shared)


def giou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU, minus the share of the enclosing box that neither box covers."""
    shared, hull = intersection(first, second), _area(_hull(first, second)).clamp(min=EPSILON)
    union = _union(first, second, shared)
    return shared / union - (hull - union) / hull


def ciou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU, minus costs for the distance between the centres and for different aspect ratios."""
    plain = iou(first, second)
    distance = _offset(first, second).square().sum(dim=-1) / _hull(first, second).square().sum(dim=-1)
    ours, theirs = (torch.atan2(*sides(boxes).unbind(-1)) for boxes in (first, second))
    aspect = (2 / math.pi * (ours - theirs)).square()
    return plain - distance - aspect * (aspect / (1 - plain + aspect + EPSILON)).detach()


def siou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU, minus costs for different sides and for the centres' offset, weighted by its direction."""
    offset = _offset(first, second)
    x, y = offset.unbind(-1)
    # The sine of twice the offset's angle: 0 along an axis, 1 at 45°.
    diagonal = 2 * (x * y).abs() / (x.square() + y.square() + EPSILON)
    distance = 1 - torch.exp((diagonal[..., None] - 2) * (offset / _hull(first, second)).square())
    ours, theirs = sides(first), sides(second)
    shape = (1 - torch.exp(-(ours - theirs).abs() / torch.maximum(ours, theirs))) ** SHAPE_POWER
    return iou(first, second) - (distance + shape).sum(dim=-1) / 2


def _area(extent: Tensor) -> Tensor:
    width, height = extent.clamp(min=0).unbind(-1)
    return width * height


def _union(first: Tensor, second: Tensor, shared: Tensor) -> Tensor:
    return (area(first) + area(second) - shared).clamp(min=EPSILON)


def _hull(first: Tensor, second: Tensor) -> Tensor:
    extent = torch.maximum(first[..., 2:], second[..., 2:]) - torch.minimum(first[..., :2], second[..., :2])
    return extent.clamp(min=EPSILON)


def _offset(first: Tensor, second: Tensor) -> Tensor:
    return centres(first) - centres(second)

"""How well boxes match. Arguments are (..., 4) and broadcast together; the first may be inside out."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

Overlap = Callable[[Tensor, Tensor], Tensor]  # 1 for a perfect match.

TINY = 1e-6
SHAPE_POWER = 4


def sides(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=TINY)


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def shared_area(first: Tensor, second: Tensor) -> Tensor:
    return _area(torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2]))


def area(boxes: Tensor) -> Tensor:
    return _area(sides(boxes))


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared = shared_area(first, second)
    return shared / _union(first, second, shared)


def giou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU, less the share of the hull that neither box covers."""
    shared, hull = shared_area(first, second), _area(_hull(first, second)).clamp(min=TINY)
    union = _union(first, second, shared)
    return shared / union - (hull - union) / hull


def ciou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU, less costs for the distance between the centres and for unlike aspect ratios."""
    plain = iou(first, second)
    distance = _offset(first, second).square().sum(dim=-1) / _hull(first, second).square().sum(dim=-1)
    ours, theirs = (torch.atan2(*sides(boxes).unbind(-1)) for boxes in (first, second))
    aspect = (2 / math.pi * (ours - theirs)).square()
    return plain - distance - aspect * (aspect / (1 - plain + aspect + TINY)).detach()


def siou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU, less costs for unlike sides and for the centres' offset, weighted by its direction."""
    offset = _offset(first, second)
    x, y = offset.unbind(-1)
    diagonal = (
        2 * (x * y).abs() / (x.square() + y.square() + TINY)
    )  # The sine of twice the angle: 0 along an axis, 1 at 45°.
    distance = 1 - torch.exp((diagonal[..., None] - 2) * (offset / _hull(first, second)).square())
    ours, theirs = sides(first), sides(second)
    shape = (1 - torch.exp(-(ours - theirs).abs() / torch.maximum(ours, theirs))) ** SHAPE_POWER
    return iou(first, second) - (distance + shape).sum(dim=-1) / 2


def _area(extent: Tensor) -> Tensor:
    width, height = extent.clamp(min=0).unbind(-1)
    return width * height


def _union(first: Tensor, second: Tensor, shared: Tensor) -> Tensor:
    return (area(first) + area(second) - shared).clamp(min=TINY)


def _hull(first: Tensor, second: Tensor) -> Tensor:
    extent = torch.maximum(first[..., 2:], second[..., 2:]) - torch.minimum(first[..., :2], second[..., :2])
    return extent.clamp(min=TINY)


def _offset(first: Tensor, second: Tensor) -> Tensor:
    return centres(first) - centres(second)

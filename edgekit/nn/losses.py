"""Detection losses for a dense head."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from edgekit.nn.assign import Assignment, Targets, assign
from edgekit.nn.head import Prediction, flatten, to_boxes

Losses = dict[str, Tensor]

BOX_WEIGHT = 2.0


def overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU and generalised IoU of matching (..., 4) boxes, which may be inside out."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high - low).clamp(min=0).unbind(-1)
        return width * height

    (low_a, high_a), (low_b, high_b) = first.split(2, dim=-1), second.split(2, dim=-1)
    shared = area(torch.maximum(low_a, low_b), torch.minimum(high_a, high_b))
    union = (area(low_a, high_a) + area(low_b, high_b) - shared).clamp(min=1e-6)
    hull = area(torch.minimum(low_a, low_b), torch.maximum(high_a, high_b)).clamp(min=1e-6)
    iou = shared / union
    return iou, iou - (hull - union) / hull


def quality_focal(logits: Tensor, quality: Tensor) -> Tensor:
    """Return the focal loss towards soft targets, element by element."""
    cross_entropy = F.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    return cross_entropy * (logits.sigmoid() - quality).square()


def dense_loss(prediction: Prediction, targets: Targets) -> Losses:
    """Return focal + GIoU + centre-ness for a head with that branch, else quality focal + GIoU.

    Without the branch a cell's score learns the IoU of its own box, which ranks boxes at no extra latency.
    """
    assigned = assign(prediction.logits, targets)
    count = max(len(assigned.labels), 1)
    logits = flatten(prediction.logits)
    iou, giou = overlap(flatten(to_boxes(prediction.distances))[assigned.positive], assigned.boxes)
    wanted = torch.zeros_like(logits)
    cells = (*assigned.positive.nonzero(as_tuple=True), assigned.labels)
    losses = {"box": BOX_WEIGHT * (1 - giou).sum() / count}
    if prediction.centreness:
        wanted[cells] = 1.0
        per_cell = sigmoid_focal_loss(logits, wanted)
        centreness = flatten(prediction.centreness)[assigned.positive][:, 0]
        total = F.binary_cross_entropy_with_logits(centreness, _centreness(assigned), reduction="sum")
        losses["centre"] = total / count
    else:
        wanted[cells] = iou.detach()
        per_cell = quality_focal(logits, wanted)
    return {"class": (per_cell.sum(dim=-1) * assigned.counted).sum() / count} | losses


def _centreness(assigned: Assignment) -> Tensor:
    before = (assigned.centres - assigned.boxes[:, :2]).clamp(min=1)
    after = (assigned.boxes[:, 2:] - assigned.centres).clamp(min=1)
    return (torch.minimum(before, after) / torch.maximum(before, after)).prod(dim=1).sqrt()

"""Detection losses for a dense head."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from edgekit.nn.assign import Assignment
from edgekit.nn.head import Prediction, flatten, to_boxes
from edgekit.nn.iou import IouFunction, giou, iou

Losses = dict[str, Tensor]

BOX_WEIGHT = 2.0


def total(losses: Losses) -> Tensor:
    return torch.stack(list(losses.values())).sum()


def quality_focal(logits: Tensor, quality: Tensor) -> Tensor:
    """Return the focal loss towards soft targets, element by element."""
    cross_entropy = F.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    return cross_entropy * (logits.sigmoid() - quality).square()


def dense_loss(prediction: Prediction, assigned: Assignment, box_iou: IouFunction = giou) -> Losses:
    """Return focal + box + centre-ness losses for a head with that branch, else quality focal + box.

    Without the branch a cell's score learns the IoU of its own box, which ranks boxes at no extra latency.
    """
    count = max(len(assigned.labels), 1)
    logits = flatten(prediction.logits)
    boxes = _cut_like_labels(flatten(to_boxes(prediction.distances))[assigned.positive], assigned.boxes, prediction)
    target = torch.zeros_like(logits)
    cells = (*assigned.positive.nonzero(as_tuple=True), assigned.labels)
    losses = {"box": BOX_WEIGHT * (1 - box_iou(boxes, assigned.boxes)).sum() / count}
    if prediction.centreness:
        target[cells] = 1.0
        per_cell = sigmoid_focal_loss(logits, target)
        centreness = flatten(prediction.centreness)[assigned.positive][:, 0]
        centre_loss = F.binary_cross_entropy_with_logits(centreness, _centreness(assigned), reduction="sum")
        losses["centre"] = centre_loss / count
    else:
        target[cells] = iou(boxes.detach(), assigned.boxes)
        per_cell = quality_focal(logits, target)
    return {"class": (per_cell.sum(dim=-1) * assigned.counted).sum() / count} | losses


def _cut_like_labels(boxes: Tensor, labels: Tensor, prediction: Prediction) -> Tensor:
    """Where the crop's border cuts a label, cut the box too: the object may well go on beyond it."""
    stride, level = next(iter(prediction.logits.items()))
    border = stride * boxes.new_tensor([*level.shape[:1:-1]] * 2)
    return boxes.clamp(min=0).minimum(border).where((labels <= 0) | (labels >= border), boxes)


def _centreness(assigned: Assignment) -> Tensor:
    before = (assigned.centres - assigned.boxes[:, :2]).clamp(min=1)
    after = (assigned.boxes[:, 2:] - assigned.centres).clamp(min=1)
    return (torch.minimum(before, after) / torch.maximum(before, after)).prod(dim=1).sqrt()

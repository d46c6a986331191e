"""The Hungarian loss: each true box is learned by one query, and the other queries learn background."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from edgekit.nn.assign import IGNORE, Targets
from edgekit.nn.losses import BOX_WEIGHT, Losses, quality_focal, total
from edgekit.nn.overlap import centres, giou, iou, sides
from edgekit.teachers.sm_fsod.decoder import Answer

L1_WEIGHT = 0.5
NOBODY = -1


def misfit(boxes: Tensor, true: Tensor) -> Tensor:
    """Return GIoU and L1 losses. The second is relative to the true box, as an image may be of any size."""
    distance = ((boxes - true).abs().unflatten(-1, (2, 2)) / sides(true).clamp(min=1)[..., None, :]).mean(dim=(-2, -1))
    return BOX_WEIGHT * (1 - giou(boxes, true)) + L1_WEIGHT * distance


@torch.no_grad()
def match(answer: Answer, targets: Targets) -> Tensor:
    """Return, for each of (B, Q) queries, the index of the box that it is to learn, or NOBODY."""
    score = answer.logits.sigmoid().take_along_dim(targets.labels.clamp(min=0)[:, None], dim=2)
    # A diverged model is for `fit` to report, by its loss.
    costs = (misfit(answer.boxes[:, :, None], targets.boxes[:, None]) - score).nan_to_num(0, 0, 0).cpu().numpy()
    owners = torch.full(costs.shape[:2], NOBODY)
    for owner, cost, labels in zip(owners.numpy(), costs, targets.labels.cpu().numpy(), strict=True):
        (real,) = (labels != IGNORE).nonzero()
        queries, chosen = linear_sum_assignment(cost[:, real])
        owner[queries] = real[chosen]
    return owners.to(score.device)


def set_loss(answer: Answer, targets: Targets, owners: Tensor, counted: Tensor) -> Losses:
    """A matched query's score learns the IoU of its box. counted: (B, Q), the others that learn background."""
    image, query = (owners != NOBODY).nonzero(as_tuple=True)
    true, count = (image, owners[image, query]), max(len(image), 1)
    boxes, wanted = answer.boxes[image, query], torch.zeros_like(answer.logits)
    wanted[image, query, targets.labels[true]] = iou(boxes.detach(), targets.boxes[true])
    per_query = quality_focal(answer.logits, wanted).sum(dim=2) * (counted | (owners != NOBODY))
    return {"class": per_query.sum() / count, "box": misfit(boxes, targets.boxes[true]).sum() / count}


def hungarian_loss(answer: Answer, targets: Targets) -> Losses:
    point, boxes = centres(answer.boxes)[:, :, None], targets.boxes[:, None]
    inside = ((point > boxes[..., :2]) & (point < boxes[..., 2:])).all(dim=3)
    ignored = (inside & (targets.labels == IGNORE)[:, None]).any(dim=2)
    return set_loss(answer, targets, match(answer, targets), ~ignored)


def denoising_loss(answer: Answer, targets: Targets) -> Tensor:
    """For queries that are whole copies of `targets`, one after the other."""
    own = torch.arange(targets.labels.shape[1], device=targets.labels.device).where(targets.labels != IGNORE, NOBODY)
    owners = own.repeat(1, answer.boxes.shape[1] // max(own.shape[1], 1))
    return total(set_loss(answer, targets, owners, owners != NOBODY))

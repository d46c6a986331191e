"""The Hungarian loss: each true box is learned by one query, and the other queries learn background."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from edgekit.nn.assign import IGNORE, Targets
from edgekit.nn.iou import centres, giou, iou, sides
from edgekit.nn.losses import BOX_WEIGHT, Losses, quality_focal, total
from edgekit.teachers.sm_fsod.decoder import DecoderOutput

L1_WEIGHT = 0.5
UNMATCHED = -1


def box_cost(boxes: Tensor, true: Tensor) -> Tensor:
    """Return the GIoU cost plus the L1 cost, which is relative to the true box because an image may be of any size."""
    distance = ((boxes - true).abs().unflatten(-1, (2, 2)) / sides(true).clamp(min=1)[..., None, :]).mean(dim=(-2, -1))
    return BOX_WEIGHT * (1 - giou(boxes, true)) + L1_WEIGHT * distance


@torch.no_grad()
def match(output: DecoderOutput, targets: Targets) -> Tensor:
    """Return, for each of (B, Q) queries, the index of the box that it is to learn, or UNMATCHED."""
    score = output.logits.sigmoid().take_along_dim(targets.labels.clamp(min=0)[:, None], dim=2)
    # Costs that are not finite would stop the solver. `fit` reports a diverged model by its loss.
    costs = (box_cost(output.boxes[:, :, None], targets.boxes[:, None]) - score).nan_to_num(0, 0, 0).cpu().numpy()
    matches = torch.full(costs.shape[:2], UNMATCHED)
    for image_matches, cost, labels in zip(matches.numpy(), costs, targets.labels.cpu().numpy(), strict=True):
        (real,) = (labels != IGNORE).nonzero()
        queries, chosen = linear_sum_assignment(cost[:, real])
        image_matches[queries] = real[chosen]
    return matches.to(score.device)


def set_loss(output: DecoderOutput, targets: Targets, matches: Tensor, counted: Tensor) -> Losses:
    """A matched query's score learns the IoU of its box. counted: (B, Q), the others that learn background."""
    image, query = (matches != UNMATCHED).nonzero(as_tuple=True)
    true, count = (image, matches[image, query]), max(len(image), 1)
    boxes, target = output.boxes[image, query], torch.zeros_like(output.logits)
    target[image, query, targets.labels[true]] = iou(boxes.detach(), targets.boxes[true])
    per_query = quality_focal(output.logits, target).sum(dim=2) * (counted | (matches != UNMATCHED))
    return {"class": per_query.sum() / count, "box": box_cost(boxes, targets.boxes[true]).sum() / count}


def hungarian_loss(output: DecoderOutput, targets: Targets) -> Losses:
    point, boxes = centres(output.boxes)[:, :, None], targets.boxes[:, None]
    inside = ((point > boxes[..., :2]) & (point < boxes[..., 2:])).all(dim=3)
    ignored = (inside & (targets.labels == IGNORE)[:, None]).any(dim=2)
    return set_loss(output, targets, match(output, targets), ~ignored)


def denoising_loss(output: DecoderOutput, targets: Targets) -> Tensor:
    """Return the loss of the denoising queries, which are whole copies of `targets`, one after the other."""
    own = torch.arange(targets.labels.shape[1], device=targets.labels.device).where(targets.labels != IGNORE, UNMATCHED)
    matches = own.repeat(1, output.boxes.shape[1] // max(own.shape[1], 1))
    return total(set_loss(output, targets, matches, matches != UNMATCHED))

"""Label assignment: which cells learn which box."""

from typing import NamedTuple

import torch
from torch import Tensor

from edgekit.nn.blocks import Maps
from edgekit.nn.head import Prediction, cell_centres, flatten, to_boxes
from edgekit.nn.iou import iou
from edgekit.nn.levels import box_size, size_range

IGNORE = -1  # The label of a box that counts as neither an object nor background.
RADIUS = 1.5  # In cells, around a box's centre.
SIMOTA_RADIUS, SIMOTA_TOP_K, SIMOTA_IOU_WEIGHT = 2.5, 10, 3.0


class Targets(NamedTuple):
    boxes: Tensor  # (B, M, 4), padded with empty boxes.
    labels: Tensor  # (B, M), IGNORE for padding.
    masks: Tensor | None = None  # (B, M, S, S) bool, each stretched over its box; empty where it has no outline.

    def packed(self) -> "Targets":
        """Return the real boxes, with only as many others as it takes to pad every image to the same count."""
        real = self.labels != IGNORE
        ranked = real.byte().topk(int(real.sum(dim=1).max())).indices
        return Targets(self.boxes.take_along_dim(ranked[..., None], dim=1), self.labels.take_along_dim(ranked, dim=1))


class Assignment(NamedTuple):
    positive: Tensor  # (B, N) bool
    counted: Tensor  # (B, N) bool, false where a cell is neither positive nor background.
    boxes: Tensor  # (P, 4), for the positive cells in order.
    labels: Tensor  # (P,)
    centres: Tensor  # (P, 2)


class Placement:
    """Where the N cells of some maps lie relative to (B, M, 4) boxes. Its masks are (B, M, N)."""

    def __init__(self, maps: Maps, boxes: Tensor) -> None:
        cells = {stride: cell_centres(stride, level).flatten(1).T for stride, level in maps.items()}
        self.centres = torch.cat(list(cells.values()))
        limits = [
            self.centres.new_tensor([stride, *size_range(stride, list(maps))]).expand(len(level), 3)
            for stride, level in cells.items()
        ]
        stride, shortest, longest = torch.cat(limits).T  # Each (N,).

        x1, y1, x2, y2 = boxes[..., None].unbind(2)  # Each (B, M, 1).
        width, height = x2 - x1, y2 - y1
        off_x, off_y = (self.centres[:, 0] - (x1 + x2) / 2).abs(), (self.centres[:, 1] - (y1 + y2) / 2).abs()
        side = box_size(width, height)
        self.area = width * height
        self.inside = (off_x < width / 2) & (off_y < height / 2)
        self.sized = (side > shortest) & (side <= longest)  # On the level for the box's size.
        self.cells_off = torch.maximum(off_x, off_y) / stride  # From the box's centre.

    def near(self, radius: float = RADIUS) -> Tensor:
        # A box thinner than a cell may hold no cell's centre, so the nearest cell always counts.
        return (self.inside & (self.cells_off < radius)) | (self.cells_off <= 0.5)


def assign(maps: Maps, targets: Targets) -> Assignment:
    """Centre sampling: give each box the cells near its centre, on the level for its size. The smaller box wins."""
    placement = Placement(maps, targets.boxes)
    return _resolve(placement, targets, placement.area.where(placement.near() & placement.sized, torch.inf))


@torch.no_grad()
def simota(prediction: Prediction, targets: Targets) -> Assignment:
    """SimOTA: give each box the k nearby cells that predict it best, where k grows with their IoUs."""
    placement = Placement(prediction.logits, targets.boxes)
    near = placement.near(SIMOTA_RADIUS)
    ious = iou(targets.boxes[:, :, None], flatten(to_boxes(prediction.distances))[:, None]) * near
    score = flatten(prediction.scores()).mT.take_along_dim(targets.labels.clamp(min=0)[..., None], dim=1)
    cost = -((score + 1e-8).log() + SIMOTA_IOU_WEIGHT * (ious + 1e-8).log()).where(near, -torch.inf)
    top_k = min(SIMOTA_TOP_K, cost.shape[-1])
    dynamic_k = ious.topk(top_k).values.sum(dim=-1, keepdim=True).long().clamp(min=1)
    max_cost = cost.topk(top_k, largest=False).values.take_along_dim(dynamic_k - 1, dim=-1)
    return _resolve(placement, targets, cost.where(cost <= max_cost, torch.inf))


def _resolve(placement: Placement, targets: Targets, cost: Tensor) -> Assignment:
    """Match each cell to the real box with the lowest (B, M, N) cost, which is infinite where there is no match."""
    real = (targets.labels != IGNORE)[..., None]
    min_cost, matches = cost.where(real, torch.inf).min(dim=1)
    positive = min_cost.isfinite()
    image, cell = positive.nonzero(as_tuple=True)
    chosen = (image, matches[image, cell])
    counted = positive | ~(placement.inside & ~real).any(dim=1)
    return Assignment(positive, counted, targets.boxes[chosen], targets.labels[chosen], placement.centres[cell])

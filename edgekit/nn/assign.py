"""Which cells learn which box."""

from typing import NamedTuple

import torch
from torch import Tensor

from edgekit.nn.blocks import Maps
from edgekit.nn.head import cell_centres
from edgekit.nn.levels import size_range

IGNORE = -1  # The label of a box that is too cut off to be either a defect or background.
RADIUS = 1.5  # In cells, around a box's centre.


class Targets(NamedTuple):
    boxes: Tensor  # (B, M, 4), padded with empty boxes.
    labels: Tensor  # (B, M), IGNORE for padding.


class Assignment(NamedTuple):
    positive: Tensor  # (B, N) bool
    counted: Tensor  # (B, N) bool, false where a cell is neither positive nor background.
    boxes: Tensor  # (P, 4), for the positive cells in order.
    labels: Tensor  # (P,)
    centres: Tensor  # (P, 2)


def assign(maps: Maps, targets: Targets) -> Assignment:
    """Give each box the cells near its centre, on the level for its size. The smaller box wins a tie."""
    cells = {stride: cell_centres(stride, level).flatten(1).T for stride, level in maps.items()}
    centres = torch.cat(list(cells.values()))
    limits = [
        centres.new_tensor([stride, *size_range(stride, list(maps))]).expand(len(level), 3)
        for stride, level in cells.items()
    ]
    stride, shortest, longest = torch.cat(limits).T  # Each (N,).

    x1, y1, x2, y2 = targets.boxes[..., None].unbind(2)  # Each (B, M, 1).
    width, height = x2 - x1, y2 - y1
    off_x, off_y = (centres[:, 0] - (x1 + x2) / 2).abs(), (centres[:, 1] - (y1 + y2) / 2).abs()
    offset, side = torch.maximum(off_x, off_y), torch.maximum(width, height)
    inside = (off_x < width / 2) & (off_y < height / 2)
    # A box thinner than a cell may hold no cell's centre, so the nearest cell always counts.
    near = (inside & (offset < RADIUS * stride)) | (offset <= stride / 2)
    real = (targets.labels != IGNORE)[..., None]
    claims = near & real & (side > shortest) & (side <= longest)

    smallest, owner = torch.where(claims, width * height, torch.inf).min(dim=1)
    positive = smallest.isfinite()
    image, cell = positive.nonzero(as_tuple=True)
    chosen = (image, owner[image, cell])
    counted = positive | ~(inside & ~real).any(dim=1)
    return Assignment(positive, counted, targets.boxes[chosen], targets.labels[chosen], centres[cell])

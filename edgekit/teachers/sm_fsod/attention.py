"""Deformable attention in plain PyTorch. All geometry is in pixels, so that crops and whole boards look alike."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgekit.nn.blocks import Maps
from edgekit.nn.iou import centres, sides


def sample(level: Tensor, stride: int, points: Tensor) -> Tensor:
    """Return a (B, C, H, W) map's values at (B, N, P, 2) points, as (B, C, N, P)."""
    half_extent = points.new_tensor([level.shape[3], level.shape[2]]) * (stride / 2)
    return F.grid_sample(level.float(), points / half_extent - 1, padding_mode="border", align_corners=False)


def sample_around(maps: Maps, boxes: Tensor, offsets: Tensor) -> Tensor:
    """Return all levels' mean at (P, 2) offsets, in half sides, from (B, N, 4) boxes' centres, as (B, N, P, C)."""
    points = centres(boxes)[:, :, None] + offsets * sides(boxes)[:, :, None] / 2
    return torch.stack([sample(level, s, points) for s, level in maps.items()]).mean(dim=0).permute(0, 2, 3, 1)


def feed_forward(width: int, hidden: int) -> nn.Sequential:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))


class DeformableAttention(nn.Module):
    """Each head of a query reads a few points of each level, which it places itself around the query's box."""

    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.shape = (heads, levels, points)
        self.value = nn.Linear(width, width)
        self.place = nn.Linear(width, 3 * math.prod(self.shape))  # Two offsets and a weight for each point.
        self.mix = nn.Linear(width, width)
        nn.init.zeros_(self.place.weight)
        # Each head starts on its own ray from the centre to the box's edge, and further out on coarser levels.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        rays = torch.stack([angles.cos(), angles.sin(), torch.zeros(heads)], dim=-1)
        reach = torch.outer(torch.arange(1.0, levels + 1), torch.arange(1, points + 1) / points)
        self.place.bias = nn.Parameter((rays[:, None, None] * reach[..., None]).flatten())

    def forward(self, queries: Tensor, boxes: Tensor, memory: Maps) -> Tensor:
        """queries: (B, N, C). boxes: (B, N, 4)."""
        heads = self.shape[0]
        placed = self.place(queries).float().unflatten(2, (*self.shape, 3)).transpose(1, 2).flatten(0, 1)
        boxes = boxes.repeat_interleave(heads, dim=0)[:, :, None, None]
        points = centres(boxes) + placed[..., :2] * sides(boxes) / 2
        weights = placed[..., 2].flatten(2).softmax(dim=2).unflatten(2, self.shape[1:])
        read = []
        for index, (stride, level) in enumerate(memory.items()):
            values = self.value(level.movedim(1, 3)).movedim(3, 1).unflatten(1, (heads, -1)).flatten(0, 1)
            # Points before queries, so that the sum runs over whole rows and not over a handful of neighbours.
            found = sample(values, stride, points[:, :, index].transpose(1, 2))
            read.append((found * weights[:, None, :, index].mT).sum(dim=2))
        return self.mix(torch.stack(read).sum(dim=0).unflatten(0, (-1, heads)).flatten(1, 2).mT)

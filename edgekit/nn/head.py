"""The anchor-free head, and the boxes that its outputs stand for."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgekit.nn.blocks import Conv, Maps, by_stride
from edgekit.runtime.runner import CELLS_PER_UNIT

PRIOR_LOGIT = math.log(0.01 / 0.99)  # Every score starts at 0.01, so that background does not swamp the first steps.


class Prediction(NamedTuple):
    """A dense detector's raw output, the same in training and evaluation."""

    features: Maps
    logits: Maps  # One channel per class.
    distances: Maps  # Pixels from each cell's centre to the left, top, right and bottom of its box.
    centreness: Maps  # Logits; empty unless the head has that branch.

    def scores(self) -> Maps:
        scores = {stride: logits.float().sigmoid() for stride, logits in self.logits.items()}
        for stride, centreness in self.centreness.items():
            scores[stride] = (scores[stride] * centreness.float().sigmoid()).sqrt()
        return scores


class LevelHead(nn.Module):
    def __init__(self, inputs: int, width: int, classes: int, shared: int, decoupled: int, centreness: bool) -> None:
        super().__init__()
        self.trunk = _tower(inputs, width, shared)
        self.class_tower = _tower(width if shared else inputs, width, decoupled)
        self.box_tower = _tower(width if shared else inputs, width, decoupled)
        self.classify = _predictor(width, classes, bias=PRIOR_LOGIT)
        self.locate = _predictor(width, 4, bias=1.0)
        self.centre = _predictor(width, 1, bias=0.0) if centreness else None

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x = self.trunk(x)
        for_classes, for_boxes = self.class_tower(x), self.box_tower(x)
        # bfloat16 would round a box's edges to a quarter of a pixel or worse.
        with torch.autocast(x.device.type, enabled=False):
            for_classes, for_boxes = for_classes.float(), for_boxes.float()
            centreness = self.centre(for_boxes) if self.centre else None
            return self.classify(for_classes), self.locate(for_boxes), centreness


class DenseHead(nn.Module):
    """Each level has `shared` convolutions, and then a class tower and a box tower of `decoupled` more each.

    inputs: the width of the features at each stride that gets a head.
    """

    def __init__(
        self,
        inputs: dict[int, int],
        classes: int,
        *,
        width: int | None = None,
        shared: int = 0,
        decoupled: int = 0,
        centreness: bool = False,
    ) -> None:
        super().__init__()
        self.levels = by_stride(
            {s: LevelHead(each, width or each, classes, shared, decoupled, centreness) for s, each in inputs.items()}
        )

    def forward(self, features: Maps) -> Prediction:
        prediction = Prediction(features, {}, {}, {})
        for name, level in self.levels.items():
            stride = int(name)
            prediction.logits[stride], units, centreness = level(features[stride])
            prediction.distances[stride] = units * (CELLS_PER_UNIT * stride)
            if centreness is not None:
                prediction.centreness[stride] = centreness
        return prediction


def cell_centres(stride: int, like: Tensor) -> Tensor:
    """Return the (2, H, W) x and y, in pixels, of the cells of a (B, C, H, W) map."""
    height, width = like.shape[2:]
    x, y = ((torch.arange(side, device=like.device).float() + 0.5) * stride for side in (width, height))
    return torch.stack([x.expand(height, width), y[:, None].expand(height, width)])


def to_boxes(distances: Maps) -> Maps:
    signs = torch.tensor([-1.0, -1.0, 1.0, 1.0], device=next(iter(distances.values())).device)[:, None, None]
    return {stride: cell_centres(stride, d).repeat(2, 1, 1) + d * signs for stride, d in distances.items()}


def to_distances(boxes: Maps) -> Maps:
    centres = {stride: cell_centres(stride, level) for stride, level in boxes.items()}
    return {s: torch.cat([centres[s] - box[:, :2], box[:, 2:] - centres[s]], dim=1) for s, box in boxes.items()}


def flatten(maps: Maps) -> Tensor:
    """Return the cells of all levels as (B, N, C), finest level first, row by row."""
    return torch.cat([level.flatten(2).transpose(1, 2) for level in maps.values()], dim=1)


def unflatten(cells: Tensor, like: Maps) -> Maps:
    """Undo `flatten`, for maps of the same sizes as `like`."""
    sizes = {stride: level.shape[2:] for stride, level in like.items()}
    parts = cells.transpose(1, 2).split([size.numel() for size in sizes.values()], dim=2)
    return {stride: part.unflatten(2, size) for (stride, size), part in zip(sizes.items(), parts, strict=True)}


def _tower(inputs: int, width: int, depth: int) -> nn.Sequential:
    return nn.Sequential(*(Conv(width if index else inputs, width, 3) for index in range(depth)))


def _predictor(inputs: int, outputs: int, bias: float) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, 1)
    nn.init.normal_(conv.weight, std=0.01)
    conv.bias = nn.Parameter(torch.full((outputs,), bias))
    return conv

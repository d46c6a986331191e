"""The boxes that the decoder starts from."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from edgekit.nn.assign import Targets
from edgekit.nn.head import Prediction, flatten, to_boxes
from edgekit.nn.iou import sides

PIXELS_PER_QUERY = 32**2
MAX_QUERIES = 1000  # Attention among them grows with the square.
NOISY_COPIES, NOISE = 2, 0.25  # The most that an edge moves, as a share of the box's side.


@torch.no_grad()
def select_queries(proposals: Prediction) -> Tensor:
    """Return the (B, Q, 4) best proposals that outscore their neighbours.

    If there are too few, the worst of the others are added, since two queries on one object make matching unstable.
    """
    best = {stride: level.amax(dim=1, keepdim=True) for stride, level in proposals.scores().items()}
    peaks = flatten({s: level.where(level == F.max_pool2d(level, 3, 1, 1), -level) for s, level in best.items()})
    stride = min(best)
    count = min(math.ceil(best[stride][0].numel() * stride**2 / PIXELS_PER_QUERY), MAX_QUERIES)
    boxes = flatten(to_boxes({stride: level.clamp(min=1) for stride, level in proposals.distances.items()}))
    return boxes.take_along_dim(peaks.topk(count, dim=1).indices, dim=1)


def denoising_queries(targets: Targets) -> list[Tensor]:
    """Return jittered copies of the true boxes. They need no matching, so they teach from the first step."""
    reach = NOISE * sides(targets.boxes).repeat(1, 1, 2)
    return [targets.boxes + reach * (2 * torch.rand_like(reach) - 1) for _ in range(NOISY_COPIES)]

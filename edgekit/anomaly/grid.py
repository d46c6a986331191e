"""A map of scores as a detector of one class, so that it is saved, exported and tiled as any other."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgekit.nn.detector import Detector, Knowledge
from edgekit.nn.head import flatten, to_boxes
from edgekit.nn.losses import quality_focal
from edgekit.train.objective import Objective

CHANGED = 6  # Pixels of a blemish, from which a cell or a patch counts as holding one.


class GridDetector(Detector):
    """`forward` gives (B, 1, rows, columns) logits, for square cells whose sides are `cell` pixels."""

    least_threshold = 0.0

    def __init__(self, backbone: nn.Module, neck: nn.Module, multiple: int, cell: int) -> None:
        super().__init__(backbone, neck, multiple)
        self.cell = cell

    def objective(self) -> Objective:
        return Objective(self)

    def decode(self, prediction: Tensor) -> tuple[Tensor, Tensor]:
        halves = torch.full_like(prediction, self.cell / 2, dtype=torch.float32).expand(-1, 4, -1, -1)
        return flatten(to_boxes({self.cell: halves})), flatten({self.cell: prediction.float().sigmoid()})

    def knowledge(self, pixels: Tensor) -> Knowledge:
        raise TypeError("an anomaly model teaches nothing")


def cell_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Return the focal loss of (B, 1, rows, columns) logits for holding a blemish of the (B, 1, H, W) masks."""
    changed = F.avg_pool2d(masks.float(), masks.shape[-1] // logits.shape[-1], divisor_override=1)
    blemished = (changed >= CHANGED).float()
    # A cell beside a blemish sees it too, and is free to say so or not.
    counted = torch.maximum(blemished, (F.max_pool2d(changed, 3, 1, 1) == 0).float())
    return (counted * quality_focal(logits.float(), blemished)).sum() / blemished.sum().clamp(min=1)

"""An anomaly map as a detector of one class, so that it is saved, exported and tiled like any other."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgekit.nn.detector import Detector, Knowledge
from edgekit.nn.head import flatten, to_boxes
from edgekit.nn.losses import quality_focal
from edgekit.train.objective import Objective
from edgekit.train.schedule import Schedule

MIN_BLEMISH_PIXELS = 6  # A cell or a patch with fewer does not count as blemished.


class GridDetector(Detector):
    """`forward` gives (B, 1, rows, columns) logits, for square cells whose sides are `cell` pixels."""

    min_threshold = 0.0
    learns_blemishes = True  # Whether it is trained on painted blemishes too, and not only on good crops.
    schedule: Schedule | None = None  # In place of the usual one.

    def __init__(self, backbone: nn.Module, neck: nn.Module, multiple: int, cell: int) -> None:
        super().__init__(backbone, neck, multiple)
        self.cell = cell

    def objective(self) -> Objective:
        return Objective(self)

    def decode(self, prediction: Tensor) -> tuple[Tensor, Tensor]:
        halves = torch.full_like(prediction, self.cell / 2, dtype=torch.float32).expand(-1, 4, -1, -1)
        return flatten(to_boxes({self.cell: halves})), flatten({self.cell: prediction.float().sigmoid()})

    def knowledge(self, pixels: Tensor) -> Knowledge:
        raise TypeError("an anomaly model cannot be a teacher")


def cell_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Return the focal loss of (B, 1, rows, columns) logits for holding a blemish of the (B, 1, H, W) masks."""
    changed = F.avg_pool2d(masks.float(), masks.shape[-1] // logits.shape[-1], divisor_override=1)
    blemished = (changed >= MIN_BLEMISH_PIXELS).float()
    # A cell beside a blemish sees it too, so it counts as neither blemished nor clean.
    counted = torch.maximum(blemished, (F.max_pool2d(changed, 3, 1, 1) == 0).float())
    return (counted * quality_focal(logits.float(), blemished)).sum() / blemished.sum().clamp(min=1)

"""A map of scores as a detector of one class, so that it is saved, exported and tiled as any other."""

import torch
from torch import Tensor, nn

from edgekit.nn.detector import Detector, Knowledge
from edgekit.nn.head import flatten, to_boxes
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

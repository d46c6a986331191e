"""A detector: its network, its criterion and its decoding, each callable on its own."""

from typing import NamedTuple

from torch import Tensor, nn

from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Maps
from edgekit.nn.head import DenseHead, Prediction, flatten, to_boxes
from edgekit.nn.losses import Losses, dense_loss


class Knowledge(NamedTuple):
    """All that a teacher offers a student. The last three are its detections, one per cell."""

    features: Maps
    logits: Maps
    scores: Maps
    distances: Maps


class Detector(nn.Module):
    """Takes (B, H, W, C) uint8 pixels, with H and W multiples of `multiple`."""

    def __init__(self, backbone: nn.Module, neck: nn.Module, head: DenseHead, multiple: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = neck
        self.head = head
        self.multiple = multiple

    def forward(self, pixels: Tensor) -> Prediction:
        return self.head(self.neck(self.backbone(pixels)))

    def criterion(self, prediction: Prediction, targets: Targets) -> Losses:
        return dense_loss(prediction, targets)

    def decode(self, prediction: Prediction) -> tuple[Tensor, Tensor]:
        """Return (B, N, 4) boxes and (B, N, classes) scores, before NMS."""
        return flatten(to_boxes(prediction.distances)), flatten(prediction.scores())

    def knowledge(self, pixels: Tensor) -> Knowledge:
        prediction = self(pixels)
        return Knowledge(prediction.features, prediction.logits, prediction.scores(), prediction.distances)


class Decoded(nn.Module):
    """Pixels in, boxes and scores out: what gets exported."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self.detector.decode(self.detector(pixels))


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())

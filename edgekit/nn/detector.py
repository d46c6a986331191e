"""A detector: its network, its criterion and its decoding, each callable on its own."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from edgekit.core.manifest import NO_SHIFT, Shift
from edgekit.nn.assign import Targets, assign
from edgekit.nn.blocks import Maps
from edgekit.nn.frozen import FrozenEncoder
from edgekit.nn.head import DenseHead, Prediction, flatten, to_boxes
from edgekit.nn.losses import Losses, dense_loss


class Knowledge(NamedTuple):
    """All that a teacher offers a student. The last three are its detections, one per cell."""

    features: Maps
    logits: Maps
    scores: Maps
    distances: Maps

    @classmethod
    def of(cls, prediction: Prediction) -> "Knowledge":
        return cls(prediction.features, prediction.logits, prediction.scores(), prediction.distances)


class Detector(nn.Module, ABC):
    """Takes (B, H, W, C) uint8 pixels, with H and W multiples of `multiple`.

    `forward` returns a prediction, the same in training and evaluation, that only the detector itself reads.
    context: the side in pixels that its pooling or attention spans, which training images should fill.
    """

    mask_side = 0  # The side of the masks in its targets; 0 if it predicts none.

    def __init__(self, backbone: nn.Module, neck: nn.Module, multiple: int, context: int = 0) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = neck
        self.multiple = multiple
        self.context = context

    @property
    def frozen(self) -> FrozenEncoder | None:
        """If there is one, `forward` and `knowledge` also accept its tokens, after the pixels."""
        return None

    @abstractmethod
    def criterion(self, prediction: Any, targets: Targets) -> Losses: ...

    @abstractmethod
    def decode(self, prediction: Any) -> tuple[Tensor, Tensor]:
        """Return (B, N, 4) boxes and (B, N, classes) scores, before NMS."""

    @abstractmethod
    def knowledge(self, pixels: Tensor) -> Knowledge: ...

    def masks(self, prediction: Any, boxes: Tensor, scores: Tensor) -> Tensor | None:
        """Return (B, N, S, S) probabilities, each stretched over its decoded box."""
        return None


class DenseDetector(Detector):
    """One box and one score per class from every cell of a pyramid."""

    def __init__(self, backbone: nn.Module, neck: nn.Module, head: DenseHead, multiple: int, context: int = 0) -> None:
        super().__init__(backbone, neck, multiple, context)
        self.head = head

    def forward(self, pixels: Tensor) -> Prediction:
        return self.head(self.neck(self.backbone(pixels)))

    def criterion(self, prediction: Prediction, targets: Targets) -> Losses:
        return dense_loss(prediction, assign(prediction.logits, targets))

    def decode(self, prediction: Prediction) -> tuple[Tensor, Tensor]:
        return flatten(to_boxes(prediction.distances)), flatten(prediction.scores())

    def knowledge(self, pixels: Tensor) -> Knowledge:
        return Knowledge.of(self(pixels))


class Decoded(nn.Module):
    """The network as it is run and exported. It takes pixels, and returns boxes, scores and any masks."""

    def __init__(self, detector: Detector, shift: Shift = NO_SHIFT) -> None:
        super().__init__()
        self.detector = detector
        self.shift = nn.Buffer(torch.tensor(2 * shift, dtype=torch.float32)[:, None])

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        prediction = self.detector(pixels)
        boxes, scores = self.detector.decode(prediction)
        masks = self.detector.masks(prediction, boxes, scores)
        found = (boxes.mT + self.shift).mT, scores  # Transposed, since runtimes add slowly along a last axis of four.
        return found if masks is None else (*found, masks)


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())

"""The scout: a tiny network that says only where something may be, so that a student can skip the rest of a picture."""

from functools import partial
from typing import ClassVar

from pydantic import PositiveInt
from torch import nn

from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Conv, Patches, Stages
from edgekit.nn.detector import DenseDetector
from edgekit.nn.head import DenseHead, Prediction
from edgekit.nn.losses import Losses
from edgekit.nn.spec import Spec
from edgekit.students.ghost import Residual
from edgekit.students.pan import GhostPAN

PATCH, STRIDE, TOP_STRIDE = 8, 16, 32


class ClassAgnostic(DenseDetector):
    def criterion(self, prediction: Prediction, targets: Targets) -> Losses:
        return super().criterion(prediction, targets._replace(labels=targets.labels.clamp(max=0)))


class Scout(Spec):
    """Its patches keep every pixel, where a shrunken picture would lose the thinnest defects."""

    family: ClassVar[str] = "scout"
    learning_rate: ClassVar[float] = 1.2e-2

    stem: PositiveInt = 16
    width: PositiveInt = 32
    gamma: bool = False

    def fitted(self, levels: tuple[int, ...]) -> "Scout":
        return self.model_copy(update={"levels": (STRIDE,)})

    def for_grey_photographs(self) -> "Scout":
        return self.model_copy(update={"gamma": True})

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> DenseDetector:
        stem = nn.Sequential(Patches(PATCH, self.gamma), Conv(planes * PATCH**2, self.stem))
        stages = {STRIDE: self._stage(self.stem, depth=1), TOP_STRIDE: self._stage(self.width, depth=2)}
        backbone = Stages(stem, stages, dict.fromkeys(stages, self.width))
        neck = GhostPAN(backbone.widths, [STRIDE], self.width, partial(Conv, outputs=self.width))
        return ClassAgnostic(backbone, neck, DenseHead({STRIDE: self.width}, classes=1, shared=1), TOP_STRIDE)

    def _stage(self, inputs: int, depth: int) -> nn.Module:
        blocks = (Residual(Conv(self.width, self.width, 3)) for _ in range(depth))
        return nn.Sequential(Conv(inputs, self.width, 3, 2), *blocks)

"""The network of `compare`. It sees a picture and a good one of the same board, and learns on painted blemishes."""

from typing import ClassVar

from torch import Tensor, nn

from edgekit.anomaly.grid import GridDetector, cell_loss
from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Conv
from edgekit.nn.head import PRIOR_LOGIT
from edgekit.nn.losses import Losses
from edgekit.nn.spec import Spec
from edgekit.students.fast import FastGhost


class Spotter(GridDetector):
    min_threshold = 0.5  # The few held-out boards may all be unusually clean.

    def __init__(self, body: FastGhost, planes: int) -> None:
        student = body.build(planes, 1)
        super().__init__(student.backbone, student.neck, student.multiple, cell=body.levels[0])
        self.trunk = Conv(body.neck, body.neck // 2, 3)
        self.classify = nn.Conv2d(body.neck // 2, 1, 1)
        nn.init.constant_(self.classify.bias, PRIOR_LOGIT)  # type: ignore[arg-type]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.classify(self.trunk(self.neck(self.backbone(pixels))[self.cell]))

    def criterion(self, prediction: Tensor, targets: Targets) -> Losses:
        assert targets.masks is not None
        return {"blemish": cell_loss(prediction, targets.masks)}


class SpotterSpec(Spec):
    family: ClassVar[str] = "spotter"
    learning_rate: ClassVar[float] = 1.2e-2

    body: FastGhost

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> Spotter:
        return Spotter(self.body, planes)

"""The paper's student: the whole GhostNetV2, a five-level GhostPAN and the teacher's head."""

from typing import ClassVar

from pydantic import PositiveInt
from torch import nn

from edgekit.nn.blocks import Conv, Patches, Stages
from edgekit.nn.detector import DenseDetector
from edgekit.nn.head import DenseHead
from edgekit.nn.levels import PAPER_LEVELS
from edgekit.nn.spec import Spec
from edgekit.students.ghost import bottleneck
from edgekit.students.pan import GhostPAN

# GhostNetV2 1.0×, by stride. Each row: kernel, hidden width, output width, squeeze-and-excite.
GHOSTNET_V2 = {
    2: [(3, 16, 16, False)],
    4: [(3, 48, 24, False), (3, 72, 24, False)],
    8: [(5, 72, 40, True), (5, 120, 40, True)],
    16: [
        (3, 240, 80, False),
        (3, 200, 80, False),
        (3, 184, 80, False),
        (3, 184, 80, False),
        (3, 480, 112, True),
        (3, 672, 112, True),
    ],
    32: [(5, 672, 160, True), (5, 960, 160, False), (5, 960, 160, True), (5, 960, 160, False), (5, 960, 160, True)],
}
STEM_WIDTH = 16
PLAIN_BLOCKS = 2  # The first bottlenecks have no DFC attention.


class PaperGhost(Spec):
    family: ClassVar[str] = "ghost-paper"
    learning_rate: ClassVar[float] = 6e-3

    neck: PositiveInt
    head: PositiveInt

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> DenseDetector:
        backbone = self._backbone(planes)
        neck = GhostPAN(
            backbone.widths, self.levels, self.neck, lambda inputs: bottleneck(inputs, self.neck, self.neck, 5)
        )
        head = DenseHead(dict.fromkeys(self.levels, self.neck), classes, width=self.head, decoupled=2, centreness=True)
        return DenseDetector(backbone, neck, head, multiple=max(self.levels))

    def _backbone(self, planes: int) -> Stages:
        stages: dict[int, nn.Module] = {}
        widths = {}
        inputs, built = STEM_WIDTH, 0
        for stride, rows in GHOSTNET_V2.items():
            blocks = []
            for index, (kernel, hidden, outputs, excite) in enumerate(rows):
                step = 2 if index == 0 and stride > 2 else 1
                attention = built >= PLAIN_BLOCKS
                blocks.append(bottleneck(inputs, hidden, outputs, kernel, step, attention=attention, excite=excite))
                inputs, built = outputs, built + 1
            stages[stride], widths[stride] = nn.Sequential(*blocks), inputs
        for stride in self.levels:
            if stride not in stages:
                stages[stride], widths[stride] = Conv(inputs, inputs, 3, 2), inputs
        return Stages(nn.Sequential(Patches(), Conv(planes, STEM_WIDTH, 3, 2)), stages, widths)


SIZES = {"ghost-paper": PaperGhost(levels=PAPER_LEVELS, neck=192, head=192)}

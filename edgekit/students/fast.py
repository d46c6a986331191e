"""The fast family: few, wide, dense convolutions, since those run nearest to a processor's peak."""

from typing import ClassVar

from pydantic import PositiveInt
from torch import nn

from edgekit.nn.blocks import Conv, Patches, Stages
from edgekit.nn.detector import DenseDetector
from edgekit.nn.head import DenseHead
from edgekit.nn.levels import top_stride
from edgekit.nn.spec import Spec
from edgekit.students.ghost import Ghost, Residual, with_dfc
from edgekit.students.pan import GhostPAN

PATCH = 4
ATTENTION_STRIDE = 16


class FastGhost(Spec):
    family: ClassVar[str] = "ghost-fast"
    learning_rate: ClassVar[float] = 1.2e-2

    stem: PositiveInt
    stages: dict[int, tuple[PositiveInt, int]]  # Width and number of Ghost blocks, by stride.
    neck: PositiveInt
    context: PositiveInt | None = None  # Upsampling is slow, so the top stage may pass down fewer channels.
    head: PositiveInt | None = None
    attention: bool = False
    gamma: bool = False

    def fitted(self, levels: tuple[int, ...]) -> "FastGhost":
        """Keep one stage of context above the top head, and add attention only when boxes are large."""
        stages = {stride: stage for stride, stage in self.stages.items() if stride <= top_stride(levels)}
        return self.model_copy(update={"levels": levels, "stages": stages, "attention": max(levels) >= 32})

    def for_grey_photographs(self) -> "FastGhost":
        return self.model_copy(update={"gamma": True})

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> DenseDetector:
        patches = Patches(PATCH, self.gamma)
        stem = nn.Sequential(patches, Conv(planes * PATCH**2, self.stem), Conv(self.stem, self.stem, 3))
        stages: dict[int, nn.Module] = {}
        inputs = self.stem
        for stride, (width, depth) in self.stages.items():
            blocks = (self._block(width, stride) for _ in range(depth))
            stages[stride] = nn.Sequential(Conv(inputs, width, 3, 2), *blocks)
            inputs = width
        backbone = Stages(stem, stages, {stride: width for stride, (width, _) in self.stages.items()})
        neck = GhostPAN(backbone.widths, self.levels, self.neck, lambda inputs: Ghost(inputs, self.neck), self.context)
        head = DenseHead(dict.fromkeys(self.levels, self.neck), classes, width=self.head, shared=1)
        return DenseDetector(backbone, neck, head, multiple=max(self.stages))

    def _block(self, width: int, stride: int) -> Residual:
        ghost = Ghost(width, width, 3)
        return Residual(with_dfc(ghost, width, width) if self.attention and stride == ATTENTION_STRIDE else ghost)


# Widths are multiples of 32, so that each half of a Ghost block fills whole 16-channel vectors.
SIZES = {
    "ghost-pico": FastGhost(stem=16, stages={8: (32, 1), 16: (64, 2), 32: (96, 2)}, neck=32),
    "ghost-nano": FastGhost(stem=16, stages={8: (64, 1), 16: (96, 3), 32: (128, 2)}, neck=64, context=32, head=48),
    "ghost-small": FastGhost(stem=32, stages={8: (96, 2), 16: (192, 3), 32: (256, 2)}, neck=96),
}

"""Cascade Mask R-CNN on a pretrained Swin-T."""

from typing import ClassVar

from pydantic import NonNegativeInt, PositiveInt

from edgekit.nn.levels import top_stride
from edgekit.nn.spec import Spec
from edgekit.teachers.swin_cascade.backbone import DEPTHS, PATCH, WIDTH, Pyramid, swin
from edgekit.teachers.swin_cascade.cascade import STAGES, Cascade
from edgekit.teachers.swin_cascade.heads import BoxStage, MaskHead
from edgekit.teachers.swin_cascade.proposals import ProposalNetwork


class SwinCascade(Spec):
    family: ClassVar[str] = "swin-cascade"
    has_pretrained_backbone: ClassVar[bool] = True
    backbone_rate: ClassVar[float] = 0.2

    depths: tuple[PositiveInt, ...]  # Blocks kept of each of the backbone's stages.
    embedding: PositiveInt = WIDTH
    window: PositiveInt
    width: PositiveInt  # Of the pyramid and the heads' convolutions.
    convs: NonNegativeInt  # In each stage of the cascade, before its two dense layers.
    hidden: PositiveInt
    trim: bool = False  # Whether to drop the stages that the data's boxes are too small to need.
    masks: bool = False

    @property
    def learning_rate(self) -> float:
        return 0.5 / self.hidden  # AdamW moves a wider layer's output further for the same rate.

    def fitted(self, levels: tuple[int, ...]) -> "SwinCascade":
        needed = tuple(depth for index, depth in enumerate(self.depths) if PATCH * 2**index <= top_stride(levels))
        return self.model_copy(update={"levels": levels, "depths": needed if self.trim else self.depths})

    def with_masks(self) -> "SwinCascade":
        return self.model_copy(update={"masks": True})

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> Cascade:
        backbone = swin(planes, self.depths, self.embedding, self.window, pretrained)
        strides = list(backbone.widths)
        return Cascade(
            backbone,
            Pyramid(backbone.widths, self.width),
            ProposalNetwork(strides, self.width),
            [BoxStage(self.width, self.convs, self.hidden, classes, precision) for _, precision, _ in STAGES],
            MaskHead(strides, self.width) if self.masks else None,
            self.levels,
            context=self.window * max(strides),
        )


SIZES = {
    "swin-cascade": SwinCascade(depths=DEPTHS, window=7, width=256, convs=4, hidden=1024),
    "swin-cascade-s": SwinCascade(depths=(2, 2, 2, 2), window=8, width=48, convs=0, hidden=256, trim=True),
}

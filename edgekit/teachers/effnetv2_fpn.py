"""A pretrained EfficientNetV2, a feature pyramid and a decoupled head."""

from typing import ClassVar, Literal

from pydantic import PositiveInt
from torch import nn

from edgekit.nn.blocks import Patches, Stages
from edgekit.nn.detector import DenseDetector
from edgekit.nn.head import DenseHead
from edgekit.nn.levels import PAPER_LEVELS, top_stride
from edgekit.nn.spec import Spec
from edgekit.teachers.fpn import FPN
from edgekit.teachers.pretrained import Standardise, timm_network

BLOCKS_BY_STRIDE = {8: slice(0, 3), 16: slice(3, 5), 32: slice(5, 6)}


class EffNetV2FPN(Spec):
    family: ClassVar[str] = "effnetv2-fpn"
    has_pretrained_backbone: ClassVar[bool] = True
    learning_rate: ClassVar[float] = 4e-3

    backbone: Literal["tf_efficientnetv2_b0.in1k", "tf_efficientnetv2_s.in21k_ft_in1k"]
    width: PositiveInt
    head_depth: PositiveInt
    centreness: bool

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> DenseDetector:
        backbone = self._backbone(planes, pretrained)
        neck = FPN(backbone.widths, self.levels, self.width)
        head = DenseHead(
            dict.fromkeys(self.levels, self.width), classes, decoupled=self.head_depth, centreness=self.centreness
        )
        return DenseDetector(backbone, neck, head, multiple=max(*self.levels, *backbone.widths))

    def _backbone(self, planes: int, pretrained: bool) -> Stages:
        network = timm_network(self.backbone, planes, pretrained)
        stem = nn.Sequential(Patches(), Standardise(network), network.conv_stem, network.bn1)
        # The last stage holds most of the parameters, and small boxes do not need its context.
        strides = [stride for stride in BLOCKS_BY_STRIDE if stride <= top_stride(self.levels)]
        widths = {info["reduction"]: info["num_chs"] for info in network.feature_info}
        stages = {stride: network.blocks[BLOCKS_BY_STRIDE[stride]] for stride in strides}
        return Stages(stem, stages, {stride: widths[stride] for stride in strides})


SIZES = {
    "effnetv2-fpn": EffNetV2FPN(
        backbone="tf_efficientnetv2_s.in21k_ft_in1k", levels=PAPER_LEVELS, width=208, head_depth=2, centreness=True
    ),
    "effnetv2-fpn-s": EffNetV2FPN(backbone="tf_efficientnetv2_b0.in1k", width=64, head_depth=1, centreness=False),
}

"""A pretrained EfficientNetV2, a feature pyramid and a decoupled head."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import PositiveInt
from torch import nn

from edgekit.nn.blocks import Conv, Maps, Patches, Stages, Upsample, by_stride
from edgekit.nn.detector import DenseDetector
from edgekit.nn.head import DenseHead
from edgekit.nn.levels import PAPER_LEVELS
from edgekit.nn.spec import Spec
from edgekit.teachers.pretrained import Standardise, timm_network

BLOCKS_BY_STRIDE = {8: slice(0, 3), 16: slice(3, 5), 32: slice(5, 6)}


class FPN(nn.Module):
    """Top-down fusion of the backbone's maps, extended upward by strided convolutions."""

    def __init__(self, widths: dict[int, int], levels: Sequence[int], width: int) -> None:
        super().__init__()
        strides = sorted((stride for stride in widths if stride >= min(levels)), reverse=True)
        self.lateral = by_stride({stride: Conv(widths[stride], width, linear=True) for stride in strides})
        self.smooth = by_stride({stride: Conv(width, width, 3) for stride in strides if stride in levels})
        self.extend = by_stride({stride: Conv(width, width, 3, 2) for stride in levels if stride not in widths})
        self.upsample = Upsample()

    def forward(self, maps: Maps) -> Maps:
        fused: Maps = {}
        for name, lateral in self.lateral.items():
            stride = int(name)
            fused[stride] = lateral(maps[stride])
            if 2 * stride in fused:
                fused[stride] = fused[stride] + self.upsample(fused[2 * stride])
        for name, smooth in self.smooth.items():
            fused[int(name)] = smooth(fused[int(name)])
        for name, extend in self.extend.items():
            fused[int(name)] = extend(fused[int(name) // 2])
        return fused


class EffNetV2FPN(Spec):
    family: ClassVar[str] = "effnetv2-fpn"
    learning_rate: ClassVar[float] = 4e-3

    backbone: Literal["tf_efficientnetv2_b0.in1k", "tf_efficientnetv2_s.in21k_ft_in1k"]
    width: PositiveInt
    head_depth: PositiveInt
    centreness: bool

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> DenseDetector:
        backbone = self._backbone(planes, pretrained)
        neck = FPN(backbone.widths, self.levels, self.width)
        head = DenseHead(
            dict.fromkeys(self.levels, self.width), classes, apart=self.head_depth, centreness=self.centreness
        )
        return DenseDetector(backbone, neck, head, multiple=max(*self.levels, *backbone.widths))

    def _backbone(self, planes: int, pretrained: bool) -> Stages:
        network = timm_network(self.backbone, planes, pretrained)
        stem = nn.Sequential(Patches(), Standardise(network), network.conv_stem, network.bn1)
        # The last stage holds most of the parameters, and small boxes do not need its context.
        strides = [stride for stride in BLOCKS_BY_STRIDE if stride <= 2 * max(self.levels)]
        widths = {info["reduction"]: info["num_chs"] for info in network.feature_info}
        stages = {stride: network.blocks[BLOCKS_BY_STRIDE[stride]] for stride in strides}
        return Stages(stem, stages, {stride: widths[stride] for stride in strides})


SIZES = {
    "effnetv2-fpn": EffNetV2FPN(
        backbone="tf_efficientnetv2_s.in21k_ft_in1k", levels=PAPER_LEVELS, width=208, head_depth=2, centreness=True
    ),
    "effnetv2-fpn-s": EffNetV2FPN(backbone="tf_efficientnetv2_b0.in1k", width=64, head_depth=1, centreness=False),
}

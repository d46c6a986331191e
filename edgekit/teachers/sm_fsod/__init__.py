"""SM-FSOD: a ResNet and a deformable DETR with two meta-learners, which can gain a class from a few boxes."""

from collections.abc import Collection
from typing import ClassVar, Literal, cast

from pydantic import NonNegativeInt, PositiveInt
from torch import nn

from edgekit.nn.blocks import Patches, Stages
from edgekit.nn.detector import Detector
from edgekit.nn.levels import top_stride
from edgekit.nn.spec import Spec
from edgekit.teachers.fpn import FPN
from edgekit.teachers.pretrained import Standardise, timm_network
from edgekit.teachers.sm_fsod.attention import DeformableAttention
from edgekit.teachers.sm_fsod.branch import Branch
from edgekit.teachers.sm_fsod.decoder import Decoder, DecoderLayer
from edgekit.teachers.sm_fsod.detr import MetaDetr
from edgekit.teachers.sm_fsod.encoder import Encoder, EncoderLayer
from edgekit.teachers.sm_fsod.prototypes import DPGT, MOMP, Supports


class SMFSOD(Spec):
    family: ClassVar[str] = "sm-fsod"
    has_pretrained_backbone: ClassVar[bool] = True
    fades_zoom: ClassVar[bool] = False  # Classes gained from a few boxes need all the variety that there is.
    parts: ClassVar[tuple[str, ...]] = ("momp", "dpgt")

    without: tuple[str, ...] = ()
    backbone: Literal["resnet18.a1_in1k", "resnet50.a1_in1k"]
    blocks: dict[int, PositiveInt]  # How many blocks are kept of each backbone stage, by stride.
    width: PositiveInt
    hidden: PositiveInt
    heads: PositiveInt
    points: PositiveInt  # The sampling points of each head on each level.
    encoders: PositiveInt
    decoders: PositiveInt
    context: NonNegativeInt = 0
    gained: tuple[PositiveInt, ...] = ()  # How many classes each `fewshot` added.

    @property
    def learning_rate(self) -> float:
        return 0.4 / self.hidden

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> MetaDetr:
        backbone, width = self._backbone(planes, pretrained), self.width
        strides = {*self.levels, *(stride for stride in backbone.widths if stride > min(self.levels))}

        def attention() -> DeformableAttention:
            return DeformableAttention(width, self.heads, len(strides), self.points)

        def encoder_layer() -> EncoderLayer:
            guide = None if "dpgt" in self.without else DPGT(width, self.heads)
            return EncoderLayer(attention(), guide, width, self.hidden)

        momp = None if "momp" in self.without else MOMP(width)
        neck = FPN(backbone.widths, self.levels, width)
        branch = Branch(
            Supports(classes - sum(self.gained), width),
            Encoder(momp, [encoder_layer() for _ in range(self.encoders)], width, self.levels),
            Decoder([DecoderLayer(attention(), width, self.heads, self.hidden) for _ in range(self.decoders)]),
        )
        model = MetaDetr(backbone, neck, branch, max(strides), self.context)
        for count in self.gained:
            model.grow(count)
        return model

    def grow(self, model: Detector, count: int, confused: Collection[int]) -> "SMFSOD":
        cast(MetaDetr, model).grow(count, confused)
        return self.model_copy(update={"gained": (*self.gained, count)})

    def _backbone(self, planes: int, pretrained: bool) -> Stages:
        network = timm_network(self.backbone, planes, pretrained)
        stem = nn.Sequential(Patches(), Standardise(network), network.conv1, network.bn1, network.maxpool, network.act1)
        kept = [info for info in network.feature_info[1:] if info["reduction"] <= top_stride(self.levels)]
        stages = {i["reduction"]: getattr(network, i["module"])[: self.blocks[i["reduction"]]] for i in kept}
        return Stages(stem, stages, {info["reduction"]: info["num_chs"] for info in kept})


SIZES = {
    "sm-fsod": SMFSOD(
        backbone="resnet50.a1_in1k",
        blocks={4: 3, 8: 4, 16: 6, 32: 3},
        levels=(8, 16, 32, 64),
        width=256,
        hidden=1024,
        heads=8,
        points=4,
        encoders=6,
        decoders=6,
        context=256,
    ),
    "sm-fsod-s": SMFSOD(
        backbone="resnet18.a1_in1k",
        blocks={4: 1, 8: 1, 16: 1, 32: 1},
        width=64,
        hidden=128,
        heads=4,
        points=2,
        encoders=1,
        decoders=2,
    ),
}

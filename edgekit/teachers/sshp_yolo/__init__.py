"""SSHP-YOLO: YOLOv7's structure with ELAN-C, ASPPCSPC and the SIoU loss."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from edgekit.nn.assign import Targets, simota
from edgekit.nn.blocks import Maps, Patches, Stages, Upsample, by_stride
from edgekit.nn.detector import DenseDetector, Knowledge
from edgekit.nn.head import DenseHead, Prediction
from edgekit.nn.iou import IouFunction, ciou, siou
from edgekit.nn.levels import STRIDES, top_stride
from edgekit.nn.losses import Losses, dense_loss
from edgekit.nn.render import rendered
from edgekit.nn.spec import Spec
from edgekit.teachers.sshp_yolo.blocks import CBAM, ELAN, RepConv, atrous_pyramid, cbs, csp, halve, pooling_pyramid


class Neck(nn.Module):
    """A pyramid block on the coarsest map, then ELAN-W blocks down to the finest level and up again."""

    def __init__(
        self, inputs: dict[int, int], widths: dict[int, int], levels: Sequence[int], pyramid: nn.Module, taps: int
    ) -> None:
        super().__init__()

        def elan_w(stride: int) -> ELAN:
            width = widths[stride]
            return ELAN(2 * width, width, width, inner=width // 2, taps=taps, depth=1)

        downward, upward = sorted(widths, reverse=True)[1:], levels[1:]
        self.pyramid = pyramid
        self.from_above = by_stride({s: nn.Sequential(cbs(widths[2 * s], widths[s]), Upsample()) for s in downward})
        self.lateral = by_stride({s: cbs(inputs[s], widths[s]) for s in downward})
        self.down = by_stride({s: elan_w(s) for s in downward})
        self.from_below = by_stride({s: halve(widths[s // 2], widths[s]) for s in upward})
        self.up = by_stride({s: elan_w(s) for s in upward})
        self.finish = by_stride({s: RepConv(widths[s], 2 * widths[s]) for s in levels})

    def forward(self, maps: Maps) -> Maps:
        fused = {max(maps): self.pyramid(maps[max(maps)])}
        for name, elan in self.down.items():
            s = int(name)
            fused[s] = elan(torch.cat([self.lateral[name](maps[s]), self.from_above[name](fused[2 * s])], dim=1))
        for name, elan in self.up.items():
            s = int(name)
            fused[s] = elan(torch.cat([self.from_below[name](fused[s // 2]), fused[s]], dim=1))
        return fused | {int(name): finish(fused[int(name)]) for name, finish in self.finish.items()}


class Yolo(DenseDetector):
    box_iou: IouFunction

    def criterion(self, prediction: Prediction, targets: Targets) -> Losses:
        return dense_loss(prediction, simota(prediction, targets), self.box_iou)

    def knowledge(self, pixels: Tensor) -> Knowledge:
        """SimOTA may put a box on any level, so each is rendered on the level where a student learns its size."""
        if len(self.head.levels) == 1:
            return super().knowledge(pixels)
        prediction = self(pixels)
        return rendered(prediction.features, list(prediction.logits), *self.decode(prediction))


class SSHPYolo(Spec):
    family: ClassVar[str] = "sshp-yolo"
    learning_rate: ClassVar[float] = 8e-3
    parts: ClassVar[tuple[str, ...]] = ("elan-c", "asppcspc", "siou")

    without: tuple[str, ...] = ()
    patch: PositiveInt
    stem: tuple[tuple[PositiveInt, PositiveInt, PositiveInt], ...]  # Width, kernel and stride of each layer.
    stages: dict[int, tuple[PositiveInt, PositiveInt]]  # Width of each ELAN's branches and output, by stride.
    neck: dict[int, PositiveInt]
    depth: PositiveInt  # 3×3 convolutions between two of an ELAN's outputs.
    context: PositiveInt  # The side of the regions, in pixels, that take the place of the image in pooling.

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> Yolo:
        backbone = self._backbone(planes)
        top = max(backbone.widths)
        widths = {stride: width for stride, width in self.neck.items() if min(self.levels) <= stride <= top}
        pyramid = pooling_pyramid() if "asppcspc" in self.without else atrous_pyramid(widths[top], self.context // top)
        neck = Neck(
            backbone.widths, widths, self.levels, csp(backbone.widths[top], widths[top], pyramid), 2 * self.depth
        )
        head = DenseHead({stride: 2 * widths[stride] for stride in self.levels}, classes)
        model = Yolo(backbone, neck, head, multiple=top, context=self.context)
        model.box_iou = ciou if "siou" in self.without else siou
        return model

    def _backbone(self, planes: int) -> Stages:
        stem, inputs = nn.Sequential(Patches(self.patch)), planes * self.patch**2
        for width, kernel, stride in self.stem:
            stem.append(cbs(inputs, width, kernel, stride))
            inputs = width
        stages: dict[int, nn.Module] = {}
        for stride, (branch, width) in self.stages.items():
            if stride > top_stride(self.levels):
                break
            stage = nn.Sequential(halve(inputs, inputs)) if stages else nn.Sequential()
            stage.append(ELAN(inputs, branch, width, inner=branch, taps=2, depth=self.depth))
            if "elan-c" not in self.without:
                stage.append(CBAM(width, self.context // stride))
            stages[stride], inputs = stage, width
        return Stages(stem, stages, {stride: self.stages[stride][1] for stride in stages})


SIZES = {
    "sshp-yolo": SSHPYolo(
        levels=STRIDES,
        patch=1,
        stem=((32, 3, 1), (64, 3, 2), (64, 3, 1), (128, 3, 2)),
        stages={4: (64, 256), 8: (128, 512), 16: (256, 1024), 32: (256, 1024)},
        neck={8: 128, 16: 256, 32: 512},
        depth=2,
        context=640,
    ),
    "sshp-yolo-s": SSHPYolo(
        patch=4,
        stem=((32, 1, 1),),
        stages={4: (16, 48), 8: (32, 96), 16: (64, 192), 32: (96, 256)},
        neck={8: 64, 16: 96, 32: 128},
        depth=1,
        context=128,
    ),
}

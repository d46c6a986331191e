"""ResNet-18 up to stride 16, made of the kit's own blocks so that it is quantized and exported as a student is."""

import torch
from torch import Tensor, nn

from edgekit.nn.blocks import Add, Conv, Patches, Stages
from edgekit.teachers.pretrained import timm_network

WEIGHTS = "resnet18.tv_in1k"
WIDTHS = {4: 64, 8: 128, 16: 256}


class RectifiedAdd(Add):
    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return (first + second).relu()


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(Conv(inputs, outputs, 3, stride), Conv(outputs, outputs, 3, linear=True))
        self.shortcut = Conv(inputs, outputs, 1, stride, linear=True) if stride > 1 else nn.Identity()
        self.add = RectifiedAdd()

    def forward(self, x: Tensor) -> Tensor:
        return self.add(self.body(x), self.shortcut(x))


def resnet18(planes: int, pretrained: bool) -> Stages:
    inputs = WIDTHS[4]
    stem = nn.Sequential(Patches(), Conv(planes, inputs, 7, 2), nn.MaxPool2d(3, 2, 1))
    stages: dict[int, nn.Module] = {}
    for stride, width in WIDTHS.items():
        stages[stride], inputs = nn.Sequential(BasicBlock(inputs, width), BasicBlock(width, width)), width
    backbone = Stages(stem, stages, WIDTHS)
    if pretrained:
        _load_weights(backbone, planes)
    return backbone


@torch.no_grad()
def _load_weights(backbone: Stages, planes: int) -> None:
    source = timm_network(WEIGHTS, 3, pretrained=True)
    # The input's standardisation moves into the first convolution, which can then read the pixels as they are.
    mean, std = (torch.tensor(source.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
    kernels = source.conv1.weight / std
    source.bn1.running_mean += (kernels * mean).sum(dim=(1, 2, 3))
    source.conv1.weight = nn.Parameter(kernels if planes == 3 else kernels.sum(dim=1, keepdim=True))
    ours, theirs = (
        [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
        for network in (backbone, source)
    )
    for own, other in zip(ours, theirs, strict=False):  # Theirs goes on to stride 32.
        own.load_state_dict(other.state_dict())

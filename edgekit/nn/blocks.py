"""Building blocks.

Every operation that makes a tensor is a module, so that quantization can wrap it. No `forward` refers to a
channel count, so that pruning can change any of them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Maps = dict[int, Tensor]  # (B, C, H, W) tensors by their stride.


class Conv(nn.Module):
    """Convolution, batch norm and, unless `linear`, ReLU: the activation that INT8 kernels absorb."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        linear: bool = False,
    ) -> None:
        super().__init__()
        rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (rows // 2, columns // 2)
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.act = nn.Identity() if linear else nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.norm(self.conv(x)))


def depthwise(width: int, kernel: int | tuple[int, int], stride: int = 1, *, linear: bool = False) -> Conv:
    return Conv(width, width, kernel, stride, groups=width, linear=linear)


class Add(nn.Module):
    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second


class Concat(nn.Module):
    def forward(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, dim=1)


class Multiply(nn.Module):
    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        return x * gate


class Upsample(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(x, scale_factor=2.0, mode="nearest")


class Patches(nn.Module):
    """Turn (B, H, W, C) uint8 pixels into (B, size² C, H / size, W / size) floats from 0 to 1.

    A 1×1 convolution after this equals a strided one on the image, and is several times faster in INT8,
    whose kernels are slow on so few channels.

    gamma: whether to take their square root, so that a defect stands out nearly as much in shade as in full light.
    A logarithm would even that out fully, but takes three times as long.
    """

    def __init__(self, size: int = 1, gamma: bool = False) -> None:
        super().__init__()
        self.size = size
        self.gamma = gamma

    def forward(self, pixels: Tensor) -> Tensor:
        floats = self.arrange(pixels).float() * (1 / 255)
        return floats.sqrt() if self.gamma else floats

    def arrange(self, pixels: Tensor) -> Tensor:
        if self.size > 1:
            batch, height, width, planes = pixels.shape
            rows, columns = height // self.size, width // self.size
            strips = pixels.reshape(-1, self.size, columns, self.size * planes)
            pixels = strips.transpose(1, 2).reshape(batch, rows, columns, self.size**2 * planes)
        return pixels.permute(0, 3, 1, 2)


class Stages(nn.Module):
    """A backbone whose stages each halve the resolution. It returns the output of each one."""

    def __init__(self, stem: nn.Module, stages: dict[int, nn.Module], widths: dict[int, int]) -> None:
        super().__init__()
        self.stem = stem
        self.stages = by_stride(stages)
        self.widths = widths  # As built, for sizing a neck.

    def forward(self, pixels: Tensor) -> Maps:
        x = self.stem(pixels)
        maps = {}
        for stride, stage in self.stages.items():
            x = maps[int(stride)] = stage(x)
        return maps


def by_stride(modules: dict[int, nn.Module]) -> nn.ModuleDict:
    return nn.ModuleDict({str(stride): module for stride, module in modules.items()})

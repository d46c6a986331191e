"""A feature pyramid with batch norm, which computes only the outputs that have a head."""

from collections.abc import Sequence

from torch import nn

from edgekit.nn.blocks import Conv, Maps, Upsample, by_stride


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

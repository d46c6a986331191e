"""YOLOv7's blocks, and the attention and atrous pyramid that SSHP-YOLO adds to them."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation

SQUEEZE, MIN_HIDDEN = 16, 8  # Of the channel attention's hidden layer.
DILATIONS = (6, 12, 18)
POOL_SIZES = (5, 9, 13)


def cbs(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    """Convolution, batch norm and SiLU."""
    return Conv2dNormActivation(inputs, outputs, kernel, stride, dilation=dilation, activation_layer=nn.SiLU)


class Branches(nn.Module):
    def __init__(self, *branches: nn.Module) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], dim=1)


class ELAN(nn.Module):
    """Two 1×1 branches, one of which runs on through `taps` groups of `depth` 3×3s. Every output is merged."""

    def __init__(self, inputs: int, branch: int, outputs: int, *, inner: int, taps: int, depth: int) -> None:
        super().__init__()
        self.split = cbs(inputs, 2 * branch)
        self.groups = nn.ModuleList(
            nn.Sequential(*(cbs(inner if tap or layer else branch, inner, 3) for layer in range(depth)))
            for tap in range(taps)
        )
        self.merge = cbs(2 * branch + taps * inner, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.split(x)]
        _, x = parts[0].chunk(2, dim=1)
        for group in self.groups:
            x = group(x)
            parts.append(x)
        return self.merge(torch.cat(parts, dim=1))


def halve(inputs: int, outputs: int) -> Branches:
    """The MP block: max pooling beside a strided convolution."""
    half = outputs // 2
    return Branches(
        nn.Sequential(nn.MaxPool2d(2), cbs(inputs, half)), nn.Sequential(cbs(inputs, half), cbs(half, half, 3, 2))
    )


class RepConv(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.wide, self.point = (Conv2dNormActivation(inputs, outputs, size, activation_layer=None) for size in (3, 1))

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(self.wide(x) + self.point(x))


class CBAM(nn.Module):
    """Channel attention, pooled over regions of `span` cells, then spatial attention."""

    def __init__(self, width: int, span: int) -> None:
        super().__init__()
        hidden = max(width // SQUEEZE, MIN_HIDDEN)
        self.span = span
        self.channel = nn.Sequential(nn.Conv2d(width, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, width, 1))
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        pools: Sequence[Callable[..., Tensor]] = (F.adaptive_avg_pool2d, F.adaptive_max_pool2d)
        mean, peak = (self.channel(pool(x, _regions(x, self.span))) for pool in pools)
        x = x * _spread((mean + peak).sigmoid(), x)
        summary = torch.cat([x.mean(dim=1, keepdim=True), x.max(dim=1, keepdim=True).values], dim=1)
        return x * self.spatial(summary).sigmoid()


class ImagePooling(nn.Module):
    def __init__(self, width: int, span: int) -> None:
        super().__init__()
        self.span = span
        # No batch norm: a batch may hold a single region, which has no statistics.
        self.project = Conv2dNormActivation(width, width, 1, norm_layer=None, activation_layer=nn.SiLU)

    def forward(self, x: Tensor) -> Tensor:
        return _spread(self.project(F.adaptive_avg_pool2d(x, _regions(x, self.span))), x).expand_as(x)


def atrous_pyramid(width: int, span: int) -> Branches:
    atrous = [cbs(width, width, 3, dilation=dilation) for dilation in DILATIONS]
    # A tap that falls outside every training image gets no gradient, and must not act on larger ones.
    for branch in atrous:
        branch.get_parameter("0.weight").data *= F.pad(torch.ones(1, 1), (1, 1, 1, 1))
    return Branches(cbs(width, width), *atrous, ImagePooling(width, span))


def pooling_pyramid() -> Branches:
    return Branches(nn.Identity(), *(nn.MaxPool2d(size, 1, size // 2) for size in POOL_SIZES))


def csp(inputs: int, width: int, pyramid: Branches) -> nn.Sequential:
    """A pyramid beside a shortcut: SPPCSPC around the pooling one, ASPPCSPC around the atrous one."""
    before = (cbs(inputs, width), cbs(width, width, 3), cbs(width, width))
    after = (cbs(len(pyramid.branches) * width, width), cbs(width, width, 3))
    return nn.Sequential(Branches(nn.Sequential(*before, pyramid, *after), cbs(inputs, width)), cbs(2 * width, width))


def _regions(x: Tensor, span: int) -> tuple[int, int]:
    """Return the grid of regions to pool over. Pooling a whole image, as the paper does, would depend on its size."""
    rows, columns = (max(1, round(side / span)) for side in x.shape[2:])
    return rows, columns


def _spread(regions: Tensor, like: Tensor) -> Tensor:
    if regions.shape[2:] == (1, 1):
        return regions  # Broadcasting does it for free.
    return F.interpolate(regions, like.shape[2:], mode="bilinear").to(like.dtype)

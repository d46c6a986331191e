"""GhostPAN: a path aggregation network, which fuses the levels top-down and then bottom-up with Ghost blocks."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from edgekit.nn.blocks import Concat, Conv, Maps, Upsample, by_stride


class Merge(nn.Module):
    """Bring a neighbouring level to this one's resolution and fuse the two."""

    def __init__(self, resample: nn.Module, fuse: nn.Module) -> None:
        super().__init__()
        self.resample = resample
        self.join = Concat()
        self.fuse = fuse

    def forward(self, own: Tensor, neighbour: Tensor) -> Tensor:
        return self.fuse(self.join(own, self.resample(neighbour)))


class GhostPAN(nn.Module):
    """Only the merges that lead to one of `levels` are built.

    widths: the channels of each backbone output, by stride.
    fuse: makes the Ghost block that takes a concatenation of so many channels to `width`.
    context: the channels that a top stage with no head passes down; by default `width`.
    """

    def __init__(
        self,
        widths: dict[int, int],
        levels: Sequence[int],
        width: int,
        fuse: Callable[[int], nn.Module],
        context: int | None = None,
    ) -> None:
        super().__init__()
        *lower, self.top = (stride for stride in widths if stride >= min(levels))
        self.levels = tuple(levels)
        top_width = {self.top: context} if context and self.top not in levels else {}
        self.lateral = Conv(widths[self.top], top_width.get(self.top, width))
        self.down = by_stride(
            {s: Merge(Upsample(), fuse(widths[s] + top_width.get(2 * s, width))) for s in lower[::-1]}
        )
        self.up = by_stride({s: Merge(Conv(width, width, 3, 2), fuse(2 * width)) for s in self.levels[1:]})

    def forward(self, maps: Maps) -> Maps:
        maps = maps | {self.top: self.lateral(maps[self.top])}
        for name, merge in self.down.items():
            maps[int(name)] = merge(maps[int(name)], maps[int(name) * 2])
        for name, merge in self.up.items():
            maps[int(name)] = merge(maps[int(name)], maps[int(name) // 2])
        return {stride: level for stride, level in maps.items() if stride >= self.levels[0]}

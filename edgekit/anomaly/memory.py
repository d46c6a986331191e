"""A memory of good patches, as a pretrained network describes them. A cell's score is its distance from the nearest.

One bank holds small patches, wherever they were. The other holds large patches with their places, and so notices a part
that is missing, misplaced or turned.
"""

from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from edgekit.anomaly.grid import GridDetector
from edgekit.anomaly.resnet import WIDTHS, resnet18
from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Maps
from edgekit.nn.losses import Losses
from edgekit.nn.spec import Spec

FINE, COARSE = 8, 16  # The banks' strides.
PLACE = 2  # The last channels of a descriptor: its cell's row and column.
MIN_ENTRIES, MAX_ENTRIES = 2048, 4096
ENTRIES_PER_CELL = {FINE: 1, COARSE: 4}


class Bank(nn.Module):
    """Describes each cell at one stride, and returns the logit of its distance from the nearest entry."""

    def __init__(self, stride: int, width: int, entries: int) -> None:
        super().__init__()
        self.stride, self.knows_places = stride, stride == COARSE
        self.project = nn.Linear(WIDTHS[stride // 2] + WIDTHS[stride] + PLACE * self.knows_places, width)
        self.entries = nn.Parameter(torch.zeros(entries, width))
        self.limit = nn.Buffer(torch.tensor(0.0))  # The log distance at which the logit is 0.
        self.slope = nn.Buffer(torch.tensor(1.0))

    def forward(self, maps: Maps) -> Tensor:
        distances = nearest_distances(self.project(self.describe(maps)), self.entries)
        return (self.log_distances(distances) - self.limit) * self.slope

    def describe(self, maps: Maps) -> Tensor:
        """Return (B, rows, columns, C) descriptors. Each level has unit length, so that strong edges do not rule."""
        below, own = maps[self.stride // 2], maps[self.stride]
        if self.knows_places:
            below, own = _smoothed(below), _smoothed(own)
        parts = [_unit(level.permute(0, 2, 3, 1)) for level in (F.avg_pool2d(below, 2), own)]
        if self.knows_places:
            ones = torch.ones_like(parts[0][..., :1])
            parts += [ones.cumsum(dim=1), ones.cumsum(dim=2)]
        return torch.cat(parts, dim=3)

    def log_distances(self, distances: Tensor) -> Tensor:
        """Take (B, rows, columns) distances, and return (B, 1, rows, columns). A single small cell is too noisy."""
        return (distances[:, None] if self.knows_places else _smoothed(distances[:, None])).clamp(min=1e-3).log()


class Memory(GridDetector):
    def __init__(self, spec: "MemorySpec", planes: int, pretrained: bool) -> None:
        banks = nn.ModuleList(Bank(stride, spec.width, count) for stride, count in spec.entries.items())
        super().__init__(resnet18(planes, pretrained), banks, multiple=COARSE, cell=FINE)

    @property
    def banks(self) -> list[Bank]:
        return [bank for bank in self.neck.children() if isinstance(bank, Bank)]

    def forward(self, pixels: Tensor) -> Tensor:
        maps = self.backbone(pixels)
        fine, coarse = (bank(maps) for bank in self.banks)
        return torch.maximum(fine, F.interpolate(coarse, scale_factor=2.0, mode="nearest"))

    def criterion(self, prediction: Tensor, targets: Targets) -> Losses:
        raise TypeError("a memory is filled, and not trained")


class MemorySpec(Spec):
    family: ClassVar[str] = "memory"
    learning_rate: ClassVar[float] = 0

    width: PositiveInt  # Of an entry.
    entries: dict[int, PositiveInt] = dict.fromkeys((FINE, COARSE), MIN_ENTRIES)  # By stride.

    def for_pictures_of(self, pixels: int) -> "MemorySpec":
        """Return this spec with more entries, if so large a picture has more different patches to remember."""
        wanted = {stride: each * pixels // stride**2 for stride, each in ENTRIES_PER_CELL.items()}
        entries = {stride: min(max(count, MIN_ENTRIES), MAX_ENTRIES) for stride, count in wanted.items()}
        return self.model_copy(update={"entries": entries})

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> Memory:
        return Memory(self, planes, pretrained)


def nearest_distances(points: Tensor, entries: Tensor) -> Tensor:
    """Return the squared distance from each of the (..., D) points to the nearest of the (K, D) entries."""
    return F.linear(points, -2 * entries, (entries * entries).sum(dim=1)).amin(dim=-1) + (points * points).sum(dim=-1)


def _smoothed(maps: Tensor) -> Tensor:
    return F.avg_pool2d(maps, 3, 1, 1, count_include_pad=False)


def _unit(vectors: Tensor) -> Tensor:
    return vectors / ((vectors * vectors).sum(dim=-1, keepdim=True) + 1e-4).sqrt()

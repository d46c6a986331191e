"""Which pyramid level is responsible for a box of which size."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from edgekit.core.boxes import sides

STRIDES = (8, 16, 32)
PAPER_LEVELS = (8, 16, 32, 64, 128)
MAX_CELLS = 8  # A level takes boxes up to this many of its cells long.
MAX_ASPECT = 3  # A thinner box counts as shorter, or it would fall between the cells of a coarse level.
MIN_SHARE = 0.15  # A level that would get a smaller share of the boxes is not worth its latency.


def box_size(width: Tensor, height: Tensor) -> Tensor:
    """Return the size by which a box is given to a level: its longer side, unless it is thin."""
    return width.maximum(height).minimum(MAX_ASPECT * width.minimum(height))


def size_range(stride: int, levels: Sequence[int]) -> tuple[float, float]:
    """Return the range (low, high] of box sizes that belong to a level. The outer levels have no outer limit."""
    low = 0 if stride == min(levels) else MAX_CELLS * stride / 2
    return low, math.inf if stride == max(levels) else MAX_CELLS * stride


def top_stride(levels: Sequence[int]) -> int:
    """Return the coarsest stride that a backbone needs: one stage above the top head, for context."""
    return 2 * max(levels)


def levels_for(boxes: np.ndarray) -> tuple[int, ...]:
    """Return the strides at which (N, 4) boxes need a head."""
    # A fine level can learn a large box, but a coarse one misses a small box, so fewer of those are left out.
    small, large = np.quantile(sides(boxes).max(axis=1), [MIN_SHARE / 5, 1 - MIN_SHARE])

    def stride_for(side: float) -> int:
        return next((stride for stride in STRIDES if side <= MAX_CELLS * stride), STRIDES[-1])

    return tuple(stride for stride in STRIDES if stride_for(small) <= stride <= stride_for(large))

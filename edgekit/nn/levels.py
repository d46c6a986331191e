"""Which pyramid level answers for a box of which size."""

import math
from collections.abc import Sequence

import numpy as np

from edgekit.core.boxes import sides

STRIDES = (8, 16, 32)
PAPER_LEVELS = (8, 16, 32, 64, 128)
REACH = 8  # A level takes boxes up to this many of its cells long.
RARE = 0.15  # A level that would get a smaller share of the boxes is not worth its latency.


def size_range(stride: int, levels: Sequence[int]) -> tuple[float, float]:
    """Return the longest sides (above, up to] that belong to a level. The outer levels take all the rest."""
    low = 0 if stride == min(levels) else REACH * stride / 2
    return low, math.inf if stride == max(levels) else REACH * stride


def top_stride(levels: Sequence[int]) -> int:
    """Return the coarsest stride worth a backbone's stage: one of context above the top head."""
    return 2 * max(levels)


def levels_for(boxes: np.ndarray) -> tuple[int, ...]:
    """Return the strides at which (N, 4) boxes need a head."""
    small, large = np.quantile(sides(boxes).max(axis=1), [RARE / 5, 1 - RARE])  # Small boxes cannot move up.

    def stride_for(side: float) -> int:
        return next((stride for stride in STRIDES if side <= REACH * stride), STRIDES[-1])

    return tuple(stride for stride in STRIDES if stride_for(small) <= stride <= stride_for(large))

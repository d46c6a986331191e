"""Regions in which findings do not count, such as serial numbers and panel rails."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from edgekit.core.errors import reading
from edgekit.data.lines import numbered_lines

Region = str | tuple[float, float, float, float]


def as_boxes(regions: Iterable[Region]) -> np.ndarray:
    return np.reshape([_box(region, f"ignore region {region!r}") for region in regions], (-1, 4))


def ignore_file(golden: Path) -> Path:
    return golden.with_suffix(".ignore")


def regions_beside(golden: Path) -> np.ndarray:
    """Return the regions in `NAME.ignore`, if the golden board `NAME.png` has such a file."""
    file = ignore_file(golden)
    return np.reshape([_box(line, place) for place, line in numbered_lines(file)] if file.exists() else [], (-1, 4))


def within(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return a mask of the (N, 2) points that lie in any of the boxes."""
    inside = (points[:, None] >= boxes[:, :2]) & (points[:, None] <= boxes[:, 2:])
    return np.count_nonzero(inside[..., 0] & inside[..., 1], axis=1) > 0


def _box(region: Region, place: str) -> list[float]:
    with reading(place):
        box = [float(edge) for edge in (re.findall(r"[^\s,;]+", region) if isinstance(region, str) else region)]
        if len(box) != 4 or not all(map(math.isfinite, box)) or box[0] >= box[2] or box[1] >= box[3]:
            raise ValueError("expected x1,y1,x2,y2 in pixels, from the top left corner to the bottom right")
    return box

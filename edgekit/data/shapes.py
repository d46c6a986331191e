"""The shapes that labelling tools draw, as polygons. Angles are in degrees, clockwise on the screen."""

import math
from collections.abc import Sequence

import numpy as np

from edgekit.core.masks import Polygon, hull
from edgekit.data.builder import Label

ELLIPSE_CORNERS = 32


def polygon_label(name: str, points: Sequence[Sequence[float]] | np.ndarray) -> Label:
    outline = (flat(points),)
    return Label(name, hull(outline), outline)


def box_label(name: str, box: Sequence[float], angle: float, pivot: Sequence[float]) -> Label:
    """A turned rectangle becomes a polygon, inside an upright box."""
    x1, y1, x2, y2 = box
    corners = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
    return polygon_label(name, _turned(corners - pivot, angle) + pivot) if angle else Label(name, box)


def ellipse(centre: Sequence[float], radii: Sequence[float], angle: float = 0) -> np.ndarray:
    steps = np.linspace(0, math.tau, ELLIPSE_CORNERS, endpoint=False)
    return _turned(np.column_stack([np.cos(steps), np.sin(steps)]) * radii, angle) + centre


def flat(points: Sequence[Sequence[float]] | np.ndarray) -> Polygon:
    return tuple(np.ravel(points).tolist())


def _turned(points: np.ndarray, angle: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return points @ [[cos, sin], [-sin, cos]]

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


def box_label(name: str, box: Sequence[float], angle: float, pivot: np.ndarray | None = None) -> Label:
    """A rotated rectangle becomes a polygon inside an upright box. By default it is rotated about its centre."""
    if not angle % 360:
        return Label(name, box)
    x1, y1, x2, y2 = box
    corners = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
    pivot = np.array([x1 + x2, y1 + y2]) / 2 if pivot is None else pivot
    return polygon_label(name, _rotated(corners - pivot, angle) + pivot)


def centred_box(x: float, y: float, width: float, height: float) -> list[float]:
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def rotation_attribute(value: object) -> float:
    """CVAT exports a box's angle as an attribute. A user's own attribute of that name may hold any text."""
    try:
        return float(str(value))
    except ValueError:
        return 0


def ellipse(centre: Sequence[float], radii: Sequence[float], angle: float = 0) -> np.ndarray:
    steps = np.linspace(0, math.tau, ELLIPSE_CORNERS, endpoint=False)
    return _rotated(np.column_stack([np.cos(steps), np.sin(steps)]) * radii, angle) + centre


def flat(points: Sequence[Sequence[float]] | np.ndarray) -> Polygon:
    return tuple(np.ravel(points).tolist())


def _rotated(points: np.ndarray, angle: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return points @ [[cos, sin], [-sin, cos]]

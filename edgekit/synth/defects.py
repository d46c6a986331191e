"""Painting DeepPCB's six kinds of defect onto a copper mask, each where it can physically occur."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

REACH = 30  # How far a probe looks, in pixels.
MARGIN = 7  # Between a defect and the edge of its box.
ATTEMPTS = 200
FROM_PADS, FROM_DEFECTS = 16, 48  # A cut through a pad's ring would be none of the six kinds.


class Stroke(NamedTuple):
    """A round-ended line that adds copper or removes it."""

    start: np.ndarray
    end: np.ndarray
    radius: float
    copper: bool


class Probe(NamedTuple):
    """The shortest line through a point that ends where the material changes."""

    point: np.ndarray
    on_copper: bool
    start: np.ndarray
    direction: np.ndarray
    length: float
    clearance: float  # From the point to the nearest other material.


Painter = Callable[[Probe, np.random.Generator], Stroke | None]


def _across(on_copper: bool, longest: int) -> Painter:
    def paint(probe: Probe, rng: np.random.Generator) -> Stroke | None:
        if probe.on_copper != on_copper or not 7 <= probe.length <= longest:
            return None
        end = probe.start + probe.direction * probe.length
        return Stroke(probe.start, end, rng.uniform(1.5, 3), not on_copper)

    return paint


def _from_edge(on_copper: bool, shortest: int, longest: int) -> Painter:
    def paint(probe: Probe, rng: np.random.Generator) -> Stroke | None:
        if probe.on_copper != on_copper or not shortest <= probe.length <= longest:
            return None
        radius = rng.uniform(2.5, 3.5)
        depth = min(probe.length * rng.uniform(0.45, 0.6), 10) - radius
        return Stroke(probe.start, probe.start + probe.direction * depth, radius, not on_copper)

    return paint


def _island(on_copper: bool) -> Painter:
    def paint(probe: Probe, rng: np.random.Generator) -> Stroke | None:
        if probe.on_copper != on_copper or probe.clearance < 12:
            return None
        return Stroke(probe.point, probe.point + rng.uniform(-3, 3, 2), rng.uniform(2, 4.5), not on_copper)

    return paint


PAINTERS = {
    "open": _across(on_copper=True, longest=12),
    "short": _across(on_copper=False, longest=26),
    "mousebite": _from_edge(on_copper=True, shortest=9, longest=13),
    "spur": _from_edge(on_copper=False, shortest=14, longest=28),
    "copper": _island(on_copper=False),
    "pin-hole": _island(on_copper=True),
}


def paint_defects(
    copper: np.ndarray, pads: list[np.ndarray], rng: np.random.Generator, count: int
) -> list[tuple[str, list[int]]]:
    """Paint up to `count` defects in place, well apart. Return each one's kind and box."""
    painted: list[tuple[str, list[int]]] = []
    taken: list[np.ndarray] = []
    size = np.array(copper.shape[::-1])
    for kind in rng.choice(list(PAINTERS), count).tolist():
        for point in rng.uniform(REACH, size - REACH - 1, (ATTEMPTS, 2)):
            if _distance(point, pads) < FROM_PADS or _distance(point, taken) < FROM_DEFECTS:
                continue
            if (stroke := PAINTERS[kind](_probe(copper, point), rng)) and (box := _apply(copper, stroke)):
                painted.append((kind, box))
                taken.append(point)
                break
    return painted


_ANGLES = np.arange(16) * np.pi / 8
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_RAYS = _DIRECTIONS[:, None] * np.arange(REACH)[:, None]
_NEIGHBOURHOOD = np.indices((2 * REACH + 1,) * 2).reshape(2, -1).T - REACH


def _distance(point: np.ndarray, others: list[np.ndarray]) -> float:
    return np.abs(np.reshape(others, (-1, 2)) - point).max(axis=1).min(initial=np.inf)


def _probe(copper: np.ndarray, point: np.ndarray) -> Probe:
    x, y = np.rint(point + _RAYS).astype(int).transpose(2, 0, 1)
    seen = copper[y, x]
    changed = seen != seen[0, 0]
    reach = np.where(changed.any(axis=1), changed.argmax(axis=1), 2 * REACH)
    ray = int((reach + np.roll(reach, 8)).argmin())
    start = point + _DIRECTIONS[ray] * reach[ray]
    return Probe(point, bool(seen[0, 0]), start, -_DIRECTIONS[ray], reach[ray] + reach[ray - 8], reach.min())


def _apply(copper: np.ndarray, stroke: Stroke) -> list[int] | None:
    """Draw the stroke, and return the box around the pixels that it changed."""
    nearby = np.rint(stroke.start).astype(int) + _NEIGHBOURHOOD
    nearby = nearby[((nearby >= 0) & (nearby < copper.shape[::-1])).all(axis=1)]
    offsets = nearby - stroke.start
    along = stroke.end - stroke.start
    share = (offsets @ along / max(along @ along, 1e-6)).clip(0, 1)
    covered = np.linalg.norm(offsets - share[:, None] * along, axis=1) <= stroke.radius
    x, y = nearby[covered & (copper[nearby[:, 1], nearby[:, 0]] != stroke.copper)].T
    if not len(x):
        return None
    copper[y, x] = stroke.copper
    box = [x.min() - MARGIN, y.min() - MARGIN, x.max() + 1 + MARGIN, y.max() + 1 + MARGIN]
    return np.clip(box, 0, copper.shape[::-1] * 2).tolist()

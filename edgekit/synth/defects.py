"""Finding where each kind of defect can physically occur, and its shape there. Lengths are in trace widths."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edgekit.synth.artwork import COPPER, OTHER, RAYS, SUBSTRATE, Artwork, along_rays
from edgekit.synth.strokes import Mark, Stroke, drawn

MISSING_HOLE = "missing-hole"
PROBES, ATTEMPTS = 400, 8
REACH = 10.0  # The length of a probe's rays.


class Style(NamedTuple):
    trace: float  # The trace width. It and the margin are in pixels.
    margin: float  # Between a defect and the edge of its box.
    jitter: float = 1.0  # How irregular they are: from 0, for small, straight and smooth defects, to 1.


class Defect(NamedTuple):
    kind: str
    box: np.ndarray
    mark: Mark
    material: int  # What it is made of.


class Probe(NamedTuple):
    """The shortest line through a point that ends where the material changes. It starts at the nearer end."""

    point: np.ndarray
    start: np.ndarray
    direction: np.ndarray
    length: float
    clearance: float  # From the point to the nearest other material.
    material: int


Shaper = Callable[[Probe, np.random.Generator, float], Stroke | None]


def _across(probe: Probe, rng: np.random.Generator, jitter: float) -> Stroke | None:
    # Random points favour wide places, which this makes up for.
    if not 0.55 <= probe.length <= 2.8 + (REACH - 2.8) * jitter or rng.random() * probe.length > 1.5:
        return None
    middle, tilt = probe.start + probe.direction * probe.length / 2, jitter * rng.triangular(-0.8, 0, 0.8)
    half = _rotated(probe.direction, tilt) * (probe.length / 2 / np.cos(tilt) + 0.2)
    return Stroke(middle - half, middle + half, _log_uniform(rng, 0.18, 0.33 + jitter * (0.22 + 0.04 * probe.length)))


def _from_edge(probe: Probe, rng: np.random.Generator, jitter: float) -> Stroke | None:
    if probe.clearance > 0.6 or probe.length < 1 - 0.3 * jitter:
        return None
    large = _size_factor(rng, jitter)
    depth = large * _log_uniform(rng, 0.9 - 0.4 * jitter, 1.1 + 0.3 * jitter)
    depth = min(depth, probe.length * rng.uniform(0.45 - 0.1 * jitter, 0.6))
    if rng.random() < 0.2 * jitter:  # A shallow swelling along the edge.
        half = _rotated(probe.direction, np.pi / 2) * large * _log_uniform(rng, 0.1, 0.9)
        return Stroke(probe.start - half, probe.start + half, min(depth, _log_uniform(rng, 0.4, 0.8 * large)))
    radius = min(depth, _log_uniform(rng, 0.28 - 0.1 * jitter, 0.4 * large))
    tilt = jitter * rng.triangular(-1.2, 0, 1.2)
    return Stroke(probe.start, probe.start + _rotated(probe.direction, tilt) * (depth - radius) / np.cos(tilt), radius)


def _island(probe: Probe, rng: np.random.Generator, jitter: float) -> Stroke | None:
    if probe.clearance < 1 - 0.4 * jitter:
        return None
    large = _size_factor(rng, jitter)
    radius = _log_uniform(rng, 0.22 - 0.04 * jitter, 0.5 * large**0.6)
    # Irregular ones are never quite round, as pads and drilled holes are.
    length = max(jitter * radius * 0.7, large * _log_uniform(rng, 0.1, 0.3 + 0.6 * jitter))
    half = _rotated(probe.direction, rng.uniform(0, np.pi)) * length
    return Stroke(probe.point - half, probe.point + half, radius)


def _size_factor(rng: np.random.Generator, jitter: float) -> float:
    """Most defects are small, and a few are several times as large."""
    return 1 + 3 * jitter * rng.random() ** 3


class Kind(NamedTuple):
    shaper: Shaper
    material: int
    contacts: int  # The places at which it must meet that material: this is what makes it a short and not a spur.


ETCHED = {
    "open": Kind(_across, SUBSTRATE, 2),
    "short": Kind(_across, COPPER, 2),
    "mousebite": Kind(_from_edge, SUBSTRATE, 1),
    "spur": Kind(_from_edge, COPPER, 1),
    "copper": Kind(_island, COPPER, 0),
    "pin-hole": Kind(_island, SUBSTRATE, 0),
}
KINDS = (*ETCHED, MISSING_HOLE)


def plan_defects(
    artwork: Artwork, kinds: Sequence[str], style: Style, rng: np.random.Generator, taken: np.ndarray | None = None
) -> list[Defect]:
    """Return one defect of each kind that there is room for, apart from each other and from the boxes `taken`."""
    size, probes = artwork.materials.shape[::-1], _probes(artwork, style, rng)
    boxes = np.zeros((0, 4)) if taken is None else taken
    defects = []
    for kind in kinds:
        candidates = (
            _missing_holes(artwork, rng) if kind == MISSING_HOLE else _etched(artwork, ETCHED[kind], probes, style, rng)
        )
        for _, (mark, changed, material) in zip(range(ATTEMPTS), candidates, strict=False):
            box = Mark(mark.window, changed).box() + style.margin * np.array([-1, -1, 1, 1])
            overlaps = ((box[:2] < boxes[:, 2:]) & (box[2:] > boxes[:, :2])).all(axis=1)
            if box.min() >= 0 and (box[2:] <= size).all() and not overlaps.any():
                defects.append(Defect(kind, box, mark, material))
                boxes = np.vstack([boxes, box])
                break
    return defects


Candidate = tuple[Mark, np.ndarray, int]  # What is covered, which of that changes, and into what.


def _etched(
    artwork: Artwork, kind: Kind, probes: Sequence[Probe], style: Style, rng: np.random.Generator
) -> Iterator[Candidate]:
    if not (artwork.materials[::2, ::2] == kind.material).any():  # There is none to take a colour from.
        return
    for probe in map(probes.__getitem__, rng.permutation(len(probes))):
        if probe.material == kind.material or not (stroke := kind.shaper(probe, rng, style.jitter)):
            continue
        mark = drawn(stroke.scaled(style.trace), artwork.materials.shape, rng, style.jitter)
        before = artwork.materials[mark.window]
        changed = mark.covered & (before != kind.material)
        around = cv2.dilate(changed.view(np.uint8), np.ones((5, 5))).view(bool)
        if changed.sum() < 0.12 * style.trace**2 or (before[around] == OTHER).any():
            continue
        if cv2.connectedComponents((around & (before == kind.material)).view(np.uint8))[0] - 1 == kind.contacts:
            yield mark, changed, kind.material


def _missing_holes(artwork: Artwork, rng: np.random.Generator) -> Iterator[Candidate]:
    for *centre, radius, ring in rng.permutation(artwork.holes):
        mark = drawn(Stroke(np.array(centre), np.array(centre), radius + 1), artwork.materials.shape, rng, jitter=0)
        yield mark, mark.covered & (artwork.materials[mark.window] != ring), int(ring)


def _probes(artwork: Artwork, style: Style, rng: np.random.Generator) -> list[Probe]:
    points, far = rng.uniform(0, artwork.materials.shape[::-1], (PROBES, 2)), round(REACH * style.trace)
    seen = along_rays(artwork.materials, points, far)
    changed, materials = seen != seen[:, :1, :1], seen[:, 0, 0]
    reach = np.where(changed.any(axis=2), changed.argmax(axis=2), 2 * far) / style.trace
    behind = np.roll(reach, len(RAYS) // 2, axis=1)
    rays = (np.minimum(reach + behind, REACH) + reach / 4).argmin(axis=1)
    # A hole is no gap between conductors, and a cut through its ring would be none of the kinds.
    to_holes = np.linalg.norm(points[:, None] - artwork.holes[:, :2], axis=2) - artwork.holes[:, 2]
    usable = (materials != OTHER) & (to_holes.min(axis=1, initial=np.inf) > 1.4 * style.trace * (1 - style.jitter))
    return [
        Probe(point, point + RAYS[ray] * ahead[ray], -RAYS[ray], ahead[ray] + back[ray], ahead.min(), material)
        for point, ray, ahead, back, material in zip(
            *(each[usable] for each in (points / style.trace, rays, reach, behind, materials)), strict=True
        )
    ]


def _rotated(direction: np.ndarray, angle: float) -> np.ndarray:
    return direction * np.cos(angle) + np.array([-direction[1], direction[0]]) * np.sin(angle)


def _log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    return least * (most / least) ** rng.random()

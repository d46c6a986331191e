"""What a picture of a good board shows: where its copper lies, how wide its traces are, and where it is drilled."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from edgekit.core.images import is_thresholded, to_pixels

Shade = Literal["dark", "light"]

SUBSTRATE, COPPER, OTHER = 0, 1, 2  # OTHER is solder, print, and whatever lies around the board.
OUTLIER = 0.75  # A colour is OTHER if it is this far from both main colours, as a share of their distance apart.
MIN_CONTRAST = 18  # Between the two main colours. Uneven light alone gives less.
COMMON = 0.12  # A colour with a smaller share of a board may be only the blur at its edges.
ROUND = 0.68  # A disc fills 0.785 of its box.
SMALLEST_NET, SPECK = 60, 20  # Pixels. Specks of substrate, as in a hatched plane, are no edge of a conductor.
CLEAR_MAJORITY = 1.15
USUAL_TRACE, THINNEST_TRACE = 9.0, 5.0
RAYS = np.exp(1j * np.arange(16) * np.pi / 8).view(float).reshape(-1, 2)


class Artwork(NamedTuple):
    materials: np.ndarray  # (H, W) uint8
    holes: np.ndarray  # (N, 4): x, y, radius, and the material of its pad.


def shades_of(pixels: np.ndarray) -> np.ndarray:
    """Return (H, W) uint8: 0 for the darker of the two main colours, 1 for the lighter, or OTHER."""
    if is_thresholded(pixels):
        return (to_pixels(pixels, 1)[..., 0] > 127).view(np.uint8)
    colours = np.atleast_3d(cv2.GaussianBlur(pixels, (0, 0), 0.8)).astype(np.float32)
    some = colours[:: 1 + len(colours) // 150, ::7].reshape(-1, colours.shape[2])
    some = some[some.sum(axis=1).argsort()]
    # The lighter one is sought among the middle tones first, since pads and print are lighter still.
    pairs = (_two_medians(some[[len(some) // 12, int(share * len(some))]], some) for share in (0.55, 0.7, 0.85, 0.95))
    distinct = [pair for pair in pairs if np.linalg.norm(pair[0] - pair[1]) >= MIN_CONTRAST]
    if distinct:
        return _nearest(colours, max(distinct, key=lambda pair: min(np.mean(_nearest(some, pair) == 1), COMMON)))
    return np.full(colours.shape[:2], OTHER, np.uint8)


def copper_shade(boards: Sequence[np.ndarray]) -> Shade | None:
    """Return which of the `shades_of` some boards is copper, if that is clear: it forms more separate regions."""
    dark, light = (sum(_count_nets(shades != 1 - shade) for shades in boards) for shade in (0, 1))
    return "dark" if dark > CLEAR_MAJORITY * light else "light" if light > CLEAR_MAJORITY * dark else None


def artwork_of(shades: np.ndarray, copper: Shade) -> Artwork:
    order = [SUBSTRATE, COPPER, OTHER] if copper == "light" else [COPPER, SUBSTRATE, OTHER]
    materials = np.array(order, np.uint8)[shades]
    _, pieces, stats, _ = cv2.connectedComponentsWithStats((materials == SUBSTRATE).view(np.uint8))
    materials[(materials == SUBSTRATE) & (stats[:, 4] < SPECK)[pieces]] = OTHER
    candidates = [(*spot, COPPER) for spot in _round_spots(materials == SUBSTRATE)]
    candidates += [(*spot, OTHER) for spot in _round_spots(materials != OTHER)]
    return Artwork(materials, np.reshape([hole for hole in candidates if _in_pad(materials, *hole)], (-1, 4)))


def trace_width(artworks: Sequence[Artwork]) -> float:
    """Return the width in pixels of a usual trace, to which defects are scaled."""
    widths = []
    for materials, _ in artworks:
        depth = cv2.distanceTransform((materials == COPPER).view(np.uint8), cv2.DIST_L2, 3)
        widths.append(2 * depth[(depth > 1.5) & (depth >= cv2.dilate(depth, np.ones((3, 3))))])
    along_ridges = np.concatenate(widths)
    return max(THINNEST_TRACE, float(np.quantile(along_ridges, 0.35))) if len(along_ridges) else USUAL_TRACE


def along_rays(materials: np.ndarray, points: np.ndarray, reach: int) -> np.ndarray:
    """Return the (N, rays, reach) materials seen from (N, 2) points. The image's border is taken to go on."""
    x, y = np.rint(points.T[:, :, None, None] + RAYS.T[:, None, :, None] * np.arange(reach)).astype(int)
    return materials[y.clip(0, len(materials) - 1), x.clip(0, materials.shape[1] - 1)]


def _two_medians(pair: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Cluster colours into two by k-medians, leaving out the outliers."""
    for _ in range(5):
        shades = _nearest(colours, pair)
        pair = np.stack([np.median(colours[shades == n], axis=0) if n in shades else pair[n] for n in (0, 1)])
    return pair


def _nearest(colours: np.ndarray, pair: np.ndarray) -> np.ndarray:
    to_dark, to_light = (np.linalg.norm(colours - each, axis=-1) for each in pair)
    outliers = np.minimum(to_dark, to_light) > OUTLIER * np.linalg.norm(pair[0] - pair[1])
    return np.where(outliers, OTHER, to_light < to_dark).astype(np.uint8)


def _components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return x, y, longer side and area of each connected component as (N, 4), and a mask of the round ones."""
    _, _, stats, centres = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    side, area = stats[1:, 2:4].max(axis=1), stats[1:, 4]
    return np.column_stack([centres[1:], side, area]), (area > ROUND * side**2) & (area < 0.9 * side**2)


def _count_nets(mask: np.ndarray) -> int:
    pieces, is_round = _components(mask)  # Round ones are left out, since they may be holes as well as pads.
    return int((~is_round & (pieces[:, 3] >= SMALLEST_NET)).sum())


def _round_spots(mask: np.ndarray) -> np.ndarray:
    pieces, is_round = _components(mask)
    return pieces[is_round & (pieces[:, 2] >= 5) & (pieces[:, 2] <= 60), :3] * (1, 1, 0.5)


def _in_pad(materials: np.ndarray, x: float, y: float, radius: float, ring: int) -> bool:
    """Return whether a pad surrounds a spot: a closed ring, thicker than printed text and smaller than a plane."""
    seen = along_rays(materials, np.array([[x, y]]), int(5 * radius))[0, :, int(radius) :] == ring
    leaves = np.diff(seen.view(np.int8)) < 0
    widths = leaves.argmax(axis=1)[leaves.any(axis=1)] + 1
    closed = seen[:, :3].any(axis=1).all() and materials[round(y), round(x)] != COPPER
    return bool(closed and len(widths) >= 0.6 * len(RAYS) and np.median(widths) >= 1.15 * radius)

"""Pictures that a model cannot judge. A detector finds nothing in them, which must not be taken for a good board."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from edgekit.core.manifest import PictureRange
from edgekit.core.picture_stats import CELL, SMALLEST_SIDE, Levels, PictureStats, cell_means, halved, measure, to_grey
from edgekit.inspection.picture_range import NARROW_LIGHT, familiar_textures

DARKEST = 32  # The brightest parts of a lit board are brighter.
LEAST_STEP, LEAST_EDGES = 8, 0.01  # A board has this share of steps between its blocks. Uneven light alone has fewer.
NOISE = 1.8  # Pure noise keeps a quarter of its spread in the blocks. A board keeps this many times more, at least.
UNFAMILIAR = 0.05  # The share of a picture that may show new textures, beyond that in the training pictures.
UNLIKE_CELL, UNLIKE_SHARE = 0.6, 0.02  # How far a cell may differ from the golden board, and how many may differ more.

DARK, BLURRED, UNFAMILIAR_CONTENT = "too dark", "out of focus or smeared", "partly covered, or shows something else"
OTHER_COLOUR = "of another colour"


class Limit(NamedTuple):
    """How far beyond its usual range a figure may go: by a factor, and then by an amount."""

    figure: str
    fault: str
    factor: float  # Below 1 for a lower limit.
    slack: float = 0.0


# Training blurs and relights its pictures further than this.
LIMITS = (
    Limit("contrast", "too low in contrast", 0.85),
    Limit("glare", "washed out by glare", 1.1, 0.1),
    Limit("sharpness", BLURRED, 0.8),
    Limit("directional_sharpness", BLURRED, 0.7),
    Limit("fine_detail", BLURRED, 0.6),
    Limit("noise", "too noisy", 1.5, 0.04),
    Limit("saturation", OTHER_COLOUR, 0.6, 0.02),
    *(Limit(figure, OTHER_COLOUR, factor, 0.08) for figure in ("warmth", "tint") for factor in (0.7, 1.3)),
)
# Defects change these too, and a golden board has none, so they are compared only with the training pictures.
CONTENT_LIMITS = (
    Limit("mean", UNFAMILIAR_CONTENT, 0.8),
    Limit("mean", UNFAMILIAR_CONTENT, 1.2),
    Limit("sharpness", UNFAMILIAR_CONTENT, 1.5),
    *(Limit(figure, UNFAMILIAR_CONTENT, 1.1, 0.05) for figure in ("featureless", "empty_band")),
)


def measure_board(pixels: np.ndarray) -> PictureStats:
    """Measure (H, W, C) pixels, and raise a ValueError if they cannot show any board at all."""
    height, width = pixels.shape[:2]
    if min(height, width) < SMALLEST_SIDE:
        raise ValueError(f"it is only {width}×{height} pixels")
    stats = measure(pixels)
    if stats.levels.white < DARKEST:
        raise ValueError("it is black, or far too dark")
    steps = cv2.vconcat([cv2.Sobel(stats.blocks, cv2.CV_16S, x, 2 - x, ksize=1) for x in (0, 2)])
    if np.count_nonzero(np.abs(steps) >= LEAST_STEP) < LEAST_EDGES * steps.size:
        raise ValueError("it is blank")
    # A second difference has six times the variance of its terms.
    if 4 * cv2.norm(steps) / (6 * steps.size) ** 0.5 < NOISE * stats.grain:
        raise ValueError("it shows only noise")
    return stats


def faults_for_any_model(levels: Levels, channels: int) -> Iterator[str]:
    """The checks for a model that has no record of its pictures. They must allow for every product."""
    if levels.white < 68:
        yield DARK
    if levels.white * (1 - levels.contrast) > 128 and levels.glare > 0.1:
        yield "washed out by glare"
    if levels.fine_detail < 0.012:
        yield BLURRED
    if channels == 3 and not levels.saturation:
        yield "grey, and the model was trained on colour"


def faults_against_training(stats: PictureStats, known: PictureRange) -> Iterator[str]:
    faults = list(_outside(stats.levels, known.lowest, known.highest, known.light))
    yield from faults
    if not faults:  # Bad light or focus makes any board unfamiliar, and is the better explanation.
        unfamiliar = 1 - familiar_textures(known.textures)[stats.textures].mean()
        beyond = any(_exceeds(stats.levels, limit, known.lowest, known.highest) for limit in CONTENT_LIMITS)
        if beyond or unfamiliar > 1.5 * known.unfamiliar + UNFAMILIAR:
            yield UNFAMILIAR_CONTENT


def faults_against_golden(levels: Levels, golden: Levels, light: float = NARROW_LIGHT) -> Iterator[str]:
    return _outside(levels, golden._asdict(), golden._asdict(), light)


def unlike_cells(blocks: np.ndarray, golden: np.ndarray) -> np.ndarray:
    """Return a mask of the cells in which a picture's blocks do not resemble its aligned (H, W, C) golden board."""
    theirs = halved(to_grey(golden), 2)
    side = CELL // 4
    difference = cell_means(cv2.absdiff(blocks, theirs), side)
    texture = cell_means(cv2.absdiff(theirs, cv2.blur(theirs, (side + 1, side + 1))), side)
    return difference > UNLIKE_CELL * texture + 0.25 * cv2.meanStdDev(theirs)[1].item() + 2


def _outside(levels: Levels, lowest: Mapping[str, float], highest: Mapping[str, float], light: float) -> Iterator[str]:
    exposure = Limit("white", DARK, 1 / light), Limit("white", "too bright", light)
    faults = {limit.fault: None for limit in (*exposure, *LIMITS) if _exceeds(levels, limit, lowest, highest)}
    for fault in faults:
        yield _colour_fault(levels, lowest, highest) if fault == OTHER_COLOUR else fault


def _exceeds(levels: Levels, limit: Limit, lowest: Mapping[str, float], highest: Mapping[str, float]) -> bool:
    value, usual = getattr(levels, limit.figure), (lowest if limit.factor < 1 else highest)[limit.figure]
    return (usual - value if limit.factor < 1 else value - usual) > abs(usual * (limit.factor - 1)) + limit.slack


def _colour_fault(levels: Levels, lowest: Mapping[str, float], highest: Mapping[str, float]) -> str:
    if not levels.saturation:
        return "grey and not in colour"
    swapped = levels._replace(warmth=-levels.warmth)
    if any(_exceeds(swapped, limit, lowest, highest) for limit in LIMITS if limit.fault == OTHER_COLOUR):
        return OTHER_COLOUR
    return f"{OTHER_COLOUR}, as if red and blue were swapped (BGR)"

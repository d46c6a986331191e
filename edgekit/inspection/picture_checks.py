"""Pictures that a model cannot judge. A detector finds nothing in them, which must not be taken for a good board."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from edgekit.core.manifest import PictureRange
from edgekit.core.picture_stats import CELL, SMALLEST_SIDE, Levels, PictureStats, cell_means, halved, measure, to_grey
from edgekit.inspection.picture_range import familiar_textures

DARKEST = 32  # The brightest parts of a lit board are brighter.
LEAST_STEP, LEAST_EDGES = 8, 0.01  # A board has this share of steps between its blocks. Uneven light alone has fewer.
NOISE = 1.8  # Pure noise keeps a quarter of its spread in the blocks. A board keeps this many times more, at least.
UNFAMILIAR = 0.05  # The share of a picture that may show new textures, beyond that in the training pictures.
SPREAD = 0.12  # Where pictures vary widely, new ones may lie this share of the range beyond it, whatever the limit.
MANY_BOARDS = 100
UNLIKE_CELL = 0.2  # How much a cell may differ from the golden board, as a share of that board's standard deviation.
UNLIKE_SHARE = 0.03  # The share of the cells that may differ more.

DARK, BLURRED, UNFAMILIAR_CONTENT = "too dark", "out of focus or smeared", "partly covered, or shows something else"
OTHER_COLOUR, GLARE, FAINT = "of another colour", "washed out by glare", "too low in contrast, as under glare or haze"
HUES = ("warmth", "tint", "bright_warmth", "bright_tint")


class Limit(NamedTuple):
    """How far beyond its usual range a figure may go: by a factor, and then by an amount."""

    figure: str
    fault: str
    factor: float  # Below 1 for a lower limit.
    slack: float = 0.0


LIMITS = (
    Limit("contrast", FAINT, 0.8),
    Limit("local_contrast", FAINT, 0.8),
    Limit("glare", GLARE, 1.1, 0.1),
    Limit("sharpness", BLURRED, 0.7),
    Limit("directional_sharpness", BLURRED, 0.5),
    Limit("fine_detail", BLURRED, 0.5),
    Limit("noise", "too noisy", 1.5, 0.025),
    Limit("saturation", OTHER_COLOUR, 0.6, 0.02),
    *(Limit(figure, OTHER_COLOUR, factor, 0.08) for figure in HUES for factor in (0.6, 1.4)),
)
# Defects change these too, and a golden board has none, so they are compared only with the training pictures.
CONTENT_LIMITS = (
    Limit("mean", UNFAMILIAR_CONTENT, 0.7),
    Limit("mean", UNFAMILIAR_CONTENT, 1.3),
)
COVERED = Limit("featureless", UNFAMILIAR_CONTENT, 1.1, 0.05)
PATTERN_FIGURES, PATTERN_MARGIN = ("isotropy", "fine_isotropy", "least_structure", "most_structure"), 0.4


class Usual(NamedTuple):
    """The range of each figure, in the training pictures or in one golden board."""

    lowest: Mapping[str, float]
    highest: Mapping[str, float]
    light: float
    leniency: float = 1  # Multiplies how far each limit's factor lies from 1.

    def exceeded(self, levels: Levels, limit: Limit) -> bool:
        low, high, value = self.lowest[limit.figure], self.highest[limit.figure], getattr(levels, limit.figure)
        usual = low if limit.factor < 1 else high
        allowed = max(abs(usual * (limit.factor - 1)) * self.leniency, SPREAD * (high - low)) + limit.slack
        return (usual - value if limit.factor < 1 else value - usual) > allowed

    def faults(self, levels: Levels) -> Iterator[str]:
        if levels.white < self.lowest["white"] / self.light:
            yield DARK
        if levels.white > self.highest["white"] * self.light:
            yield "too bright"
        for fault in dict.fromkeys(limit.fault for limit in LIMITS if self.exceeded(levels, limit)):
            yield self._colour_fault(levels) if fault == OTHER_COLOUR else fault

    def strayed(self, levels: Levels) -> Iterator[str]:
        """Yield the names of the figures behind `faults`."""
        if not self.lowest["white"] / self.light <= levels.white <= self.highest["white"] * self.light:
            yield "white"
        yield from (limit.figure for limit in LIMITS if self.exceeded(levels, limit))

    def _colour_fault(self, levels: Levels) -> str:
        if not levels.saturation:
            return "grey and not in colour"
        swapped = levels._replace(warmth=-levels.warmth, bright_warmth=-levels.bright_warmth)
        if any(self.exceeded(swapped, limit) for limit in LIMITS if limit.fault == OTHER_COLOUR):
            return OTHER_COLOUR
        return f"{OTHER_COLOUR}, as if red and blue were swapped (BGR)"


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
        yield GLARE
    if levels.fine_detail < 0.012:
        yield BLURRED
    if levels.empty_band > 0.8:
        yield "mostly empty or covered"
    if channels == 3 and not levels.saturation:
        yield "grey, and the model was trained on colour"


def faults_against_training(stats: PictureStats, known: PictureRange) -> list[str]:
    # A few boards say little about the next design, and many say much.
    usual = Usual(known.lowest, known.highest, known.light, 0.5 if known.boards >= MANY_BOARDS else 1)
    faults = list(usual.faults(stats.levels))
    # Bad light or focus makes any board unfamiliar, and is then the better explanation.
    if usual.exceeded(stats.levels, COVERED) or (not faults and _is_unfamiliar(stats, known, usual)):
        faults.append(UNFAMILIAR_CONTENT)
    return faults


def faults_against_golden(levels: Levels, golden: Levels, light: float) -> list[str]:
    return list(Usual(golden._asdict(), golden._asdict(), light).faults(levels))


def unlike_cells(blocks: np.ndarray, golden: np.ndarray) -> np.ndarray:
    """Return a mask of the cells that have other shades than their aligned (H, W, C) golden board, or lack its detail.

    Each block is compared with its neighbours too, since lens distortion leaves edges a few pixels off.
    """
    theirs, near, side = halved(to_grey(golden), 2), np.ones((3, 3), np.uint8), CELL // 4
    darkest, brightest = cv2.erode(theirs, near), cv2.dilate(theirs, near)
    other_shade = cell_means(cv2.add(cv2.subtract(blocks, brightest), cv2.subtract(darkest, blocks)), side)
    detail = cell_means(cv2.dilate(cv2.morphologyEx(blocks, cv2.MORPH_GRADIENT, near), near), side)
    lost_detail = cell_means(cv2.subtract(brightest, darkest), side) - 2 * detail
    return np.maximum(other_shade, lost_detail) > UNLIKE_CELL * cv2.meanStdDev(theirs)[1].item()


def _is_unfamiliar(stats: PictureStats, known: PictureRange, usual: Usual) -> bool:
    def strays(figure: str) -> bool:
        low, high = known.lowest[figure], known.highest[figure]
        return abs(getattr(stats.levels, figure) - (low + high) / 2) > (0.5 + PATTERN_MARGIN) * (high - low)

    return bool(
        1 - familiar_textures(known.textures)[stats.textures].mean() > 1.5 * known.unfamiliar + UNFAMILIAR
        # On a black-and-white picture, only this tells a cover from bare board.
        or stats.levels.empty_band > max(known.highest["empty_band"] + 0.01, 0.5)
        or any(usual.exceeded(stats.levels, limit) for limit in CONTENT_LIMITS)
        or (known.boards >= MANY_BOARDS and any(map(strays, PATTERN_FIGURES)))
    )

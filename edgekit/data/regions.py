"""Turning a mask picture into boxes and outlines, one for each connected region."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edgekit.core.errors import reading
from edgekit.core.files import open_bytes
from edgekit.core.images import FORMATS, Size
from edgekit.core.limits import MAX_BOXES
from edgekit.core.masks import Outline
from edgekit.data.shapes import flat

WHITE = 255
COLOUR = 1 << 24  # Added to a colour's 0xRRGGBB, so that no colour equals a class index.
MAX_VALUES = 32  # More in one mask are shades, and not classes.


class Region(NamedTuple):
    value: int  # Of its pixels: a grey level, a palette index, or COLOUR + 0xRRGGBB.
    outline: Outline


class Mask(NamedTuple):
    size: Size
    regions: list[Region]
    mostly_painted: bool


def read_mask(path: Path) -> Mask:
    """Black and transparent pixels are the background."""
    with reading(path, Image.DecompressionBombError, SyntaxError), open_bytes(path) as file:
        try:
            picture = Image.open(file, formats=FORMATS)
        except UnidentifiedImageError:
            raise ValueError("this mask is not a readable image. Save it again as PNG.") from None
        values = _without_soft_edges(_pixel_values(ImageOps.exif_transpose(picture)), picture.format == "JPEG")
        regions = [Region(value, outline) for value in _painted(values) for outline in _outlines(values == value)]
    return Mask(values.shape[1::-1], regions, bool(np.mean(values != 0) > 0.9))


def _painted(values: np.ndarray) -> list[int]:
    return np.unique(values[values != 0]).tolist()


def _pixel_values(picture: Image.Image) -> np.ndarray:
    # An image editor may put any colour first in a palette. Labelling tools put the black background there.
    indexed = picture.mode == "P" and not any((picture.getpalette() or [])[:3])
    if picture.mode == "F":
        return (np.asarray(picture) > 0) * np.int32(WHITE)
    if indexed or picture.mode == "L" or picture.mode.startswith("I"):
        return np.asarray(picture, np.int32)
    red, green, blue, alpha = (np.asarray(band, np.int32) for band in picture.convert("RGBA").split())
    if not alpha.all() and not (red | green | blue).any():  # Black paint on a transparent layer.
        return alpha
    grey = (red == green) & (green == blue)
    return np.where(grey, red, COLOUR | red << 16 | green << 8 | blue) * (alpha > alpha.max() // 2)


def _without_soft_edges(values: np.ndarray, lossy: bool) -> np.ndarray:
    """Resizing or JPEG gives a black-and-white mask grey edges, which must not become classes."""
    import cv2  # Late, as it is slow to import.

    painted = _painted(values)
    if len(painted) < 2:
        return values
    brightest = painted[-1]
    shades = (values > MAX_VALUES) & (values < brightest - MAX_VALUES)
    if len(painted) > MAX_VALUES and (brightest >= COLOUR or shades.mean() > 0.25):
        raise ValueError(
            f"it is named like a mask, but has {len(painted):,} different colours. "
            "Save masks as PNG, with a black background and one flat colour for each class."
        )
    if not lossy:
        if not MAX_VALUES < brightest <= WHITE or len(painted) == 2 or painted[-2] <= MAX_VALUES:
            return values
        # A class fills an area with one value, while the shades of an edge are a pixel or two wide.
        uniform = cv2.morphologyEx(values.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
        if len(painted) <= MAX_VALUES and (uniform & (values > 0) & (values < brightest)).any():
            return values
    return (values > brightest // 2) * np.int32(WHITE)


def _outlines(painted: np.ndarray) -> list[Outline]:
    import cv2

    count, numbers, statistics, _ = cv2.connectedComponentsWithStats(painted.view(np.uint8), connectivity=8)
    if count - 1 > MAX_BOXES:
        raise ValueError(f"it has {count - 1:,} separate regions, and the limit is {MAX_BOXES:,}. Remove the specks.")
    outlines: list[Outline] = []
    for number, (left, top, width, height, _) in enumerate(statistics[1:].tolist(), start=1):
        region = np.pad(numbers[top : top + height, left : left + width] == number, 1)
        # Tracing the pixels' corners, and not their centres, makes the outline enclose them.
        corners = region[1:, 1:] | region[1:, :-1] | region[:-1, 1:] | region[:-1, :-1]
        contours, _ = cv2.findContours(
            corners.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
        )
        outlines.append((flat(contours[0].astype(float)),))
    return outlines

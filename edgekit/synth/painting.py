"""Painting defects into a picture of a real board, in the colours and the grain of its own materials."""

from collections.abc import Sequence

import cv2
import numpy as np

from edgekit.core.images import is_thresholded
from edgekit.synth.artwork import Artwork
from edgekit.synth.defects import Defect
from edgekit.synth.strokes import blended

SOFTNESS = (0.5, 0.9)  # The range of the blur's sigma, in pixels.
NEARBY = (4, 32, 256, 10**6)  # Pixels around a defect in which to look for its material.
MIN_PIXELS = 12  # Of that material, to take a colour from.


def painted(pixels: np.ndarray, artwork: Artwork, defects: Sequence[Defect], rng: np.random.Generator) -> np.ndarray:
    """Return a copy of (H, W, C) pixels with the defects."""
    result, sharp = pixels.copy(), is_thresholded(pixels)
    for defect in defects:
        window, covered = defect.mark
        swatch = _swatch(pixels, artwork, defect)
        colour = np.median(swatch, axis=0)
        noise_level = np.median(np.abs(np.diff(swatch.mean(axis=1), prepend=0)))
        grain = 0 if sharp else noise_level * rng.normal(size=(*covered.shape, 1))
        result[window] = blended(result[window], colour + grain, covered, 0 if sharp else rng.uniform(*SOFTNESS))
    return result


def _swatch(pixels: np.ndarray, artwork: Artwork, defect: Defect) -> np.ndarray:
    """Return the nearest (N, C) pixels of a defect's material, clear of its blurred edges."""
    for reach in NEARBY:
        near = tuple(slice(max(0, side.start - reach), side.stop + reach) for side in defect.mark.window)
        own = artwork.materials[near] == defect.material
        inner = cv2.erode(own.view(np.uint8), np.ones((3, 3))).view(bool)
        if inner.sum() >= MIN_PIXELS:
            return pixels[near][inner]
    return pixels[own]

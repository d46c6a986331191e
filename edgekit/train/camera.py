"""What alignment leaves between a picture and its golden board.

Training pairs can be far cleaner than a line's. A model that met only those would call every difference a defect.
"""

from functools import cache

import cv2
import numpy as np

from edgekit.core.images import is_thresholded

SLIP = 0.5  # Pixels, for each of the two.
LIGHT = 0.05
NOISE = 4.5  # The largest standard deviation, in grey levels.


def roughened(rng: np.random.Generator, pair: np.ndarray) -> np.ndarray:
    """Return a (side, side, 2 C) crop with each half jostled on its own."""
    return pair if is_thresholded(pair) else np.concatenate([jostled(rng, half) for half in np.split(pair, 2, 2)], 2)


def jostled(rng: np.random.Generator, crop: np.ndarray) -> np.ndarray:
    """Return a (side, side, C) crop moved by part of a pixel, relit and given noise."""
    if is_thresholded(crop):
        return crop
    shift = np.column_stack([np.eye(2), rng.uniform(-SLIP, SLIP, 2)])
    moved = cv2.warpAffine(np.ascontiguousarray(crop), shift, crop.shape[:2], borderMode=cv2.BORDER_REPLICATE)
    start = rng.integers(crop.size)
    noise = _noise(2 * crop.size)[start : start + crop.size].reshape(moved.shape)
    gain, spread = 1 + rng.triangular(-1, 0, 1) * LIGHT, rng.uniform(0, NOISE)
    return np.atleast_3d(cv2.addWeighted(moved, gain, noise, spread, 0, dtype=cv2.CV_8U))


@cache
def _noise(count: int) -> np.ndarray:
    """Drawing it afresh would take longer than the rest of a crop."""
    return np.random.default_rng(0).standard_normal(count, np.float32)

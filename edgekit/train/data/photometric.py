"""Photometric augmentation: changes of light and focus, and the small differences between two aligned pictures.

Training pairs can be far cleaner than a line's. A model that met only those would call every difference a defect.
"""

from functools import cache

import cv2
import numpy as np

from edgekit.core.images import is_thresholded

PAIR_SHIFT = 0.5  # The most that each picture of a pair is moved, in pixels.
PAIR_GAIN = 0.05
NOISE = 4.5  # The largest standard deviation, in grey levels.
GAIN, CONTRAST = 0.8, 0.5  # The largest changes, as natural logarithms. `inspect` accepts the middle of this range.
# Only this share of the crops gets that range, and the others a small part of it. Colour and brightness are cues to a
# class, which a small model is slow to learn if every crop distorts them.
WIDE_SHARE, NARROW = 0.4, 0.2
OFFSET = 0.15  # As a share of the crop's brightness.
BRIGHTEST = 230  # A gain stops short of lifting a crop's mean above this, which would wash out its defects.
BLUR_SHARE, BLUR = 0.08, 1.2  # The share of photographs that are blurred, and the largest sigma in pixels.


def jitter_light(rng: np.random.Generator, crop: np.ndarray) -> np.ndarray:
    """Return a (side, side, C) crop with another exposure and contrast, and sometimes slightly out of focus."""
    if rng.random() < BLUR_SHARE and not is_thresholded(crop):
        across, down = rng.uniform(0.3, BLUR, 2)
        crop = np.atleast_3d(cv2.GaussianBlur(np.ascontiguousarray(crop), (0, 0), across, sigmaY=down))
    mean = max(1.0, crop[::4, ::4].mean())
    reach = 1 if rng.random() < WIDE_SHARE else NARROW
    gain, contrast, offset = rng.triangular(-1, 0, 1, size=3) * (GAIN, CONTRAST, OFFSET) * reach
    levels = (np.arange(256) - mean) * np.exp(contrast) + mean * (1 + offset)
    return (levels * min(np.exp(gain), max(1, BRIGHTEST / mean))).clip(0, 255).astype(np.uint8).take(crop)


def jitter_pair(rng: np.random.Generator, pair: np.ndarray) -> np.ndarray:
    """Return a (side, side, 2 C) crop of an image and its golden board, each jittered on its own."""
    if is_thresholded(pair):
        return pair
    return np.concatenate([jitter_camera(rng, half) for half in np.split(pair, 2, axis=2)], axis=2)


def jitter_camera(rng: np.random.Generator, crop: np.ndarray) -> np.ndarray:
    """Return a (side, side, C) crop moved by part of a pixel, with a slightly different gain and with noise."""
    if is_thresholded(crop):
        return crop
    shift = np.column_stack([np.eye(2), rng.uniform(-PAIR_SHIFT, PAIR_SHIFT, 2)])
    moved = cv2.warpAffine(np.ascontiguousarray(crop), shift, crop.shape[:2], borderMode=cv2.BORDER_REPLICATE)
    start = rng.integers(crop.size)
    noise = _noise(2 * crop.size)[start : start + crop.size].reshape(moved.shape)
    gain, spread = 1 + rng.triangular(-1, 0, 1) * PAIR_GAIN, rng.uniform(0, NOISE)
    return np.atleast_3d(cv2.addWeighted(moved, gain, noise, spread, 0, dtype=cv2.CV_8U))


@cache
def _noise(count: int) -> np.ndarray:
    """Return noise to cut pieces from. Drawing new noise would take longer than the rest of a crop."""
    return np.random.default_rng(0).standard_normal(count, np.float32)

"""Synthetic anomalies of no particular kind. To find them, a network has to learn what belongs on a board."""

import cv2
import numpy as np

from edgekit.core.images import is_thresholded
from edgekit.synth.strokes import Stroke, Window, blended, drawn

VISIBLE = 11  # The smallest change that counts, in grey levels of any one channel.
EDGE = 6.5  # A patch whose standard deviation is above this holds an edge.
MIN_PIXELS = 10
ATTEMPTS = 3
LARGE, FOREIGN, COPIED, TURNED = 0.04, 0.08, 0.2, 0.08  # Shares of the blemishes. The rest take a colour from nearby.


def blemished(pixels: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return (H, W, C) pixels with up to `count` blemishes, and a mask of where they visibly changed."""
    result, mask, sharp = pixels.copy(), np.zeros(pixels.shape[:2], bool), is_thresholded(pixels)
    for _ in range(count * ATTEMPTS):
        window, covered = drawn(_stroke(pixels, rng), pixels.shape, rng, jitter=rng.random() ** 2)
        paint = _paint(pixels, window, rng)
        paint = np.where(paint > pixels.mean(), pixels.max(), pixels.min()) if sharp else paint
        after = blended(result[window], paint, covered, 0 if sharp else rng.uniform(0.4, 1.2))
        change = np.atleast_3d(cv2.blur(np.float32(after) - result[window], (3, 3)))
        changed = np.abs(change).max(axis=2) > VISIBLE
        if changed.sum() >= MIN_PIXELS:
            result[window], mask[window], count = after, mask[window] | changed, count - 1
            if not count:
                break
    return result, mask


def _stroke(pixels: np.ndarray, rng: np.random.Generator) -> Stroke:
    # Mostly at the edges of things, as defects are, but no more at bright edges than at faint ones.
    for corner in rng.integers(0, np.maximum(np.subtract(pixels.shape[1::-1], 8), 1), (rng.integers(1, 9), 2)):
        x, y = corner.tolist()
        if max(cv2.meanStdDev(pixels[y : y + 8, x : x + 8])[1]) > EDGE:
            break
    radius = rng.uniform(8, 24) if rng.random() < LARGE else 1.3 * 6 ** rng.random()
    angle = np.pi * (rng.integers(4) / 4 if rng.random() < 0.6 else rng.random())
    half = np.array([np.cos(angle), np.sin(angle)]) * 24 ** rng.random()
    middle = corner + rng.uniform(0, 8, 2)
    return Stroke(middle - half, middle + half, radius)


def _paint(pixels: np.ndarray, window: Window, rng: np.random.Generator) -> np.ndarray:
    under, draw = pixels[window], rng.random()
    if draw < FOREIGN:
        return under + rng.uniform(0.3, 1) * (rng.uniform(0, 255, pixels.shape[2]) - under)
    if draw > 1 - TURNED:
        return under[::-1, ::-1]
    reach = 12 if rng.random() < 0.7 else 48
    rows, columns = (np.arange(side.start, side.stop) + rng.integers(-reach, reach + 1) for side in window)
    nearby = pixels.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    if draw < FOREIGN + COPIED:
        return nearby
    # Add the camera's own noise, or the network would learn to look for smooth patches.
    grain = 1.05 * np.median(np.abs(np.diff(np.float32(nearby[::3]), axis=1, prepend=0)))
    y, x = rng.integers(nearby.shape[:2])
    return nearby[y : y + 2, x : x + 2].mean(axis=(0, 1)) + grain * rng.uniform(0, 1.2) * rng.normal(size=under.shape)

"""Whole good pictures as the camera might take them another time, and with a plain defect."""

import cv2
import numpy as np
import torch

from edgekit.core.manifest import Symmetry
from edgekit.train.data.views import allowed_views

SHIFT, DEGREES, ZOOM, GAIN = 12, 3, 0.03, 0.15  # The largest changes. The first is in pixels.
STAIN = 1 / 16  # Its radius, as a share of the picture's shorter side.
MAX_STAIN = 24


def another_view(rng: np.random.Generator, pixels: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    """Return (H, W, C) pixels slightly moved and relit, and mirrored or turned if that is allowed."""
    views = allowed_views(symmetry)
    pixels = views[rng.integers(len(views))].apply_to_grid(torch.tensor(pixels), 0).contiguous().numpy()
    (height, width), (*shift, degrees, zoom, gain) = pixels.shape[:2], rng.triangular(-1, 0, 1, size=5)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), DEGREES * degrees, 1 + ZOOM * zoom)
    matrix[:, 2] += SHIFT * np.array(shift)
    moved = cv2.warpAffine(pixels, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return np.atleast_3d(cv2.convertScaleAbs(moved, alpha=1 + GAIN * gain))


def stained(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """Return the pixels with a spot near their middle that nobody would overlook."""
    x, y = (rng.uniform(0.25, 0.75, 2) * pixels.shape[1::-1]).astype(int).tolist()
    radius = round(min(STAIN * min(pixels.shape[:2]), MAX_STAIN))
    colour = (pixels[y, x].astype(int) + 128) % 256
    return cv2.circle(pixels.copy(), (x, y), radius, colour.tolist(), cv2.FILLED)

"""Frames that show no board. A detector finds nothing in them, which must not be taken for a good one."""

import numpy as np

from edgekit.core.images import to_pixels

GLANCE, BLOCK = 192, 4  # Pixels looked at along each side; and those averaged to tell a pattern from noise.
DARKEST = 32  # The brightest parts of a lit board are brighter.
LEAST_CONTRAST = 8  # Between neighbouring blocks. Uneven light alone gives less.
NOISE = 1.8  # Pure noise keeps 1 / BLOCK of its spread in the blocks. A board keeps this many times more, at least.


def fault_of(pixels: np.ndarray) -> str | None:
    """Say why (H, W, C) pixels cannot be a picture of a board, if so."""
    height, width = pixels.shape[:2]
    if min(height, width) < 4 * BLOCK:
        return f"is only {width}×{height} pixels"
    # Whole blocks of neighbours, spread over the image.
    rows, columns = (
        (np.linspace(0, side - BLOCK, min(side, GLANCE) // BLOCK, dtype=int)[:, None] + np.arange(BLOCK)).ravel()
        for side in (height, width)
    )
    grey = to_pixels(pixels.take(rows, axis=0).take(columns, axis=1), 1)[..., 0].astype(np.float32)
    blocks = grey.reshape(len(rows) // BLOCK, BLOCK, -1, BLOCK).mean(axis=(1, 3))
    steps = np.abs(np.concatenate([np.diff(blocks, 2, axis).ravel() for axis in (0, 1)]))
    if np.quantile(blocks, 0.995) < DARKEST:
        return "is black, or far too dark"
    if np.quantile(steps, 0.99) < LEAST_CONTRAST:
        return "is blank"
    within = grey - blocks.repeat(BLOCK, axis=0).repeat(BLOCK, axis=1)
    between = np.sqrt(np.mean(steps**2) / 6)  # A second difference has six times its terms' variance.
    return "shows only noise" if between * BLOCK < NOISE * within.std() else None

"""Cameras save 10, 12 or 14 bits in 16-bit files, and the file does not say which. The depth belongs to the camera."""

import numpy as np

from edgekit.core.errors import EdgekitError

DEPTHS = (8, 10, 12, 14, 16)
HOT_PIXELS = 0.001  # The share of pixels that may be stuck above the camera's range.


def check_bit_depth(bits: int | None) -> None:
    if bits is not None and bits not in range(8, 17):
        raise EdgekitError(f"the bit depth must be a whole number from 8 to 16, got {bits}")


def bits_used(pixels: np.ndarray) -> int:
    """Return the least depth that holds these values. A dim picture from a deeper camera gives the same."""
    return next((bits for bits in DEPTHS if _fits(pixels, bits)), DEPTHS[-1])


def evident_depth(pixels: np.ndarray) -> int:
    """Return the depth of a picture whose camera is unknown. It is certain only if the picture needs all 16 bits."""
    if (bits := bits_used(pixels)) < DEPTHS[-1]:
        raise ValueError(
            f"its bit depth is ambiguous: it is stored in 16 bits, and its values fit in {bits}. "
            "Give the camera's depth with --bit-depth"
        )
    return bits


def to_8_bits(pixels: np.ndarray, bits: int) -> np.ndarray:
    if not _fits(pixels, bits):
        raise ValueError(f"its values do not fit a bit depth of {bits}. Give the camera's depth with --bit-depth")
    return (pixels >> (bits - 8)).clip(0, 255).astype(np.uint8)


def _fits(pixels: np.ndarray, bits: int) -> bool:
    return int(np.count_nonzero(pixels > 2**bits - 1)) <= HOT_PIXELS * pixels.size

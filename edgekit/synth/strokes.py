"""The shapes that defects and blemishes are painted with."""

from typing import NamedTuple

import cv2
import numpy as np

DABS = np.linspace(0, 1, 20)[:, None]
BORDER = 4  # Pixels of a mark's window around its shape.

Window = tuple[slice, slice]


class Stroke(NamedTuple):
    """A round-ended line."""

    start: np.ndarray
    end: np.ndarray
    radius: float


class Mark(NamedTuple):
    window: Window
    covered: np.ndarray  # Bool, as large as the window.

    def box(self) -> np.ndarray:
        x, y, width, height = cv2.boundingRect(self.covered.view(np.uint8))
        return np.array([x, y, x + width, y + height]) + 2 * [self.window[1].start, self.window[0].start]


def drawn(stroke: Stroke, shape: tuple[int, ...], rng: np.random.Generator, wild: float) -> Mark:
    """Return what a stroke covers of an image. `wild`, from 0 to 1, bends it, swells it and frays its edge."""
    along = stroke.end - stroke.start
    bend = wild * rng.triangular(-1, 0, 1) * np.array([-along[1], along[0]])
    centres = stroke.start + DABS * along + DABS * (1 - DABS) * bend
    radii = stroke.radius * np.exp(wild * np.interp(DABS, np.linspace(0, 1, 4), rng.uniform(-0.35, 0.35, 4)))
    reach = [(centres - radii).min(axis=0) - BORDER, (centres + radii).max(axis=0) + BORDER + 1]
    (left, top), (right, bottom) = np.clip(reach, [[0], [1]], np.subtract(shape[1::-1], [[1], [0]])).astype(int)
    x, y = np.float32(np.arange(left, right) - centres[:, :1]), np.float32(np.arange(top, bottom) - centres[:, 1:])
    outside = (np.hypot(x[:, None], y[..., None]) - np.float32(radii[..., None])).min(axis=0)
    # Never as deep as its middle, so that a cut stays a cut.
    fray = wild * rng.random() ** 3 * min(radii.min() - 1, 2.5)
    return Mark((slice(top, bottom), slice(left, right)), outside <= fray * rng.uniform(-1, 1, outside.shape))


def blended(pixels: np.ndarray, paint: np.ndarray, covered: np.ndarray, softness: float) -> np.ndarray:
    """Return (H, W, C) pixels with paint where they are covered, its edge blurred as by a lens."""
    opacity = (cv2.GaussianBlur(np.float32(covered), (0, 0), softness) if softness else covered)[..., None]
    return np.rint(pixels + opacity * (np.float32(paint) - pixels)).clip(0, 255).astype(np.uint8)

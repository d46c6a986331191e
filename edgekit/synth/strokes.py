"""The shapes that defects and blemishes are painted with."""

from typing import NamedTuple

import cv2
import numpy as np

SCRATCHES = 0.2  # The share of irregular strokes that are a few thin lines side by side.
MAX_DISCS = 80
BORDER = 4  # Pixels of a mark's window around its shape.

Window = tuple[slice, slice]


class Stroke(NamedTuple):
    """A round-ended line."""

    start: np.ndarray
    end: np.ndarray
    radius: float

    def scaled(self, factor: float) -> "Stroke":
        return Stroke(self.start * factor, self.end * factor, self.radius * factor)


class Mark(NamedTuple):
    window: Window
    covered: np.ndarray  # Bool, as large as the window.

    def box(self) -> np.ndarray:
        x, y, width, height = cv2.boundingRect(self.covered.view(np.uint8))
        return np.array([x, y, x + width, y + height]) + 2 * [self.window[1].start, self.window[0].start]


def drawn(stroke: Stroke, shape: tuple[int, ...], rng: np.random.Generator, jitter: float) -> Mark:
    """Return what a stroke covers of an image. `jitter`, from 0 to 1, bends it and roughens its edge."""
    centres, radii = _scratch(stroke, rng) if rng.random() < SCRATCHES * jitter else _line(stroke, rng, jitter)
    reach = [(centres - radii).min(axis=0) - BORDER, (centres + radii).max(axis=0) + BORDER + 1]
    (left, top), (right, bottom) = np.clip(reach, [[0], [1]], np.subtract(shape[1::-1], [[1], [0]])).astype(int)
    x, y = np.arange(left, right) - centres[:, :1], np.arange(top, bottom) - centres[:, 1:]
    outside = (np.sqrt(x[:, None] ** 2 + y[..., None] ** 2, dtype=np.float32) - radii[..., None]).min(axis=0)
    # The roughness never reaches the stroke's centre line, so an open circuit stays open.
    roughness = jitter * rng.random() ** 3 * float(np.clip(radii.min() - 0.5, 0, 2.5))
    return Mark((slice(top, bottom), slice(left, right)), outside <= roughness * rng.uniform(-1, 1, outside.shape))


def _line(stroke: Stroke, rng: np.random.Generator, jitter: float, wobble: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 2) centres and (N, 1) radii of discs along a stroke. Its two ends stay where they are."""
    along, length = stroke.end - stroke.start, float(np.linalg.norm(stroke.end - stroke.start))
    shares = np.linspace(0, 1, int(np.clip(2 * (length + 4 * wobble) / stroke.radius, 6, MAX_DISCS)))[:, None]

    def random_curve(knots: int) -> np.ndarray:
        return np.interp(shares, np.linspace(0, 1, knots + 2), [0, *rng.uniform(-1, 1, knots), 0])

    bend = jitter * rng.triangular(-1, 0, 1) * np.array([-along[1], along[0]]) * shares * (1 - shares)
    wobble += jitter * rng.random() ** 2 * min(0.3 * length, 6)
    centres = stroke.start + shares * along + bend + wobble * np.hstack([random_curve(3), random_curve(3)])
    return centres, stroke.radius * np.exp(0.4 * jitter * random_curve(2))


def _scratch(stroke: Stroke, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    thin = stroke._replace(radius=rng.uniform(1, 1.7))
    centres, radii = zip(*(_line(thin, rng, 0.5, 1.5 * stroke.radius) for _ in range(rng.integers(1, 5))), strict=True)
    return np.vstack(centres), np.vstack(radii)


def blended(pixels: np.ndarray, paint: np.ndarray, covered: np.ndarray, softness: float) -> np.ndarray:
    """Return (H, W, C) pixels with paint where they are covered, its edge blurred as by a lens."""
    opacity = (cv2.GaussianBlur(np.float32(covered), (0, 0), softness) if softness else covered)[..., None]
    return np.rint(pixels + opacity * (np.float32(paint) - pixels)).clip(0, 255).astype(np.uint8)

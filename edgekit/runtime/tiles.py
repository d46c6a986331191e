"""Running a network on a large image, in overlapping tiles.

Each tile answers only for the candidates in its middle, where it sees all round them. They then meet in one NMS, as if
the image had been whole, so that a seam neither cuts nor doubles a defect.
"""

import math
from itertools import groupby, pairwise, product
from typing import NamedTuple

import numpy as np

from edgekit.core.boxes import centres
from edgekit.core.errors import EdgekitError
from edgekit.core.images import pad, round_up
from edgekit.runtime.runner import Limits, Runner

HALO = 6  # Cells of the coarsest map, on each side of a tile's middle.
SLACK = 2  # Pixels by which middles overlap, since two tiles may put a box's centre on either side of their seam.


class Span(NamedTuple):
    """A tile's place along one axis."""

    start: int
    stop: int
    first: float  # Its middle.
    last: float


def spans(length: int, shortest: int, longest: int, multiple: int) -> list[Span]:
    """Return the fewest and shortest tiles of one length that cover an axis, each on the network's grid."""
    cells, most = round_up(length, multiple) // multiple, max(1, longest // multiple)
    halo = min(HALO, most // 4)
    count = 1 if cells <= most else math.ceil((cells - 2 * halo) / (most - 2 * halo))
    side = max(math.ceil((cells - 2 * halo) / count) + 2 * halo, min(shortest // multiple, cells))
    starts = [round(place) * multiple for place in np.linspace(0, cells - side, count)]
    seams = [(before + after + side * multiple) / 2 for before, after in pairwise(starts)]
    middles = pairwise([-math.inf, *seams, math.inf])
    return [Span(start, start + side * multiple, *middle) for start, middle in zip(starts, middles, strict=True)]


def run_images(runner: Runner, limits: Limits, images: list[np.ndarray], multiple: int) -> list[list[np.ndarray]]:
    """Return the network's outputs for each (H, W, C) image. Neighbours of one size go through it together."""
    outputs = []
    for shape, alike in groupby(images, np.shape):
        if all(side <= longest for side, longest in zip(shape, limits.largest, strict=False)):
            outputs += _run(runner, list(alike), multiple)
        else:
            outputs += [run_in_tiles(runner, limits, pixels, multiple) for pixels in alike]
    return outputs


def run_in_tiles(runner: Runner, limits: Limits, pixels: np.ndarray, multiple: int) -> list[np.ndarray]:
    tiles = list(product(*map(spans, pixels.shape, limits.smallest, limits.largest, [multiple] * 2)))
    parts = []
    for first in range(0, len(tiles), limits.batch):
        batch = tiles[first : first + limits.batch]
        windows = [pixels[down.start : down.stop, across.start : across.stop] for down, across in batch]
        for (down, across), (boxes, *others) in zip(batch, _run(runner, windows, multiple), strict=True):
            boxes = boxes + np.array([across.start, down.start] * 2, np.float32)
            x, y = centres(boxes).T
            own = (x > across.first - SLACK) & (x < across.last + SLACK)
            own &= (y > down.first - SLACK) & (y < down.last + SLACK)
            parts.append([output[own] for output in (boxes, *others)])
    return [np.concatenate(output) for output in zip(*parts, strict=True)]


def batch_of(images: list[np.ndarray], multiple: int) -> np.ndarray:
    padded = [pad(pixels, multiple) for pixels in images]
    return np.stack(padded) if len(padded) > 1 else np.require(padded[0], requirements=["C", "W"])[None]


def checked_run(runner: Runner, pixels: np.ndarray) -> list[np.ndarray]:
    outputs = runner.run(pixels)
    if [output.ndim for output in outputs[:2]] != [3, 3] or outputs[0].shape != (*outputs[1].shape[:2], 4):
        raise EdgekitError("the model's outputs are not boxes and scores; its file is damaged")
    # NaN passes no threshold, so a broken model would otherwise call every board good.
    if not np.isfinite(outputs[0].max() + outputs[1].max()):
        raise EdgekitError("the model's output is not finite; its weights are damaged or it overflowed")
    return outputs


def _run(runner: Runner, images: list[np.ndarray], multiple: int) -> list[list[np.ndarray]]:
    return [list(own) for own in zip(*checked_run(runner, batch_of(images, multiple)), strict=True)]

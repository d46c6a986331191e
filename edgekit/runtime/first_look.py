"""A first look: a scout says where something may be, and the full network runs only on windows around those places."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from edgekit.core.boxes import centres
from edgekit.core.images import round_up
from edgekit.runtime.runner import Runner
from edgekit.runtime.tiles import checked_run

SMALLEST_WINDOW = 64
CONTEXT = 8  # Pixels around a place that its window shows at least.
RIM = 16  # A window does not answer for a box whose centre is this near its edge, since it sees only a part of that.
SAME_PLACE = 32  # Pixels between the centres of two of the scout's boxes.
SURE_SHARE = 0.4  # A box that scores less than this share of its place's best does not enlarge the place.
CROWDED = 0.125  # If this share of the scout's cells is suspicious, windows would cost more than the whole picture.


class Window(NamedTuple):
    side: int
    left: int
    top: int
    x: float  # The middle of the place that it shows.
    y: float

    @classmethod
    def around(cls, place: list[float], shape: tuple[int, ...], multiple: int) -> "Window":
        """The window is moved where it would reach beyond the picture."""
        x1, y1, x2, y2 = place
        side, x, y = window_side(max(x2 - x1, y2 - y1), multiple), (x1 + x2) / 2, (y1 + y2) / 2
        top, left = (max(0, min(round(at - side / 2), end - side)) for at, end in zip((y, x), shape, strict=False))
        return cls(side, left, top, x, y)


class FirstLookRunner:
    """threshold: the scout's score from which a place is looked at. The most suspicious one always is."""

    def __init__(self, network: Runner, scout: Runner, threshold: float, multiple: int) -> None:
        self.network, self.scout, self.threshold, self.multiple = network, scout, threshold, multiple
        self.runtime = network.runtime

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        looks = [self._look(*each) for each in zip(pixels, *checked_run(self.scout, pixels), strict=True)]
        return [_stacked(output) for output in zip(*looks, strict=True)]

    def close(self) -> None:
        self.network.close()
        self.scout.close()

    def _look(self, pixels: np.ndarray, boxes: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
        scores = scores[:, 0]
        cells = (scores >= self.threshold).nonzero()[0].tolist() or [int(scores.argmax())]
        if len(cells) <= CROWDED * len(scores):
            places = _places(boxes.take(cells, axis=0), scores.take(cells)).tolist()
            windows = sorted(Window.around(place, pixels.shape, self.multiple) for place in places)
            if sum(window.side**2 for window in windows) < pixels.shape[0] * pixels.shape[1]:
                return self._in_windows(pixels, windows)
        return [output[0] for output in self.network.run(pixels[None])]

    def _in_windows(self, pixels: np.ndarray, windows: list[Window]) -> list[np.ndarray]:
        """windows: sorted by size, so that those of one size go through the network together."""
        crops = (pixels[top : top + side, left : left + side] for side, left, top, *_ in windows)
        batches = [np.array(list(alike)) for _, alike in groupby(crops, np.shape)]
        all_boxes, all_scores = zip(*map(self.network.run, batches), strict=True)
        boxes, scores = (np.concatenate([own for batch in each for own in batch]) for each in (all_boxes, all_scores))
        cells = [batch.shape[1] for batch in all_boxes for _ in batch]
        # One row for each number, since NumPy is slow along a short axis.
        side, left, top, x, y = np.array(windows, np.float32).T.repeat(cells, axis=1)
        edges = np.array([left, top, left, top]) + boxes.T
        off_middle = np.maximum(abs((edges[0] + edges[2]) / 2 - x), abs((edges[1] + edges[3]) / 2 - y))
        # Multiplied, so that the NaN of a damaged model stays to be found.
        return [edges.T.copy(), scores * (off_middle <= side / 2 - RIM)[:, None]]


def window_side(length: float, multiple: int) -> int:
    """Return the side of the window for a thing of that length."""
    return round_up(max(length + 2 * CONTEXT, SMALLEST_WINDOW), multiple)


def _places(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Join the scout's boxes into places. Each box follows the best one near it, until it comes to a peak."""
    order = np.argsort(-scores, kind="stable")
    boxes, scores = boxes[order], scores[order]
    x, y = centres(boxes).T
    peaks = ((np.abs(x - x[:, None]) < SAME_PLACE) & (np.abs(y - y[:, None]) < SAME_PLACE)).argmax(axis=1)
    while (peaks != peaks[peaks]).any():
        peaks = peaks[peaks]
    sure = scores >= SURE_SHARE * scores[peaks]
    np.minimum.at(boxes[:, :2], peaks[sure], boxes[sure, :2])
    np.maximum.at(boxes[:, 2:], peaks[sure], boxes[sure, 2:])
    return boxes[peaks == np.arange(len(peaks))]


def _stacked(outputs: tuple[np.ndarray, ...]) -> np.ndarray:
    """Return the images' outputs as a batch. The shorter ones are filled with boxes that score 0."""
    if len(outputs) == 1:
        return outputs[0][None]
    batch = np.zeros((len(outputs), max(map(len, outputs)), outputs[0].shape[1]), np.float32)
    for row, output in zip(batch, outputs, strict=True):
        row[: len(output)] = output
    return batch

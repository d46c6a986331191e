"""A picture as each model sees it: measured, aligned with its golden board, and covered outside the region."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from edgekit.core.errors import reading
from edgekit.core.images import ImageLike, name_of
from edgekit.core.picture_stats import PictureStats, measure
from edgekit.inspection.golden_findings import on_golden
from edgekit.inspection.picture_checks import measure_board
from edgekit.inspection.regions import within
from edgekit.runtime.align import Alignment
from edgekit.runtime.preprocess import Frame, Preprocessor
from edgekit.runtime.region import BoardRegion, covered


class View(NamedTuple):
    frame: Frame
    stats: PictureStats
    ignored: np.ndarray
    alignment: Alignment | None = None
    inside: np.ndarray | None = None  # The region, as a mask of the frame.

    def counts(self, points: np.ndarray) -> np.ndarray:
        """Return a mask of the picture's (N, 2) points that lie in the region, and in no ignored box."""
        counted = ~within(on_golden(points, self.alignment, self.frame.scale), self.ignored)
        if self.inside is None:
            return counted
        columns, rows = (points / self.frame.scale).astype(int).clip(0, np.subtract(self.inside.shape[::-1], 1)).T
        return counted & (self.inside[rows, columns] > 0)


class Views:
    """Preprocessors that would make the same view of a picture share it."""

    def __init__(
        self, image: ImageLike, golden: ImageLike | None, region: BoardRegion | None, ignored: np.ndarray
    ) -> None:
        self._image, self._golden, self._region, self._ignored = image, golden, region, ignored
        self._made: dict[Hashable, View] = {}

    def of(self, preprocessor: Preprocessor, aligned: bool = True) -> View:
        """aligned: whether the golden board is needed, if there is one."""
        key = preprocessor.channels, preprocessor.scale, preprocessor.bit_depth, preprocessor.cover
        if key not in self._made:
            frame = preprocessor.alone(self._image)
            with reading(name_of(self._image)):
                self._made[key] = View(frame, measure_board(frame.pixels), self._ignored)
        if aligned and not self._made[key].alignment:
            self._made[key] = self._placed(self._made[key], preprocessor)
        return self._made[key]

    def _placed(self, view: View, preprocessor: Preprocessor) -> View:
        frame = view.frame
        if self._golden is None:
            return view._replace(inside=self._region.mask(frame.size, frame.scale)) if self._region else view
        alignment = preprocessor.align(frame, self._image, self._golden, self._region)
        if not self._region:
            return view._replace(alignment=alignment)
        frame = frame._replace(pixels=covered(frame.pixels, alignment.inside, alignment.golden))
        return View(frame, measure(frame.pixels), self._ignored, alignment, alignment.inside)

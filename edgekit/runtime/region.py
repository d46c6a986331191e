"""The part of a picture that shows the board. The rest is covered with a good picture, so that nothing sees it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import sha256
from edgekit.core.images import Size, read_image, shrunk_size
from edgekit.runtime.align import Golden, Mismatch

RegionLike = str | os.PathLike[str] | Sequence[tuple[float, float]]
CORNERS = re.compile(r"[-+\d.,;\s()\[\]]*")
MIN_SHARE = 0.01  # Of the picture. A smaller region is surely a mistake, and would let every board pass.
FURTHEST = 2**20


class BoardRegion:
    """A polygon, given as its corners or as text such as "10,10 600,10 600,400"; or the path of a mask."""

    def __init__(self, region: RegionLike) -> None:
        is_mask = isinstance(region, os.PathLike) or (isinstance(region, str) and not CORNERS.fullmatch(region))
        self._name = f"the region {region}"
        self._is_mask, self._masks = is_mask, dict[tuple[Size, float], np.ndarray]()
        with reading(self._name):
            self._shape = _read_mask(Path(str(region))) if is_mask else _read_corners(region)
        self.digest = sha256(self._shape.tobytes())

    def mask(self, size: Size, scale: float) -> np.ndarray:
        """Return (H, W) pixels that are 255 inside, for a picture of this size whose sides are divided by `scale`."""
        if (size, scale) not in self._masks:
            whole = self._shape if self._is_mask else cv2.fillPoly(np.zeros(size[::-1], np.uint8), [self._shape], 255)
            if whole.shape[::-1] != size:
                found, wanted = ("×".join(map(str, each)) for each in (whole.shape[::-1], size))
                raise EdgekitError(f"{self._name} has {found} pixels, but the picture that it is drawn on has {wanted}")
            if cv2.countNonZero(whole) < MIN_SHARE * whole.size:
                raise EdgekitError(f"{self._name} holds less than {MIN_SHARE:.0%} of the picture")
            self._masks[size, scale] = cv2.resize(whole, shrunk_size(size, scale), interpolation=cv2.INTER_NEAREST)
        return self._masks[size, scale]


class Cover:
    """A model's own region: a good (H, W, C) picture, and a mask of its board.

    follows: whether the board is looked for in each picture. If not, the region stays in one place.
    """

    def __init__(self, picture: np.ndarray, mask: np.ndarray, follows: bool) -> None:
        self._picture, self._mask, self._golden = picture, mask, Golden(picture, mask) if follows else None

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Return a picture whose surroundings are those of the good one, or raise `Mismatch`."""
        if self._golden:
            alignment = self._golden.over(pixels)
            return covered(pixels, alignment.inside, alignment.golden)
        if pixels.shape != self._picture.shape:
            raise Mismatch("it has another size than the picture that the region was drawn on")
        return covered(pixels, self._mask, self._picture)


def covered(pixels: np.ndarray, inside: np.ndarray | None, surroundings: np.ndarray) -> np.ndarray:
    return pixels if inside is None else np.atleast_3d(cv2.copyTo(pixels, inside, surroundings.copy()))


def _read_mask(path: Path) -> np.ndarray:
    values = read_image(path).max(axis=2)
    inside = values > values.max() / 2
    if inside.all():
        raise ValueError("a mask must be white on the board and black around it, and this one has no black")
    return inside * np.uint8(255)


def _read_corners(region: RegionLike) -> np.ndarray:
    numbers = np.array(re.findall(r"[-+\d.]+", region) if isinstance(region, str) else region, float).ravel()
    if len(numbers) < 6 or len(numbers) % 2 or not (np.abs(numbers) < FURTHEST).all():
        raise ValueError('expected a mask file, or three or more corners in pixels, such as "10,10 600,10 600,400"')
    return np.rint(numbers).astype(np.int32).reshape(-1, 2)

"""Finding where a part of the golden board lies in a picture, and which way round."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edgekit.core.boxes import centres, sides

SIDE = 40  # Larger parts are shrunk to this many pixels.
STEP = 15  # Between the angles that are tried, in degrees.
SETTLED = 0.9  # With this likeness near its place, a part is not looked for further.
LEAD = 0.02  # The least by which a turned part must match better than an unturned one.
LOOKALIKE = 0.1  # A place where the golden board matches this nearly as well holds another part of the same kind.
FLAT = 3.0  # In grey levels. It is added to each deviation, so that two plain patches are alike in spite of noise.


class Pose(NamedTuple):
    likeness: float  # A correlation, which is 1 at best.
    degrees: int  # From -180 to 180.
    shift: np.ndarray  # Across and down, in pixels.


class PartFinder:
    """Looks for what a box of the aligned golden board shows, in the (H, W, C) picture."""

    def __init__(self, picture: np.ndarray, golden: np.ndarray, box: np.ndarray) -> None:
        self._picture, self._golden, self._box = picture, golden, box
        self._zoom = min(1, SIDE / sides(box).max())
        self._template = self._window(golden, 0, 0)

    def in_place(self, reach: float) -> Pose:
        """Return the best pose that is not turned, and is shifted by at most `reach` along each axis."""
        return self._best([0], reach)

    def find(self, max_shift: float) -> Pose:
        pose = self._best([0, 180], 2 * max_shift)
        if pose.likeness >= SETTLED:
            return pose
        angles = [0, *(angle for angle in range(180, -180, -STEP) if angle)]
        return self._best(angles, max(2 * max_shift, sides(self._box).max()), own_reach=max_shift)

    def _best(self, angles: Sequence[int], reach: float, own_reach: float = math.inf) -> Pose:
        """The first angle is 0. Beyond `own_reach`, places where the golden board has such a part too are skipped."""
        margin, poses = math.ceil(reach * self._zoom), list[Pose]()
        offsets = np.stack(np.meshgrid(*[np.arange(-margin, margin + 1) / self._zoom] * 2), axis=2)
        far = np.linalg.norm(offsets, axis=2) > own_reach
        for degrees in angles:
            likeness = self._likeness(self._picture, degrees, margin)
            if far.any() and (not poses or likeness.max() > poses[0].likeness):
                # Widened, since its peaks need not fall on the very same pixels.
                known = cv2.dilate(self._likeness(self._golden, degrees, margin), np.ones((3, 3)))
                likeness[far & (known > likeness - LOOKALIKE)] = -1
            best = np.unravel_index(likeness.argmax(), likeness.shape)
            poses.append(Pose(float(likeness[best]), degrees, _rotation(degrees) @ offsets[best]))
        best_pose = max(poses, key=lambda pose: pose.likeness)
        return best_pose if best_pose.likeness > poses[0].likeness + LEAD else poses[0]

    def _likeness(self, pixels: np.ndarray, degrees: int, margin: int) -> np.ndarray:
        window, template = self._window(pixels, degrees, margin), self._template
        # Squared differences from the means. OpenCV's own normalisation would make noise of a plain patch.
        own = np.square(template - template.mean(axis=(0, 1))).sum()
        sums, squares = (_box_sums(each, template.shape) for each in cv2.integral2(window))
        theirs = (squares - sums**2 / math.prod(template.shape[:2])).sum(axis=2)
        shared, floor = cv2.matchTemplate(window, template, cv2.TM_CCOEFF), FLAT**2 * template.size
        return (shared + floor) / np.sqrt((own + floor) * (theirs + floor))

    def _window(self, pixels: np.ndarray, degrees: int, margin: int) -> np.ndarray:
        """Return the box with a margin, shrunk, and turned back by an angle."""
        size = np.maximum(np.rint(sides(self._box) * self._zoom), 1).astype(int) + 2 * margin
        fineness = math.ceil(1 / self._zoom)  # Sampled finely and then averaged, or thin pins would alias.
        linear = _rotation(degrees) / (self._zoom * fineness)
        matrix = np.column_stack([linear, centres(self._box) - 0.5 - linear @ (fineness * size - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fine = cv2.warpAffine(pixels, matrix, (fineness * size).tolist(), None, flags, cv2.BORDER_REPLICATE)
        return np.atleast_3d(cv2.resize(fine, size.tolist(), interpolation=cv2.INTER_AREA))


def _rotation(degrees: int) -> np.ndarray:
    return cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]


def _box_sums(integral: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    whole, (height, width) = np.atleast_3d(integral).astype(float), shape[:2]
    return whole[height:, width:] - whole[:-height, width:] - whole[height:, :-width] + whole[:-height, :-width]

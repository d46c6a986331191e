"""Laying a golden board over a picture of another one: to a fraction of a pixel, and in the same light.

The golden board is what gets moved, so that the picture keeps its sharpness and its coordinates.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from edgekit.core.images import is_thresholded
from edgekit.core.picture_stats import Levels, halved, measure, to_grey

THUMBNAIL = 512  # The longest side at most, for the first fit and for the light.
NARROWEST = 64  # The shortest side at least, which comes first on a long strip.
LANDMARKS, PATCH, WINDOW = 48, 32, 17  # Corners to follow; and the pixels kept and compared around each.
FEWEST_LANDMARKS = 6
SLIP = 1.0  # Pixels by which a landmark may disagree with the others.
SHADING, LIGHT = 4, 12  # Blurs, in pixels of the thumbnail.
LEAST_LIKENESS = 0.75  # The correlation between the details of the two thumbnails.
START_ANGLES = (0, -2, 2)  # Tried in turn. On a turned board, a repeated pattern can suggest the wrong shift.
LEAST_IN_VIEW = 0.9
MAX_GAIN = 1.9
UNIT_GAIN = 128  # As a byte.
FRACTION_BITS = 4


class Mismatch(ValueError):
    """The picture cannot be compared with this golden board."""


class Alignment(NamedTuple):
    golden: np.ndarray  # As the picture's camera would have seen it.
    matrix: np.ndarray  # 2×3, from the golden board's pixels to the picture's.
    source: "Golden"
    inside: np.ndarray | None = None  # (H, W), not 0 where the picture shows the golden board's region.


class Golden:
    """A golden board's (H, W, C) pixels, and all that can be worked out before a picture comes.

    region: an (H, W) mask of the board. What lies outside it then has no say in the alignment or the light.
    """

    def __init__(self, pixels: np.ndarray, region: np.ndarray | None = None) -> None:
        self.pixels, self._region = pixels, region
        self._outline = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * np.subtract(pixels.shape[1::-1], 1)
        self._thresholded = is_thresholded(pixels)
        shorter, longer = sorted(pixels.shape[:2])
        self._halvings = max(0, min(math.ceil(math.log2(longer / THUMBNAIL)), int(math.log2(shorter / NARROWEST))))
        self._thumbnail = halved(pixels, self._halvings)
        self._detail = _detail(self._thumbnail)
        self._on_board = np.ones(self._detail.shape, bool) if region is None else halved(region, self._halvings) > 127
        # The surroundings reach a little way into the details at the board's edge.
        self._counted = cv2.erode(self._on_board.view(np.uint8), np.ones((2 * SHADING + 1,) * 2)).view(bool)
        self._detail[~self._counted] = 128
        spacing = np.sqrt(np.count_nonzero(self._counted) / LANDMARKS) / 2
        corners = cv2.goodFeaturesToTrack(
            self._detail, LANDMARKS, 0.02, spacing, mask=self._counted.view(np.uint8), blockSize=5
        )
        self._corners = np.zeros((0, 2), np.float32) if corners is None else corners[:, 0]
        # From a thumbnail's pixels to the board's. A pixel's centre is its whole number.
        step = 2**self._halvings
        self._enlarge = np.array([[step, 0, (step - 1) / 2], [0, step, (step - 1) / 2], [0, 0, 1]])
        self._landmarks = np.rint(moved(self._corners, self._enlarge))
        self._patches = self._patches_of(pixels, np.eye(3))

    @cached_property
    def levels(self) -> Levels:
        return measure(self.pixels).levels

    def over(self, picture: np.ndarray, angles: Sequence[float] = START_ANGLES) -> Alignment:
        thumbnail = halved(picture, self._halvings)
        if min(*thumbnail.shape[:2], *self._detail.shape) < WINDOW:
            raise Mismatch("it is too small to align")
        detail = _detail(thumbnail)
        # Long parallel traces can fix no position, and then the two may be in place already.
        likeness, rough = self._likeness(detail, np.eye(3)), np.eye(3)
        for degrees in angles:
            if (fit := self._roughly(detail, degrees)) is not None and (
                score := self._likeness(detail, fit)
            ) > likeness:
                likeness, rough = score, fit
            if likeness >= LEAST_LIKENESS:
                break
        if likeness < LEAST_LIKENESS:
            raise Mismatch("it shows another board, or the board is too far out of position")
        if (share := self._in_view(detail, rough)[self._counted].mean()) < LEAST_IN_VIEW:
            raise Mismatch(f"only {share:.0%} of the board is in view")
        matrix = self._exactly(picture, self._enlarge @ rough @ np.linalg.inv(self._enlarge))[:2]
        lit = self._lit_like(self._taken_back(thumbnail, rough))
        blend = cv2.INTER_NEAREST if self._thresholded else cv2.INTER_LINEAR
        laid = cv2.warpAffine(lit, matrix, picture.shape[1::-1], None, blend, cv2.BORDER_REPLICATE)
        if self._region is not None:
            inside = cv2.warpAffine(self._region, matrix, picture.shape[1::-1], flags=cv2.INTER_NEAREST)
            return Alignment(np.atleast_3d(laid), matrix, self, inside)
        # Where the golden board has no pixels, the picture keeps its own. BORDER_TRANSPARENT takes twice as long.
        outline = np.int32(np.rint(moved(self._outline, matrix) * 2**FRACTION_BITS))
        beyond = cv2.fillConvexPoly(np.ones(picture.shape[:2], np.uint8), outline, 0, shift=FRACTION_BITS)
        return Alignment(np.atleast_3d(cv2.copyTo(picture, beyond, laid)), matrix, self)

    def _roughly(self, detail: np.ndarray, degrees: float) -> np.ndarray | None:
        """Return the 3×3 transform between the thumbnails: first a shift of any length, then a small turn."""
        height, width = self._detail.shape
        start = np.vstack([cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1), (0, 0, 1)])
        fitted = self._taken_back(detail, start)
        shift, _ = cv2.phaseCorrelate(
            *(each[: height & ~1, : width & ~1] - np.float32(128) for each in (self._detail, fitted))
        )
        found, followed = _follow(self._detail, fitted, self._corners, levels=2, shift=shift)
        return _fit(self._corners[followed], moved(found[followed], start), cv2.estimateAffinePartial2D)

    def _exactly(self, picture: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """Only small patches are compared, so that this takes no longer on a larger board."""
        if not len(self._landmarks):
            return matrix
        centres = np.array([(PATCH / 2, PATCH * (row + 0.5)) for row in range(len(self._landmarks))], np.float32)
        found, followed = _follow(self._patches, self._patches_of(picture, matrix), centres, levels=1)
        places = moved(self._landmarks + found - centres, matrix)
        better = _fit(self._landmarks[followed], places[followed], cv2.estimateAffine2D)
        # Landmarks along one line agree on transforms that are wild elsewhere.
        if better is None or np.abs(moved(self._outline, better - matrix)).max() > SLIP * 2 ** (self._halvings + 1):
            return matrix
        return better

    def _patches_of(self, pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """Return the landmarks' surroundings one below the other, each with the same mean and contrast."""
        if not len(self._landmarks):
            return np.zeros((0, PATCH), np.uint8)
        around = np.stack(np.meshgrid(*[np.arange(PATCH) - PATCH // 2] * 2), axis=-1)
        places = np.tile(moved(self._landmarks, matrix), PATCH**2) + np.float32(around @ matrix[:2, :2].T).ravel()
        column = cv2.remap(pixels, places.reshape(-1, PATCH, 2), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return _standardised(to_grey(column).reshape(-1, PATCH**2), axis=1).reshape(-1, PATCH)

    def _likeness(self, detail: np.ndarray, matrix: np.ndarray) -> float:
        shown = self._in_view(detail, matrix) & self._counted
        ours, theirs = ((each - np.float32(128))[shown] for each in (self._detail, self._taken_back(detail, matrix)))
        return float(ours @ theirs / max(np.linalg.norm(ours) * np.linalg.norm(theirs), 1))

    def _in_view(self, detail: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(np.ones_like(detail), matrix[:2], self._detail.shape[::-1], flags=flags).view(bool)

    def _taken_back(self, thumbnail: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(thumbnail, matrix[:2], self._detail.shape[::-1], None, flags, cv2.BORDER_REPLICATE)

    def _lit_like(self, thumbnail: np.ndarray) -> np.ndarray:
        """Light is taken to change only slowly across a board, so that no defect is evened out with it."""
        # A black-and-white picture has no shading, and its mean follows its content.
        light = (lambda each: each.max(keepdims=True) + np.float32(1)) if self._thresholded else _light
        pair = thumbnail, self._thumbnail
        theirs, ours = map(light, pair if self._region is None else map(self._without_surroundings, pair))
        if not 1 / MAX_GAIN <= (overall := theirs.mean() / ours.mean()) <= MAX_GAIN:
            raise Mismatch(f"it is {overall:.2f} times as bright")
        if self._thresholded:
            return cv2.convertScaleAbs(self.pixels, alpha=float(overall))
        gain = cv2.resize(cv2.convertScaleAbs(theirs / ours, alpha=UNIT_GAIN), self.pixels.shape[1::-1])
        return cv2.multiply(self.pixels, gain, gain, 1 / UNIT_GAIN)

    def _without_surroundings(self, thumbnail: np.ndarray) -> np.ndarray:
        plain = thumbnail.copy()
        plain[~self._on_board] = thumbnail[self._on_board].mean(axis=0)
        return plain


def moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return (N, 2) points under an affine transform."""
    return (points @ matrix[:2, :2].T + matrix[:2, 2]).astype(np.float32)


def stacked(picture: np.ndarray, golden: np.ndarray) -> np.ndarray:
    """Return the channels of both. NumPy is several times slower at this in colour."""
    both = np.empty((*picture.shape[:2], 2 * picture.shape[2]), np.uint8)
    cv2.mixChannels([picture, golden], [both], np.arange(both.shape[2]).repeat(2).tolist())
    return both


def _follow(
    before: np.ndarray, after: np.ndarray, points: np.ndarray, levels: int, shift: tuple[float, float] = (0, 0)
) -> tuple[np.ndarray, np.ndarray]:
    """Return where points have gone, and a mask of those that could be followed."""
    if not len(points):
        return points, np.zeros(0, bool)
    options = {"winSize": (WINDOW, WINDOW), "maxLevel": levels, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    found, followed, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, points + np.array(shift, np.float32), **options
    )
    return found, followed.ravel() == 1


def _fit(before: np.ndarray, after: np.ndarray, estimate: Callable[..., Any]) -> np.ndarray | None:
    """Return the 3×3 transform on which enough points agree, if there is one."""
    if len(before) < FEWEST_LANDMARKS:
        return None
    matrix, agree = estimate(before, after, ransacReprojThreshold=SLIP)
    return np.vstack([matrix, (0, 0, 1)]) if agree.sum() >= max(FEWEST_LANDMARKS, len(before) / 3) else None


def _detail(thumbnail: np.ndarray) -> np.ndarray:
    """Return it without its shading or its noise, around a grey of 128."""
    grey = np.float32(to_grey(thumbnail))
    return _standardised(cv2.blur(grey, (3, 3)) - cv2.blur(grey, (4 * SHADING + 1,) * 2), axis=None)


def _standardised(values: np.ndarray, axis: int | None) -> np.ndarray:
    centred = values - values.mean(axis, np.float32, keepdims=True)
    return (128.5 + centred * (40 / (centred.std(axis, keepdims=True) + 1e-3))).clip(0, 255).astype(np.uint8)


def _light(thumbnail: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(np.float32(halved(thumbnail, 2)) + 1, (0, 0), LIGHT / 4)

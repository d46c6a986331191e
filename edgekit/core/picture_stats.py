"""Measuring a picture's light, focus, colour and texture, in a small share of the time that a network takes."""

from typing import NamedTuple

import cv2
import numpy as np

CELL = 32  # The side in pixels of the squares whose texture is described.
SMALLEST_SIDE = 16
TAIL = 0.002  # The share of the picture that may be darker than its black level, or brighter than its white level.
DIRECTIONS, LAGS = ((1, 0), (0, 1), (1, 1), (-1, 1)), (1, 2, 8)
SAMPLED_PIXELS = 250_000  # In larger pictures, sharpness is measured on evenly spaced bands that hold this many.
COLOUR_SAMPLES = 3000
TEXTURE_BINS = (16, 16, 16)  # Of a cell's brightness, fine detail and coarse detail.
FLAT = 0.004  # Detail below this share of the white level is taken for none.


class Levels(NamedTuple):
    """The figures of a picture that have a usual range. None depends on the exposure, except `white`."""

    white: float  # The grey level of its brightest parts.
    mean: float  # As a share of that.
    contrast: float  # From its darkest parts to its brightest, likewise.
    local_contrast: float  # The usual difference between pixels that lie 8 apart, as a share of the mean.
    glare: float  # The share of it that is pure white.
    sharpness: float  # About 0.1 for perfect edges, and 0 for a picture far out of focus.
    directional_sharpness: float  # The same along the direction in which it is lowest.
    fine_detail: float  # Another measure of the same, which is steadier but which noise raises too.
    noise: float  # Its standard deviation, as a share of the white level.
    featureless: float  # The share of its cells that show nothing.
    empty_band: float  # The share of its width or height, from one edge, in which no cell shows anything.
    # The pattern of its texture. Light, focus and noise hardly change these four.
    isotropy: float  # The detail along the direction that has least, as a share of that along the one with most.
    fine_isotropy: float  # Likewise, of its sharpness.
    least_structure: float  # How much more pixels differ at 32 apart than at 8, along one axis and along the other.
    most_structure: float
    saturation: float
    warmth: float  # Red less blue, as a share of the brightness.
    tint: float  # Green less the other two, likewise.
    bright_warmth: float  # The same two, with the bright parts counting far more.
    bright_tint: float


class PictureStats(NamedTuple):
    levels: Levels
    textures: np.ndarray  # For each cell, a flat index into `TEXTURE_BINS`.
    blocks: np.ndarray  # The grey picture at a quarter of its size.
    grain: float  # The standard deviation between neighbouring pixels, in grey levels.


def measure(pixels: np.ndarray) -> PictureStats:
    """Measure (H, W, C) uint8 pixels whose sides are at least `SMALLEST_SIDE`."""
    grey = to_grey(pixels)
    half = halved(grey)
    blocks = halved(half)
    shares = cv2.calcHist([blocks], [0], None, [256], [0, 256]).ravel().cumsum() / blocks.size
    black, white = shares.searchsorted([TAIL, 1 - TAIL]).tolist()
    white, mean = max(white, 1), cv2.mean(blocks)[0]
    differences = _squared_differences(grey)
    nearest, second, far = differences.mean(axis=0).tolist()
    sharpness = _sharpness(differences)
    detail = np.maximum(differences[:, 2] - differences[:, 0], 1e-3)
    textures = _textures(half, blocks, white)
    levels = Levels._make(
        [
            white,
            mean / white,
            (white - black) / white,
            max(0, far - nearest) ** 0.5 / max(mean, 1),
            float(1 - shares[-3]),
            *sharpness,
            (max(0, 2 * nearest - second) / 2) ** 0.5 / white,
            *_emptiness(textures % TEXTURE_BINS[-1] == 0),
            float(detail.min() / detail.max()),
            sharpness[1] / max(sharpness[0], 1e-3),
            *_structure(blocks),
            *_colour(pixels),
        ]
    )
    return PictureStats(levels, textures, blocks, (nearest / 2) ** 0.5)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    pixels = np.atleast_3d(pixels)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] == 3 else pixels[..., 0]


def halved(pixels: np.ndarray, times: int = 1) -> np.ndarray:
    for _ in range(times):  # OpenCV has a far quicker kernel for exact halves than for any other ratio.
        height, width = (max(1, side // 2) for side in pixels.shape[:2])
        pixels = cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    return pixels


def cell_means(values: np.ndarray, side: int) -> np.ndarray:
    """Return the float32 means over squares whose side is a power of two."""
    rows, columns = (max(1, length // side) for length in values.shape)
    whole = values[: rows * side, : columns * side].astype(np.float32)
    return halved(whole, side.bit_length() - 1)


def _squared_differences(grey: np.ndarray) -> np.ndarray:
    """Return the mean squared difference between pixels, for each direction and lag."""
    reach, step = max(LAGS), max(1, grey.size // SAMPLED_PIXELS)
    rows, width = np.arange(len(grey) - reach), grey.shape[1] - reach
    # Bands, since single rows would hit or miss a long horizontal edge by chance.
    rows = rows[rows // CELL % step == 0]
    below = {lag: grey.take(rows + lag, axis=0) if step > 1 else grey[lag : lag + len(rows)] for lag in (0, *LAGS)}

    def squared(x: int, y: int) -> float:
        left = reach * (x < 0)
        return cv2.norm(below[0][:, left : left + width], below[y][:, left + x : left + x + width], cv2.NORM_L2SQR)

    return np.array([[squared(x * lag, y * lag) for lag in LAGS] for x, y in DIRECTIONS]) / (len(rows) * width)


def _sharpness(differences: np.ndarray) -> tuple[float, float, float]:
    """Differences grow with the lag across a sharp edge, and with its square across a blurred one.

    Sensor noise adds the same to all lags, so subtracting the first lag keeps it from passing for sharpness.
    """
    # Along parallel traces there is nothing to measure, so each direction borrows a little from the others.
    first, second, far = (differences + 0.05 * differences.mean(axis=0)).T
    smooth = np.square(LAGS)  # The differences of a picture with no edges at all.
    denoised = (second - first) / np.maximum(far - first, 1e-3) - (smooth[1] - smooth[0]) / (smooth[2] - smooth[0])
    plain = first / np.maximum(far, 1e-3) - smooth[0] / smooth[2]
    return float(denoised.clip(0, 1).mean()), float(denoised.clip(0, 1).min()), float(plain.clip(0, 1).min())


def _structure(blocks: np.ndarray) -> list[float]:
    def differences(lag: int) -> np.ndarray:
        lag = min(lag, min(blocks.shape) - 1)
        pairs = (blocks[:, lag:], blocks[:, :-lag]), (blocks[lag:], blocks[:-lag])
        return np.array([cv2.norm(first, second, cv2.NORM_L2SQR) / first.size + 1e-3 for first, second in pairs])

    return sorted((differences(8) / differences(2)).tolist())


def _emptiness(empty: np.ndarray) -> tuple[float, float]:
    lines = (np.logical_and.reduce(empty, axis) for axis in (0, 1))
    bands = (np.count_nonzero(each[::way].cumprod()) / len(each) for each in lines for way in (1, -1))
    return float(np.count_nonzero(empty) / empty.size), float(max(bands))


def _colour(pixels: np.ndarray) -> list[float]:
    """Bright parts are also weighed on their own, since copper and solder mask can cancel out in the mean."""
    if pixels.shape[2] == 1:
        return [0] * 5
    step = max(1, int((pixels.size / 3 / COLOUR_SAMPLES) ** 0.5))
    red, green, blue = pixels[::step, ::step].reshape(-1, 3).T.astype(np.float32)
    brightness, chroma = (red + green + blue) / 3, np.array([red - blue, green - (red + blue) / 2])
    hues = [
        chroma @ weight / max(1.0, float(brightness @ weight)) for weight in (np.ones_like(brightness), brightness**2)
    ]
    return [float(np.hypot(*chroma).sum() / max(1, brightness.sum())), *np.ravel(hues).tolist()]


def _textures(half: np.ndarray, blocks: np.ndarray, white: float) -> np.ndarray:
    eighth = halved(blocks)
    brightness = cell_means(eighth, CELL // 8) / white
    fine, coarse = (
        cell_means(cv2.absdiff(level, cv2.blur(level, (3, 3))), CELL // step) / white
        for level, step in ((half, 2), (eighth, 8))
    )
    bins = (brightness * 15, *(np.log(np.maximum(detail / FLAT, 1)) * 3.6 for detail in (fine, coarse)))
    return np.ravel_multi_index([each.astype(np.intp) for each in bins], TEXTURE_BINS, mode="clip")

"""Recording what a model's pictures were like, so that it can refuse to pass any other."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgekit.core.console import track
from edgekit.core.manifest import PictureRange
from edgekit.core.picture_stats import SMALLEST_SIDE, TEXTURE_BINS, Levels, PictureStats, measure
from edgekit.data import Sample
from edgekit.data.similarity import boards_of
from edgekit.runtime.preprocess import Preprocessor

NARROW_LIGHT, WIDE_LIGHT = 1.2, 1.3  # For a model of unknown training, and for one trained with `jitter_light`.
OUTLIERS = 0.005  # The share of the pictures at each end that is left out, so that one bad picture widens nothing.
MAX_PICTURES = 1000


def range_of(
    samples: Sequence[Sample], preprocessor: Preprocessor, light: float, outliers: float = OUTLIERS
) -> PictureRange | None:
    """Return the range of some pictures as a model sees them, or None if none is large enough to measure."""

    def measured(sample: Sample) -> PictureStats | None:
        pixels = preprocessor.pixels(sample.image)
        return measure(pixels)._replace(blocks=np.zeros(0)) if min(pixels.shape[:2]) >= SMALLEST_SIDE else None

    chosen = samples[:: len(samples) // (MAX_PICTURES + 1) + 1]
    with ThreadPoolExecutor(4) as pool:
        results = zip(track(chosen, "measuring pictures"), pool.map(measured, chosen), strict=True)
        stats = [each for _, each in results if each]
    if not stats:
        return None
    trimmed = int(outliers * len(stats))
    levels = np.sort([each.levels for each in stats], axis=0).round(4)
    shown = np.array([np.bincount(each.textures.ravel(), minlength=np.prod(TEXTURE_BINS)) > 0 for each in stats])
    counts = shown.sum(axis=0)
    # Each picture against all the others, to learn how much novelty is usual.
    novelty = [
        1 - _with_neighbours(counts - own > trimmed)[each.textures].mean()
        for each, own in zip(stats, shown, strict=True)
    ]
    return PictureRange(
        lowest=dict(zip(Levels._fields, levels[trimmed].tolist(), strict=True)),
        highest=dict(zip(Levels._fields, levels[-1 - trimmed].tolist(), strict=True)),
        textures=np.packbits(counts > trimmed).tobytes().hex(),
        unfamiliar=round(float(sorted(novelty)[-1 - trimmed]), 4) if len(stats) > 1 else 0,
        boards=len(set(boards_of(chosen))),
        light=light,
    )


def joined(first: PictureRange | None, second: PictureRange | None) -> PictureRange | None:
    """Return the range that covers both, with the first one's allowance for light."""
    if not first or not second:
        return first or second
    return PictureRange(
        lowest={name: min(value, second.lowest[name]) for name, value in first.lowest.items()},
        highest={name: max(value, second.highest[name]) for name, value in first.highest.items()},
        textures=f"{int(first.textures, 16) | int(second.textures, 16):0{len(first.textures)}x}",
        unfamiliar=first.unfamiliar,
        boards=first.boards,
        light=first.light,
    )


@lru_cache(maxsize=16)
def familiar_textures(textures: str) -> np.ndarray:
    """Return a mask over the flat texture bins: those that a range holds, and those next to them."""
    return _with_neighbours(np.unpackbits(np.frombuffer(bytes.fromhex(textures), np.uint8)).view(bool))


def _with_neighbours(bins: np.ndarray) -> np.ndarray:
    grid = np.pad(bins.reshape(TEXTURE_BINS), 1)
    for axis in range(grid.ndim):
        grid = sliding_window_view(grid, 3, axis).max(axis=-1)
    return grid.ravel()

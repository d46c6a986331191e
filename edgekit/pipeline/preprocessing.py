"""The one place that decides how a dataset's images are fed to a model, for detectors and anomaly models alike."""

import math
from collections.abc import Sequence
from statistics import median_high

import numpy as np

from edgekit.core.boxes import sides
from edgekit.core.manifest import Preprocessing
from edgekit.data import Dataset, Sample
from edgekit.data.similarity import bit_depth_of, signatures_of

SMALL_BOX, LARGE_BOX = 16, 256  # Pixels. The coarsest head of a fast student is meant for the latter.


def choose_preprocessing(
    dataset: Dataset, golden: bool = False, keep: Preprocessing | None = None, bit_depth: int | None = None
) -> Preprocessing:
    """Return the preprocessing for the training split. Its `multiple` is set when a model is built.

    keep: that of a model which must see the same pixels. Only the image sizes are then measured.
    """
    train = dataset.splits["train"]
    scale = keep.scale if keep else _scale_for(train)
    widths, heights = zip(*(sample.shrunk(scale).size for sample in train), strict=True)
    usual, largest = (median_high(widths), median_high(heights)), (max(widths), max(heights))
    bit_depth = bit_depth or (keep and keep.bit_depth) or bit_depth_of(dataset.samples)
    if keep:
        return keep.model_copy(
            update={"golden": golden, "usual_size": usual, "largest_size": largest, "bit_depth": bit_depth}
        )
    return Preprocessing(
        channels=1 if all(signature.grey for signature in signatures_of(train)) else 3,
        golden=golden,
        aligns=golden and not dataset.aligned_golden,
        scale=scale,
        bit_depth=bit_depth,
        multiple=1,
        usual_size=usual,
        largest_size=largest,
    )


def _scale_for(samples: Sequence[Sample]) -> int:
    """Return what to divide the images' sides by, so that large boxes fit a crop and small ones stay visible."""
    lengths = sides(np.concatenate([sample.boxes for sample in samples])).max(axis=1)
    if not len(lengths):
        return 1
    small, large = np.quantile(lengths, [0.05, 0.9])
    return max(1, min(math.ceil(large / LARGE_BOX), int(small / SMALL_BOX)))

"""The one place that decides how a dataset's images are fed to a model, for detectors and anomaly models alike."""

import math
from collections.abc import Sequence

import numpy as np

from edgekit.core.manifest import Preprocessing
from edgekit.data import Dataset, Sample
from edgekit.data.dataset import box_lengths, usual_sizes
from edgekit.data.similarity import bit_depth_of, signatures_of

SMALL_BOX, LARGE_BOX = 16, 256  # Pixels. The coarsest head of a fast student is meant for the latter.


def choose_preprocessing(
    dataset: Dataset, golden: bool = False, keep: Preprocessing | None = None, bit_depth: int | None = None
) -> Preprocessing:
    """Return the preprocessing for the training split. Its `multiple` is set when a model is built.

    keep: that of a model which must see the same pixels. Only the image sizes are then measured.
    """
    train = dataset.splits["train"]
    bit_depth = bit_depth or (keep and keep.bit_depth) or bit_depth_of(dataset.samples)
    if keep:
        return at_scale(keep.model_copy(update={"golden": golden, "bit_depth": bit_depth}), train, keep.scale)
    scale = _scale_for(train)
    sizes = usual_sizes(sample.shrunk(scale) for sample in train)
    return Preprocessing(
        channels=1 if all(signature.grey for signature in signatures_of(train)) else 3,
        golden=golden,
        aligns=golden and not dataset.aligned_golden,
        scale=scale,
        bit_depth=bit_depth,
        multiple=1,
        usual_size=sizes["usual_size"],
        largest_size=sizes["largest_size"],
    )


def at_scale(preprocessing: Preprocessing, samples: Sequence[Sample], scale: int) -> Preprocessing:
    return preprocessing.model_copy(update={"scale": scale, **usual_sizes(sample.shrunk(scale) for sample in samples)})


def small_box_length(samples: Sequence[Sample]) -> float:
    """Return the length that nearly all boxes reach."""
    return float(np.quantile(box_lengths(samples), 0.05))


def _scale_for(samples: Sequence[Sample]) -> int:
    """Return what to divide the images' sides by, so that large boxes fit a crop and small ones stay visible."""
    lengths = box_lengths(samples)
    if not len(lengths):
        return 1
    return max(1, min(math.ceil(np.quantile(lengths, 0.9) / LARGE_BOX), int(small_box_length(samples) / SMALL_BOX)))

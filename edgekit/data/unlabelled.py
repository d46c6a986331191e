"""Images that come without labels."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from edgekit.core.errors import EdgekitError
from edgekit.core.images import find_images, image_size
from edgekit.data.dataset import Dataset, Sample
from edgekit.data.golden import GoldenBoards, golden_folder
from edgekit.data.tree import Tree


def read_unlabelled(places: Sequence[Path], beside: Dataset, golden: bool) -> list[Sample]:
    """Return the images in some files and folders, except the dataset's own: its test split must not be learned."""
    known, boards = {sample.image.resolve() for sample in beside.samples}, cache(GoldenBoards)
    samples = []
    for place in places:
        images = Tree(place).images if place.is_dir() else find_images(place)
        if not images:
            raise EdgekitError(f"{place} holds no images")
        for image in images:
            goldens = boards(golden_folder(image, beside)) if golden else None
            if image.resolve() not in known and not (goldens and goldens.holds(image)):
                known.add(image.resolve())
                reference = goldens.match(image) if goldens else None
                samples.append(
                    Sample(image, image_size(image), np.zeros((0, 4), "f"), np.zeros(0, np.int64), reference)
                )
    return samples

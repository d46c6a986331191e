"""Images that come without labels."""

import random
from collections.abc import Sequence
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path

from edgekit.core.errors import EdgekitError
from edgekit.core.listing import find_images
from edgekit.data.dataset import Dataset, Sample
from edgekit.data.golden import GoldenBoards, golden_folder
from edgekit.data.tree import Tree


def read_unlabelled(places: Sequence[Path], beside: Dataset, golden: bool) -> list[Sample]:
    """Return the images in some files and folders, shuffled and interleaved, so that the first few cover each place.

    A training image of the dataset keeps its labels. Images of the other splits are left out, so they stay unseen.
    """
    own = {sample.image.resolve(): sample for sample in beside.split("train")}
    seen = {sample.image.resolve() for sample in beside.samples} - own.keys()
    boards, samples = cache(GoldenBoards), []
    for image in filter(None, chain.from_iterable(zip_longest(*map(shuffled_images, places)))):
        file, goldens = image.resolve(), boards(golden_folder(image, beside)) if golden else None
        if file not in seen and not (goldens and goldens.holds(image)):
            seen.add(file)
            samples.append(own.get(file) or Sample.without_boxes(image, goldens.match(image) if goldens else None))
    return samples


def shuffled_images(place: Path) -> list[Path]:
    images = Tree(place).images if place.is_dir() else find_images(place)
    if not images:
        raise EdgekitError(f"{place} holds no images. Give a folder of board images.")
    return random.Random(0).sample(images, len(images))

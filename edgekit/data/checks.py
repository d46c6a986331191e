"""What can be wrong with a dataset whose labels all parse."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

from edgekit.core.console import progress
from edgekit.core.errors import EdgekitError
from edgekit.core.images import is_grey, model_input, read_image
from edgekit.data.builder import some_of
from edgekit.data.dataset import Dataset, Sample


def decode_all(samples: Sequence[Sample]) -> list[bool]:
    """Decode every image, so that a bad one fails now and not an hour in. Return which are grey."""

    def decode(sample: Sample) -> bool:
        pixels = read_image(sample.image)
        if pixels.shape[1::-1] != sample.size:
            raise EdgekitError(f"{sample.image}: its header and its pixels disagree on which way is up")
        if sample.golden:
            model_input(sample.image, sample.golden, channels=1)
        return is_grey(pixels)

    greys = []
    with ThreadPoolExecutor(4) as pool, progress("reading images") as show:
        for grey in pool.map(decode, samples):
            greys.append(grey)
            show(len(greys) / len(samples), "")
    return greys


def warnings_for(dataset: Dataset) -> list[str]:
    warnings = list(dataset.warnings)
    for name, split in dataset.splits.items():
        if not any(len(sample.labels) for sample in split):
            warnings.append(f"the {name} split has no {'boxes' if split else 'images'}")
    if train := dataset.splits.get("train"):
        taught = {label for sample in train for label in sample.labels.tolist()}
        if untaught := [name for label, name in enumerate(dataset.classes) if label not in taught]:
            warnings.append(f"classes with no training boxes: {', '.join(untaught)}")
    for (first, ours), (second, theirs) in combinations(dataset.splits.items(), 2):
        if shared := {sample.image for sample in ours} & {sample.image for sample in theirs}:
            warnings.append(f"images in both {first} and {second}: {some_of(sorted(shared))}")
    return warnings

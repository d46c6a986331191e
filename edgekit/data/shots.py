"""Sampling a few boxes of each class, for few-shot learning."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgekit.core.errors import EdgekitError
from edgekit.data.dataset import Dataset, Sample


def draw_shots(dataset: Dataset, new: Sequence[str], shots: int | None, seed: int) -> Dataset:
    """Return the dataset with only the training images that hold `shots` boxes of each class, drawn at random.

    In those images, the other boxes of the new classes are removed. The old classes keep all their boxes, and may
    have fewer than `shots`.
    shots: None takes every box of the new classes, and as many of each old class.
    """
    train = dataset.split("train")
    boxes_of: dict[str, list[tuple[Sample, int]]] = {name: [] for name in dataset.classes}
    for sample in train:
        for index, label in enumerate(sample.labels):
            boxes_of[dataset.classes[label]].append((sample, index))
    for name in new:
        if len(boxes_of[name]) < (shots or 1):
            raise EdgekitError(
                f"{dataset.root} has {len(boxes_of[name])} training boxes of {name}, and {shots or 1} are needed. "
                "Label more of them, or lower --shots."
            )
    count = shots or max(len(boxes_of[name]) for name in new)
    old = [label for label, name in enumerate(dataset.classes) if name not in new]
    kept: dict[Sample, np.ndarray] = {}
    for label, candidates in enumerate(boxes_of.values()):
        for drawn in np.random.default_rng([seed, label]).permutation(len(candidates))[:count]:
            sample, index = candidates[drawn]
            kept.setdefault(sample, np.isin(sample.labels, old))[index] = True
    drawn_images = [sample.select(kept[sample]) for sample in train if sample in kept]
    validation = dataset.splits.get("val", [])
    scored = {"val": validation} if any(len(sample.labels) for sample in validation) else {}
    return replace(dataset, splits={"train": drawn_images} | scored)

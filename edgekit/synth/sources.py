"""What images may be generated from, so that nothing of validation or test reaches training."""

from dataclasses import replace
from pathlib import Path

from edgekit.core.errors import EdgekitError
from edgekit.core.listing import find_images
from edgekit.data import DataLike, Dataset, Sample, open_dataset
from edgekit.data.formats import NoLabels
from edgekit.data.golden import golden_folder, with_golden
from edgekit.data.similarity import signatures_of
from edgekit.data.splits import with_validation


def open_sources(data: DataLike, group: str) -> Dataset:
    """Read a dataset or a folder of good boards. Validation is held out now, before any variant of it can be made."""
    try:
        dataset = open_dataset(data)
    except NoLabels:
        assert not isinstance(data, Dataset)
        return Dataset("images", Path(data), (), {"train": list(map(Sample.without_boxes, find_images(data)))})
    train = dataset.splits.get("train", [])
    if not train:
        raise EdgekitError(f"{dataset.root} has no training images to generate from")
    if dataset.golden_beside_images or golden_folder(train[0].image, dataset).is_dir():
        dataset = with_golden(dataset)
    return with_validation(dataset, group) if sum(len(each.labels) > 0 for each in train) > 1 else dataset


def real_sources(dataset: Dataset) -> list[Sample]:
    """Return the real training images, without any that is a copy of a validation or test image."""
    held_out = {signature.digest for signature in signatures_of(_held_out(dataset))}
    real = [sample for sample in dataset.splits["train"] if not sample.source]
    return [
        sample for sample, signature in zip(real, signatures_of(real), strict=True) if signature.digest not in held_out
    ]


def boards_to_paint(dataset: Dataset) -> list[Sample]:
    """Return the good and the golden boards of training or, if there are none, its boards with defects."""
    real, shared = real_sources(dataset), {sample.golden for sample in _held_out(dataset)}
    goldens = dict.fromkeys(each.golden for each in real if each.golden and each.golden not in shared)
    good = [replace(each, golden=each.golden or each.image) for each in real if not len(each.labels)]
    return [*good, *(Sample.without_boxes(golden, golden) for golden in goldens)] or real


def _held_out(dataset: Dataset) -> list[Sample]:
    return [sample for name, split in dataset.splits.items() if name != "train" for sample in split]

"""`check`: count a dataset's labels and say what looks wrong."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from edgekit.core.console import ProgressCallback, reporting_to
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, refuse_existing, write_atomically
from edgekit.data import DataLike, Sample
from edgekit.data.checks import warnings_for
from edgekit.data.dataset import box_counts, box_lengths
from edgekit.data.formats import read_labels
from edgekit.report.check_report import check_page


class Counts(TypedDict):
    images: int
    good: int  # Images with no boxes.
    boxes: int
    masks: int  # Boxes that have a polygon.
    per_class: dict[str, int]  # Boxes.


class BoxSizes(TypedDict):
    """The longer sides of a class's boxes, in pixels."""

    smallest: int
    median: int
    largest: int


class CheckResult(Counts):
    format: str
    classes: list[str]
    splits: dict[str, Counts]
    box_sizes: dict[str, BoxSizes]
    warnings: list[str]


def check(
    data: DataLike, *, out: PathLike | None = None, overwrite: bool = False, progress: ProgressCallback | None = None
) -> CheckResult:
    """Read every label and image, and return the counts and what looks wrong.

    out: an HTML file to write the result to, with pictures of each class.
    progress: called as the images are read, in place of the progress bar.
    """
    if out:
        if Path(out).suffix.lower() != ".html":
            raise EdgekitError(f"{out}: check writes a web page. Give a name that ends in .html.")
        refuse_existing(Path(out), overwrite)
    with reporting_to(progress):
        dataset = read_labels(data)
        warnings = warnings_for(dataset)
    lengths = box_lengths(dataset.samples)
    labels = np.concatenate([sample.labels for sample in dataset.samples])
    result: CheckResult = {
        "format": dataset.format,
        "classes": list(dataset.classes),
        **_counts(dataset.samples, dataset.classes),
        "splits": {name: _counts(split, dataset.classes) for name, split in dataset.splits.items()},
        "box_sizes": {dataset.classes[label]: _box_sizes(lengths[labels == label]) for label in np.unique(labels)},
        "warnings": warnings,
    }
    if out:
        write_atomically(Path(out), check_page(dataset, result))
    return result


def _counts(samples: Sequence[Sample], classes: Sequence[str]) -> Counts:
    boxes = box_counts(samples)
    return {
        "images": len(samples),
        "good": sum(not len(sample.labels) for sample in samples),
        "boxes": boxes.total(),
        "masks": sum(bool(outline) for sample in samples for outline in sample.outlines),
        "per_class": {name: boxes[label] for label, name in enumerate(classes)},
    }


def _box_sizes(lengths: np.ndarray) -> BoxSizes:
    return {"smallest": round(lengths.min()), "median": round(np.median(lengths)), "largest": round(lengths.max())}

"""`check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgekit.core.boxes import sides
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, refuse_existing, write_atomically
from edgekit.data import DataLike, Sample
from edgekit.data.checks import warnings_for
from edgekit.data.dataset import box_counts
from edgekit.data.formats import read_labels
from edgekit.report.check_report import check_page


def check(data: DataLike, *, out: PathLike | None = None, overwrite: bool = False) -> dict[str, Any]:
    """Read every label and image, and return the counts and what looks wrong.

    out: an HTML file for the same, with pictures of each class.
    """
    if out:
        if Path(out).suffix.lower() != ".html":
            raise EdgekitError(f"{out}: check writes a page, so name an .html file")
        refuse_existing(Path(out), overwrite)
    dataset = read_labels(data)

    def counts(samples: Sequence[Sample]) -> dict[str, Any]:
        boxes = box_counts(samples)
        per_class = {name: boxes[label] for label, name in enumerate(dataset.classes)}
        masks = sum(bool(outline) for sample in samples for outline in sample.outlines)
        good = sum(not len(sample.labels) for sample in samples)
        return {"images": len(samples), "good": good, "boxes": boxes.total(), "masks": masks, "per_class": per_class}

    lengths = sides(np.concatenate([sample.boxes for sample in dataset.samples])).max(axis=1)
    labels = np.concatenate([sample.labels for sample in dataset.samples])
    found = {
        "format": dataset.format,
        "classes": list(dataset.classes),
        **counts(dataset.samples),
        "splits": {name: counts(split) for name, split in dataset.splits.items()},
        "box_sizes": {dataset.classes[label]: _spread(lengths[labels == label]) for label in np.unique(labels)},
        "warnings": warnings_for(dataset),
    }
    if out:
        write_atomically(Path(out), check_page(dataset, found))
    return found


def _spread(lengths: np.ndarray) -> dict[str, int]:
    return {"smallest": round(lengths.min()), "median": round(np.median(lengths)), "largest": round(lengths.max())}

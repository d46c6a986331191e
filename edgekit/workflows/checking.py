"""`check`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from edgekit.data import DataLike, Sample, open_dataset
from edgekit.data.checks import decode_all, warnings_for


def check(data: DataLike) -> dict[str, Any]:
    """Read every label and image, and return the counts and what looks wrong."""
    dataset = open_dataset(data)
    decode_all(dataset.samples)

    def counts(samples: Sequence[Sample]) -> dict[str, Any]:
        boxes = Counter(label for sample in samples for label in sample.labels.tolist())
        per_class = {name: boxes[label] for label, name in enumerate(dataset.classes)}
        masks = sum(bool(outline) for sample in samples for outline in sample.outlines)
        return {"images": len(samples), "boxes": boxes.total(), "masks": masks, "per_class": per_class}

    return {
        "format": dataset.format,
        "classes": list(dataset.classes),
        **counts(dataset.samples),
        "splits": {name: counts(split) for name, split in dataset.splits.items()},
        "warnings": warnings_for(dataset),
    }

"""`parts`."""

from collections import Counter
from pathlib import Path
from typing import TypedDict

import numpy as np

from edgekit.core.boxes import Detections
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, read_bytes, refuse_existing, write_atomically
from edgekit.data import DataLike, open_dataset
from edgekit.inspection.parts import as_table, parts_of
from edgekit.loading import load


class PartsResult(TypedDict):
    out: str
    per_class: dict[str, int]


def parts(
    golden: PathLike,
    *,
    out: PathLike,
    labels: DataLike | None = None,
    model: PathLike | None = None,
    overwrite: bool = False,
) -> PartsResult:
    """Write the list of a golden board's parts, as a CSV file to edit and then give to `inspect`.

    labels: a dataset in which that picture's parts are labelled.
    model: a detector of parts, in place of the labels.
    """
    refuse_existing(Path(out), overwrite)
    if labels is not None and model is None:
        found = _labelled(Path(golden), labels)
    elif model is not None and labels is None:
        with load(model) as predictor:
            if predictor.manifest.anomaly:
                raise EdgekitError(f"{model} is an anomaly model, which knows no parts. Give a detector, or --labels")
            found = predictor.predict(golden)
    else:
        raise EdgekitError("give either --labels, with the golden board's labels, or --model, with a detector of parts")
    if not (listed := parts_of(found)):
        raise EdgekitError(f"no parts were found on {golden}")
    write_atomically(Path(out), as_table(listed))
    return PartsResult(out=str(out), per_class=dict(sorted(Counter(part.label for part in listed).items())))


def _labelled(golden: Path, labels: DataLike) -> Detections:
    """The picture is known by its content, since it may have been copied out of the dataset."""
    dataset, content = open_dataset(labels), read_bytes(golden)
    for sample in dataset.samples:
        if sample.image.stat().st_size == len(content) and read_bytes(sample.image) == content:
            return Detections(sample.boxes, np.ones(len(sample.boxes), np.float32), sample.labels, dataset.classes)
    raise EdgekitError(f"{golden} is not among the labelled images of {dataset.root}")

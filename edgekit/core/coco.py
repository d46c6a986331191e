"""Objects as COCO writes them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from edgekit.core.boxes import sides
from edgekit.core.images import Size

Row = dict[str, Any]  # One of COCO's annotations.


class Boxed(Protocol):
    @property
    def boxes(self) -> np.ndarray: ...
    @property
    def labels(self) -> np.ndarray: ...


def box_rows(objects: Boxed) -> Iterator[Row]:
    boxes = np.hstack([objects.boxes[:, :2], sides(objects.boxes)]).tolist()
    for box, label in zip(boxes, objects.labels.tolist(), strict=True):
        yield {"category_id": label + 1, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}


def document(images: Iterable[tuple[str, Size, Iterable[Row]]], classes: Sequence[str]) -> dict[str, Any]:
    """images: each one's file name, size and objects."""
    listed: list[dict[str, Any]] = []
    rows: list[Row] = []
    for number, (name, (width, height), objects) in enumerate(images, start=1):
        listed.append({"id": number, "file_name": name, "width": width, "height": height})
        rows += [row | {"image_id": number, "id": place} for place, row in enumerate(objects, start=len(rows) + 1)]
    return {
        "images": listed,
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, start=1)],
        "annotations": rows,
    }

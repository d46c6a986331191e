"""COCO average precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from edgekit.core.boxes import Detections, sides

AT_50, AT_75 = 0, 5  # Positions among COCO's IoU thresholds 0.50, 0.55, ... 0.95.


class Truth(Protocol):
    @property
    def boxes(self) -> np.ndarray: ...
    @property
    def labels(self) -> np.ndarray: ...


@dataclass(frozen=True)
class Accuracy:
    """For each class that has boxes, precision at 10 IoU thresholds and 101 recalls."""

    precision: dict[str, np.ndarray]

    @property
    def ap(self) -> float:
        return self._mean(slice(None))

    @property
    def ap50(self) -> float:
        return self._mean(AT_50)

    @property
    def ap75(self) -> float:
        return self._mean(AT_75)

    def _mean(self, thresholds: int | slice) -> float:
        return float(np.mean([table[thresholds] for table in self.precision.values()]))

    def to_json(self) -> dict[str, Any]:
        per_class = {
            name: {"ap": float(table.mean()), "ap50": float(table[AT_50].mean())}
            for name, table in self.precision.items()
        }
        return {"ap": self.ap, "ap50": self.ap50, "ap75": self.ap75, "per_class": per_class}


def coco_accuracy(truths: Sequence[Truth], found: Sequence[Detections], classes: Sequence[str]) -> Accuracy:
    """Score the detections of each image against its labels; both index into `classes`."""
    true_rows, found_rows = [], []
    for image, (truth, detections) in enumerate(zip(truths, found, strict=True), start=1):
        true_rows += _rows(image, truth, np.ones(len(truth.labels)))
        found_rows += _rows(image, detections, detections.scores)

    def as_coco(rows: list[dict[str, Any]]) -> COCO:
        return COCO(
            {
                "images": [{"id": index + 1} for index in range(len(truths))],
                "categories": [{"id": index + 1, "name": name} for index, name in enumerate(classes)],
                "annotations": [row | {"id": index + 1} for index, row in enumerate(rows)],
            }
        )

    scorer = COCOeval_faster(as_coco(true_rows), as_coco(found_rows), "bbox", print_function=lambda *_: None)
    scorer.evaluate()
    scorer.accumulate()
    precision = scorer.eval["precision"][..., 0, -1]  # Boxes of any area, 100 detections an image.
    tables = {name: precision[..., index] for index, name in enumerate(classes)}
    return Accuracy({name: table for name, table in tables.items() if table.min() >= 0})


def _rows(image: int, objects: Truth, scores: np.ndarray) -> list[dict[str, Any]]:
    boxes = np.hstack([objects.boxes[:, :2], sides(objects.boxes)]).tolist()
    return [
        {"image_id": image, "category_id": label + 1, "bbox": box, "area": box[2] * box[3]}
        | {"score": score, "iscrowd": 0}
        for box, label, score in zip(boxes, objects.labels.tolist(), scores.tolist(), strict=True)
    ]

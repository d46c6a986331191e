"""Boxes are `x1 y1 x2 y2` in pixels of the original image, everywhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgekit.core.masks import Masks

TOUCHING = 0.1  # The IoU from which a box is a poor hit, and not a false alarm.
SAME_OBJECT = 0.4  # The IoU from which two boxes, whatever their classes, are taken for one object.


@dataclass(frozen=True)
class Detections:
    """What a model found in one image, most confident first."""

    boxes: np.ndarray  # (N, 4) float32
    scores: np.ndarray  # (N,) float32
    labels: np.ndarray  # (N,) int64, indices into `classes`
    classes: tuple[str, ...]
    masks: Masks | None = None

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    def select(self, chosen: np.ndarray) -> "Detections":
        masks = None if self.masks is None else self.masks.select(chosen)
        return Detections(self.boxes[chosen], self.scores[chosen], self.labels[chosen], self.classes, masks)

    def followed_by(self, others: "Detections") -> "Detections":
        """Return these and then another model's, whose classes are added. Masks are dropped."""
        labels = np.append(self.labels, others.labels + len(self.classes))
        boxes, scores = np.vstack([self.boxes, others.boxes]), np.append(self.scores, others.scores)
        return Detections(boxes, scores, labels, self.classes + others.classes)

    @classmethod
    def from_json(cls, rows: Sequence[dict[str, Any]], classes: tuple[str, ...]) -> "Detections":
        boxes, scores = (np.array([row[key] for row in rows]) for key in ("box", "score"))
        return cls(boxes, scores, np.array([classes.index(row["label"]) for row in rows]), classes)

    def to_json(self) -> list[dict[str, object]]:
        rows = zip(self.boxes.tolist(), self.scores.tolist(), self.names, strict=True)
        return [
            {"box": [round(edge, 2) for edge in box], "score": round(score, 4), "label": name}
            | ({"mask": self.masks.encoded(index)} if self.masks else {})
            for index, (box, score, name) in enumerate(rows)
        ]


def sides(boxes: np.ndarray) -> np.ndarray:
    """Return the (..., 2) widths and heights of (..., 4) boxes."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def area(boxes: np.ndarray) -> np.ndarray:
    extent = sides(boxes)
    return extent[..., 0] * extent[..., 1]


def clip(boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    return np.minimum(np.maximum(boxes, 0), np.array([width, height, width, height], boxes.dtype))


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union of two (..., 4) arrays that broadcast together."""
    extent = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    np.maximum(extent, 0, out=extent)
    shared = extent[..., 0] * extent[..., 1]
    return shared / np.maximum(area(first) + area(second) - shared, 1e-9)

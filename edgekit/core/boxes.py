"""Boxes are `x1 y1 x2 y2` in pixels of the original image, everywhere."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypedDict, overload

import numpy as np
from PIL import Image

from edgekit.core.errors import EdgekitError
from edgekit.core.images import ImageLike, encode_image
from edgekit.core.masks import Masks, RunLengths

TOUCHING = 0.1  # The IoU from which a box is a poor hit, and not a false alarm.
SAME_OBJECT = 0.4  # The IoU from which two boxes, whatever their classes, are taken for one object.
SHOWN_IN_REPR = 10


class Detection(NamedTuple):
    """One thing that a model found."""

    box: tuple[float, float, float, float]
    score: float
    label: int  # The index of its class.
    name: str

    def __repr__(self) -> str:
        box = ", ".join(f"{edge:.1f}" for edge in self.box)
        return f"Detection(box=({box}), score={self.score:.2f}, label={self.label}, name={self.name!r})"


class _WithMask(TypedDict, total=False):
    mask: RunLengths


class DetectionRow(_WithMask):
    box: list[float]
    score: float
    label: str  # The name of its class.


@dataclass(frozen=True)
class Detections:
    """What a model found in one image, most confident first. Iterating gives each `Detection`."""

    boxes: np.ndarray  # (N, 4) float32
    scores: np.ndarray  # (N,) float32
    labels: np.ndarray  # (N,) int64, indices into `classes`
    classes: tuple[str, ...]
    masks: Masks | None = None
    image: ImageLike | None = field(default=None, compare=False, repr=False)  # What `draw` draws on.

    def __len__(self) -> int:
        return len(self.scores)

    @overload
    def __getitem__(self, index: int | np.integer) -> Detection: ...
    @overload
    def __getitem__(self, index: slice | list[int] | np.ndarray) -> "Detections": ...
    def __getitem__(self, index: int | np.integer | slice | list[int] | np.ndarray) -> "Detection | Detections":
        """Return one detection for a number, and several for a slice or a mask such as `found.scores > 0.5`."""
        if not isinstance(index, int | np.integer):
            return self.select(np.arange(len(self))[index])
        label = int(self.labels[index])
        return Detection(tuple(self.boxes[index].tolist()), float(self.scores[index]), label, self.classes[label])

    def __iter__(self) -> Iterator[Detection]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {name}" for name, count in self.counts().items())
        more = [f"and {len(self) - SHOWN_IN_REPR} more"] if len(self) > SHOWN_IN_REPR else []
        return "\n  ".join([f"Detections: {counts or 'none'}", *map(repr, self[:SHOWN_IN_REPR]), *more])

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    def counts(self) -> Counter[str]:
        """Return the number of detections by class name. A class that was not found counts as 0."""
        return Counter(self.names)

    def draw(self, image: ImageLike | None = None) -> Image.Image:
        """Return a picture of the detections with a legend, on the image they were found in or on `image`."""
        from edgekit.core.drawing import annotated  # Late, so that predicting does not load the font library.

        image = self.image if image is None else image
        if image is None:
            raise EdgekitError("these detections do not hold their image; pass it, as in found.draw('board.png')")
        return annotated(image, self)

    def _repr_png_(self) -> bytes | None:
        """Notebooks show this picture, or the text of `repr` when there is no image."""
        return None if self.image is None else encode_image(self.draw(), compress_level=1)

    def select(self, chosen: np.ndarray) -> "Detections":
        masks = None if self.masks is None else self.masks.select(chosen)
        return replace(
            self, boxes=self.boxes[chosen], scores=self.scores[chosen], labels=self.labels[chosen], masks=masks
        )

    def followed_by(self, others: "Detections") -> "Detections":
        """Return these and then another model's, whose classes are added. Masks are dropped."""
        labels = np.append(self.labels, others.labels + len(self.classes))
        boxes, scores = np.vstack([self.boxes, others.boxes]), np.append(self.scores, others.scores)
        image = others.image if self.image is None else self.image
        return Detections(boxes, scores, labels, self.classes + others.classes, image=image)

    @classmethod
    def from_json(cls, rows: Sequence[DetectionRow], classes: tuple[str, ...]) -> "Detections":
        boxes, scores = np.array([row["box"] for row in rows]), np.array([row["score"] for row in rows])
        return cls(boxes, scores, np.array([classes.index(row["label"]) for row in rows]), classes)

    def to_json(self) -> list[DetectionRow]:
        rows = [
            DetectionRow(box=[round(edge, 2) for edge in each.box], score=round(each.score, 4), label=each.name)
            for each in self
        ]
        for index, row in enumerate(rows):
            if self.masks:
                row["mask"] = self.masks.encoded(index)
        return rows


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

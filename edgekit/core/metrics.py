"""COCO average precision, of boxes and of masks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypedDict, cast

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from edgekit.core.boxes import Detections
from edgekit.core.coco import Boxed, Row, box_rows, document
from edgekit.core.masks import Outline, filled

AT_50, AT_75 = 0, 5  # Positions among COCO's IoU thresholds 0.50, 0.55, ... 0.95.
MAX_DETECTIONS = 100  # COCO's limit for one class in one image. It is raised for panels that hold more objects.
ANY_AREA = [0, 1e10]

Rows = Callable[[Any], Iterator[Row]]


class Truth(Boxed, Protocol):
    @property
    def size(self) -> tuple[int, int]: ...
    @property
    def outlines(self) -> Sequence[Outline]: ...


class _MaskFigures(TypedDict, total=False):
    mask_ap: float
    mask_ap50: float
    mask_ap75: float


class Figures(_MaskFigures):
    ap: float
    ap50: float
    ap75: float


class AccuracyFigures(Figures):
    per_class: dict[str, Figures]


@dataclass(frozen=True)
class Accuracy:
    """For each class that has boxes, precision at 10 IoU thresholds and 101 recalls."""

    precision: dict[str, np.ndarray]
    masks: "Accuracy | None" = None  # Where the model predicts masks and the labels have polygons.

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

    def of(self, name: str) -> "Accuracy":
        outlined = self.masks.of(name) if self.masks and name in self.masks.precision else None
        return Accuracy({name: self.precision[name]}, outlined)

    def figures(self) -> Figures:
        of_masks = {f"mask_{key}": value for key, value in self.masks.figures().items()} if self.masks else {}
        return cast(Figures, {"ap": self.ap, "ap50": self.ap50, "ap75": self.ap75, **of_masks})

    def to_json(self) -> AccuracyFigures:
        return {**self.figures(), "per_class": {name: self.of(name).figures() for name in self.precision}}


def coco_accuracy(truths: Sequence[Truth], found: Sequence[Detections], classes: Sequence[str]) -> Accuracy:
    """Score the detections of each image against its labels; both index into `classes`."""
    crowd = max(np.bincount(truth.labels).max(initial=0) for truth in truths).item()
    labels = np.unique(np.concatenate([truth.labels for truth in truths])).tolist()

    def scored(kind: str, true_rows: Rows, found_rows: Rows) -> Accuracy:
        """One class at a time, since a detection takes a kilobyte in COCO's form."""
        rows, tables = [list(true_rows(truth)) for truth in truths], {}
        for label in labels:
            theirs = ((row for row in each if row["category_id"] == label + 1) for each in rows)
            ours = (found_rows(each.select(each.labels == label)) if label in each.labels else () for each in found)
            scorer = COCOeval_faster(
                _as_coco(theirs, truths, classes), _as_coco(ours, truths, classes), kind, print_function=lambda *_: None
            )
            scorer.params.catIds, scorer.params.areaRng = [label + 1], [ANY_AREA]
            scorer.params.maxDets = [max(MAX_DETECTIONS, 2 * crowd)]
            scorer.evaluate()
            scorer.accumulate()
            tables[classes[label]] = scorer.eval["precision"][..., 0, 0, 0]
        return Accuracy({name: table for name, table in tables.items() if table.min() >= 0})

    accuracy = scored("bbox", box_rows, _found_boxes)
    if all(each.masks is not None for each in found) and any(truth.outlines for truth in truths):
        return replace(accuracy, masks=scored("segm", _true_masks, _found_masks))
    return accuracy


def _as_coco(rows_by_image: Iterable[Iterable[Row]], truths: Sequence[Truth], classes: Sequence[str]) -> COCO:
    return COCO(document((("", truth.size, rows) for truth, rows in zip(truths, rows_by_image, strict=True)), classes))


def _found_boxes(found: Detections) -> Iterator[Row]:
    return (row | {"score": score} for row, score in zip(box_rows(found), found.scores.tolist(), strict=True))


def _true_masks(truth: Truth) -> Iterator[Row]:
    """An object with only a box becomes a crowd region, in which a mask is neither right nor wrong."""
    for index, (row, (x1, y1, x2, y2)) in enumerate(zip(box_rows(truth), truth.boxes.tolist(), strict=True)):
        outline = truth.outlines[index] if truth.outlines else ()
        shape = filled(outline or [(x1, y1, x2, y1, x2, y2, x1, y2)], truth.size)
        yield row | {"segmentation": shape, "iscrowd": int(not outline)}


def _found_masks(found: Detections) -> Iterator[Row]:
    assert found.masks is not None
    return (row | {"segmentation": found.masks.encoded(index)} for index, row in enumerate(_found_boxes(found)))

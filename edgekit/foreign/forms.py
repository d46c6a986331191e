"""The forms in which other detectors are exported: what each takes, what it returns, and how to tell them apart."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from edgekit.core.images import Size
from edgekit.runtime.nms import BACKGROUND, NO_MERGING, Merging

Fit = Literal["centre", "corner", "stretch"]  # How a picture fills the input: letterboxed in two ways, or stretched.
Outputs = Mapping[str, np.ndarray]  # By name, without the batch axis.
Decoded = tuple[np.ndarray, np.ndarray]  # (N, 4) boxes in pixels of the input, and (N, classes) scores.

STRIDES = (8, 16, 32)
PYRAMIDS = (STRIDES, (*STRIDES, 64), (4, *STRIDES))
ANCHORS = 3  # To a cell, in the original YOLOv5.
IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class Form(NamedTuple):
    decode: Callable[[Outputs, Size, int], Decoded]  # Takes the input's size and the number of classes too.
    fits: tuple[Fit, ...]  # The usual one first. Labelled images decide between several.
    merging: Merging = NO_MERGING  # As in that tool's own scorer.
    fill: int = 114
    bgr: bool = False
    mean: Sequence[float] = (0,)
    std: Sequence[float] = (255,)


class Recognised(NamedTuple):
    form: str
    classes: int | None  # None if the outputs list class numbers, which do not tell how many there are.


def _corners(boxes: np.ndarray) -> np.ndarray:
    """Turn rows of centre x, centre y, width and height into corners."""
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def _listed(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, classes: int) -> Decoded:
    if len(strangers := labels[(labels >= classes) & (scores >= BACKGROUND)]):
        raise ValueError(f"it found class number {int(strangers[0])}, but was taken to have {classes} classes")
    by_class = scores[:, None] * (labels[:, None] == np.arange(classes))
    return np.pad(boxes, ((0, 1), (0, 0))), np.pad(by_class, ((0, 1), (0, 0)))  # So that there is always a row.


def _cells(size: Size, strides: Sequence[int]) -> np.ndarray:
    """Return the column, row and stride of each cell."""
    grids = {stride: np.indices((size[1] // stride, size[0] // stride)).reshape(2, -1) for stride in strides}
    return np.hstack([[columns, rows, np.full_like(rows, stride)] for stride, (rows, columns) in grids.items()]).T


def _yolo(outputs: Outputs, size: Size, classes: int) -> Decoded:
    (columns,) = outputs.values()
    return _corners(columns[:4].T), columns[4:].T


def _yolo_end_to_end(outputs: Outputs, size: Size, classes: int) -> Decoded:
    (rows,) = outputs.values()
    return _listed(rows[:, :4], rows[:, 4], rows[:, 5], classes)


def _with_objectness(outputs: Outputs, size: Size, classes: int) -> Decoded:
    (rows,) = outputs.values()
    return _corners(rows[:, :4]), rows[:, 4:5] * rows[:, 5:]


def _yolox(outputs: Outputs, size: Size, classes: int) -> Decoded:
    (rows,), (cells, strides) = outputs.values(), np.hsplit(_cells(size, STRIDES), [2])
    return _corners(np.hstack([rows[:, :2] + cells, np.exp(rows[:, 2:4])]) * strides), rows[:, 4:5] * rows[:, 5:]


def _ultralytics_rt_detr(outputs: Outputs, size: Size, classes: int) -> Decoded:
    (rows,) = outputs.values()
    return _listed(_corners(rows[:, :4]) * np.tile(size, 2), rows[:, 4], rows[:, 5], classes)


def _rt_detr(outputs: Outputs, size: Size, classes: int) -> Decoded:
    return _listed(outputs["boxes"], outputs["scores"], outputs["labels"], classes)


def _rf_detr(outputs: Outputs, size: Size, classes: int) -> Decoded:
    """The background's slot is kept as a class, since it may be the first or the last. It never scores."""
    return _corners(outputs["dets"]) * np.tile(size, 2), (1 + np.tanh(outputs["labels"] / 2)) / 2


FORMS = {
    "Ultralytics YOLO": Form(_yolo, ("centre",), Merging(0.7, vote=False)),
    "end-to-end YOLO": Form(_yolo_end_to_end, ("centre",)),
    "YOLOv5": Form(_with_objectness, ("centre",), Merging(0.6, vote=False)),
    "Ultralytics RT-DETR": Form(_ultralytics_rt_detr, ("stretch",)),
    "YOLOX": Form(_yolox, ("corner",), Merging(0.65, vote=False), bgr=True, std=(1,)),
    "decoded YOLOX": Form(_with_objectness, ("corner",), Merging(0.65, vote=False), bgr=True, std=(1,)),
    "RT-DETR or D-FINE": Form(_rt_detr, ("stretch", "centre"), fill=0),
    "RF-DETR": Form(_rf_detr, ("stretch",), mean=IMAGENET_MEAN, std=IMAGENET_STD),
}


def recognise(outputs: Outputs, size: Size) -> Recognised | None:
    """Return the form of a network, given its outputs for any picture."""
    match {name: output.shape for name, output in outputs.items()}:
        case {"labels": (_,), "boxes": (_, 4), "scores": (_,), **others} if not others:
            return Recognised("RT-DETR or D-FINE", None)
        case {"dets": (_, 4), "labels": (_, classes), **others} if not others:
            return Recognised("RF-DETR", classes)
    (table, *more) = outputs.values()
    return None if more or table.ndim != 2 else _recognise_table(table, size)


def _recognise_table(table: np.ndarray, size: Size) -> Recognised | None:
    (rows, columns), counts = table.shape, [len(_cells(size, strides)) for strides in PYRAMIDS]
    if columns in counts and _are_scores(table[4:]):
        return Recognised("Ultralytics YOLO", rows - 4)
    if columns > 5 and rows / ANCHORS in counts and _are_scores(table[:, 4:]):
        return Recognised("YOLOv5", columns - 5)
    if columns == 6 and np.all(table[:, 5] % 1 == 0) and (not rows or _are_scores(table[:, 4])):
        fractions = 0 < np.abs(table[:, :4]).max(initial=0) <= 1
        return Recognised("Ultralytics RT-DETR" if fractions else "end-to-end YOLO", None)
    if columns > 5 and rows == counts[0] and _are_scores(table[:, 4:]):
        return Recognised("decoded YOLOX" if table[:, 0].max() > size[0] / 2 else "YOLOX", columns - 5)
    return None


def _are_scores(values: np.ndarray) -> bool:
    return bool(values.size and values.min() >= -1e-3 and values.max() <= 1 + 1e-3)

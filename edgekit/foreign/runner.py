"""A foreign network behind edgekit's own interface: pixels of any size in, boxes and scores out."""

from collections.abc import Sequence
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field, field_validator

from edgekit.core.errors import reading
from edgekit.core.images import to_pixels
from edgekit.core.limits import MAX_PIXELS
from edgekit.core.manifest import Manifest, Record
from edgekit.foreign.forms import FORMS, Fit
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.runner import Limits, Runner

LARGEST_SIDE = 8192
Side = Annotated[int, Field(ge=1, le=LARGEST_SIDE)]
NO_TILES = Limits(largest=(MAX_PIXELS, MAX_PIXELS))  # These networks see a whole picture, however large it is.


class Interface(Record):
    """How to use a foreign network. Its manifest holds this as the architecture's spec."""

    form: str
    fit: Fit
    size: tuple[Side, Side]  # The input's width and height.
    planes: Literal[1, 3]
    dtype: Literal["float16", "float32"]
    outputs: tuple[str, ...]
    named: bool  # Whether the classes have their real names.
    counted: bool  # Whether the outputs tell how many classes there are.
    settled: bool = False  # Whether labelled images have been used to complete the manifest.

    @field_validator("form")
    @classmethod
    def _is_known(cls, form: str) -> str:
        if form not in FORMS:
            raise ValueError(f"{form!r} is no known form of detector")
        return form


class ForeignRunner:
    def __init__(self, network: Runner, interface: Interface, classes: int, source: object) -> None:
        self.network, self.interface, self.source = network, interface, source
        self.runtime, self._form, self._classes = network.runtime, FORMS[interface.form], classes

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        return [np.stack(output) for output in zip(*map(self._run_one, pixels), strict=True)]

    def close(self) -> None:
        self.network.close()

    def _run_one(self, pixels: np.ndarray) -> Sequence[np.ndarray]:
        interface = self.interface
        canvas, corner, zoom = self._fitted(pixels)
        raw = self.network.run(self._normalised(canvas)[None].astype(interface.dtype, copy=False))
        with reading(self.source, IndexError):
            outputs = {name: each[0].astype(np.float32) for name, each in zip(interface.outputs, raw, strict=True)}
            boxes, scores = self._form.decode(outputs, interface.size, self._classes)
        boxes = (boxes - np.tile(corner, 2)) / np.tile(zoom, 2)
        return boxes.astype(np.float32), np.ascontiguousarray(scores, np.float32)

    def _fitted(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the picture at the input's size, where its corner lies there, and its zoom along x and y."""
        own, wanted, fit = np.array(pixels.shape[1::-1]), np.array(self.interface.size), self.interface.fit
        size = wanted if fit == "stretch" else np.rint(own * (wanted / own).min()).astype(int).clip(min=1)
        corner = (wanted - size) // 2 * (fit == "centre")
        canvas = np.full((*wanted[::-1], self.interface.planes), self._form.fill, np.uint8)
        (left, top), (right, bottom) = corner, corner + size
        canvas[top:bottom, left:right] = to_pixels(cv2.resize(pixels, size.tolist()), self.interface.planes)
        return canvas, corner, size / own

    def _normalised(self, canvas: np.ndarray) -> np.ndarray:
        planes = canvas.transpose(2, 0, 1)[:: -1 if self._form.bgr else 1].astype(np.float32, order="C")
        mean, std = (
            np.array(each[: len(planes)], np.float32)[:, None, None] for each in (self._form.mean, self._form.std)
        )
        return (planes - mean) / std


def foreign_predictor(network: Runner, manifest: Manifest, source: object) -> Predictor:
    with reading(f"{source}: damaged manifest"):
        interface = Interface.model_validate(manifest.architecture.spec)
    runner = ForeignRunner(network, interface, len(manifest.classes), source)
    return Predictor(runner, manifest, NO_TILES, FORMS[interface.form].merging)

"""The boards that an operator has reviewed: a LabelMe dataset inside a records folder."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import read_text, write_atomically, write_json
from edgekit.core.images import ImageBytes, as_picture, encode_image, image_size
from edgekit.core.listing import REVIEWED, is_records
from edgekit.core.manifest import Record
from edgekit.core.masks import hull
from edgekit.data.dataset import Sample
from edgekit.data.formats import open_dataset
from edgekit.data.labelme import Document
from edgekit.data.shapes import flat


class Defect(Record):
    box: tuple[float, float, float, float]
    label: str


class ReviewedBoards:
    """It holds copies of the pictures, so that they outlive the records that they came from."""

    def __init__(self, records: Path) -> None:
        self.folder, self.lock = records / REVIEWED, threading.Lock()

    def save(self, name: str, picture: ImageBytes, golden: np.ndarray | None, defects: Sequence[Defect]) -> None:
        """golden: aligned with the picture. The labels go last, since they make the board count."""
        width, height = image_size(picture)
        for x1, y1, x2, y2 in (each.box for each in defects):
            if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
                raise EdgekitError(f"the box {x1:g},{y1:g},{x2:g},{y2:g} is empty, or is not within {width}×{height}")
        write_atomically(self.folder / name, picture.content)
        if golden is not None:
            write_atomically(self._golden(name), encode_image(as_picture(golden), compress_level=1))
        shapes = [
            {"label": each.label, "points": [each.box[:2], each.box[2:]], "shape_type": "rectangle"} for each in defects
        ]
        image = {"imagePath": name, "imageData": None, "imageWidth": width, "imageHeight": height}
        write_json(self._labels(name), {"version": "5.0.0", "flags": {}, "shapes": shapes, **image})

    def defects_of(self, name: str) -> list[Defect] | None:
        """Return None if the board has not been reviewed."""
        if not (file := self._labels(name)).exists():
            return None
        with reading(file):
            shapes = Document.model_validate_json(read_text(file)).shapes
            return [Defect.checked(box=hull((flat(each.points),)), label=each.label) for each in shapes]

    def samples(self, classes: Sequence[str], with_golden: bool) -> list[Sample]:
        """Return the boards that a model of these classes can learn from."""
        if not is_records(self.folder.parent):
            raise EdgekitError(f"{self.folder.parent} holds no records. Give the folder that was the --out of serve")
        if not any(self.folder.glob("*.json")):
            raise EdgekitError(f"no board in {self.folder.parent} has been reviewed. Review some with edgekit serve")
        dataset = open_dataset(self.folder)
        unknown = [label for label, name in enumerate(dataset.classes) if name not in classes]
        usable = [sample for sample in dataset.samples if not np.isin(sample.labels, unknown).any()]
        if left_out := len(dataset.samples) - len(usable):
            names = ", ".join(dataset.classes[label] for label in unknown)
            say(f"warning: {left_out} reviewed boards were left out, because {names} is not a class of the detector")
        if with_golden:
            usable = [replace(sample, golden=self._golden(sample.image.name)) for sample in usable]
            if lacking := [sample.image for sample in usable if not (sample.golden and sample.golden.exists())]:
                raise EdgekitError(f"{lacking[0]} was reviewed without a golden board, and this model needs one")
        return replace(dataset, splits={"train": usable}).for_classes(classes, "the model").samples

    def _labels(self, name: str) -> Path:
        return (self.folder / name).with_suffix(".json")

    def _golden(self, name: str) -> Path:
        return (self.folder / "golden" / name).with_suffix(".png")

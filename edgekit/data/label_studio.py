"""Label Studio: a JSON list of tasks, with shapes in percent of the image."""

import io
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote

import numpy as np
from pydantic import BaseModel, NonNegativeInt, TypeAdapter

from edgekit.core.errors import reading
from edgekit.core.images import image_size
from edgekit.core.limits import MAX_PIXELS
from edgekit.core.listing import is_image
from edgekit.data.builder import NOT_AN_AREA, UNKNOWN_SIZE, Builder, Label, Shape
from edgekit.data.dataset import Dataset
from edgekit.data.documents import read_document
from edgekit.data.shapes import box_label, ellipse, polygon_label
from edgekit.data.tree import Tree, parts_of

UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}-")  # What Label Studio puts before an uploaded file's name.
GEOMETRY = {"x", "points", "rle", "vertices", "imageDataURL"}


class _Region(BaseModel):
    id: str | None = None
    type: str = ""
    value: dict[str, Any] = {}
    original_width: NonNegativeInt | None = None
    original_height: NonNegativeInt | None = None


class _Annotation(BaseModel):
    result: list[_Region]
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str = ""


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def recognises(file: Path, document: object, tree: Tree) -> bool:
    return isinstance(document, list) and any(
        isinstance(task, dict) and task.keys() >= {"data", "annotations"} for task in document
    )


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("label-studio", tree)
    for file in files:
        with reading(f"{file} is not a valid Label Studio export"):
            tasks = TypeAdapter(list[_Task]).validate_python(read_document(file))
        split = tree.split_of_list(file)
        for number, task in enumerate(tasks, start=1):
            done = [each for each in task.annotations if not each.was_cancelled]
            if not done:
                advice = "Submit each good board with no regions."
                builder.warn("tasks that were skipped or not yet labelled were left out", advice, file)
                continue
            if len(done) > 1:
                advice = "The one marked as ground truth was used, or else the latest."
                builder.warn("some tasks have several annotations", advice, file)
            regions = max(done[::-1], key=lambda each: (each.ground_truth, each.updated_at)).result
            with reading(f"{file}, task {number}"):
                name = _image_name(task)
            plain = UPLOAD_PREFIX.sub("", Path(*parts_of(name)).name)
            image = tree.find_image(name, file, split) or tree.image(plain, file, split)
            drawn = [region for region in regions if region.original_width or region.value.keys() & GEOMETRY]
            # Shapes that a program imported often lack the size.
            sizes = ((r.original_width, r.original_height) for r in drawn if r.original_width and r.original_height)
            size = next(sizes, None) or (image_size(image) if image.exists() else UNKNOWN_SIZE)
            with reading(f"{file}, task {number}"):
                shapes = [_shape(value, size) for value in _values(drawn)]
                tags = [str(choice) for region in regions for choice in region.value.get("choices", ())]
            builder.add(split, image, shapes, file, stated_size=size, tags=tags)
    return builder.build()


def _image_name(task: _Task) -> str:
    """The key depends on the project's settings, and the form of the URL on where it stores its images."""
    names = {}
    for key, value in task.data.items():
        path, _, query = str(value).partition("?")
        names[key] = parse_qs(query).get("d", [unquote(path)])[0]
    images = [name for name in names.values() if is_image(Path(name))]
    return images[0] if len(images) == 1 else names["image"]


def _values(regions: list[_Region]) -> list[dict[str, Any]]:
    """A shape and its class may be two entries with one id."""
    merged: dict[object, dict[str, Any]] = {}
    for number, region in enumerate(regions):
        merged.setdefault(region.id or number, {}).update(region.value)
    return list(merged.values())


def _shape(value: dict[str, Any], size: tuple[int, int]) -> Shape:
    names = [name for key, listed in value.items() if key.endswith("labels") for name in listed]
    if len(names) != 1:
        raise ValueError(f"a shape needs one class, but has {names or 'none'}. Give it exactly one.")
    name, angle = str(names[0]), float(value.get("rotation") or 0)

    def in_pixels(points: Any) -> np.ndarray:
        return np.array(points, float) * size / 100

    if "rle" in value:
        return Label(name, _painted_box(value["rle"], size))
    if "points" in value:
        return polygon_label(name, in_pixels(value["points"]))
    if "radiusX" in value:
        centre, radii = in_pixels([[value["x"], value["y"]], [value["radiusX"], value["radiusY"]]])
        return polygon_label(name, ellipse(centre, radii, angle))
    if "height" in value:
        corner, extent = in_pixels([[value["x"], value["y"]], [value["width"], value["height"]]])
        return box_label(name, np.ravel([corner, corner + extent]).tolist(), angle, pivot=corner)
    return NOT_AN_AREA


def _painted_box(packed: list[int], size: tuple[int, int]) -> list[int]:
    """Return the box around a brush mask, whose RGBA bytes come in runs of one repeated value or of listed values."""
    bits = io.StringIO("".join(f"{byte:08b}" for byte in packed))

    def take(count: int) -> int:
        return int(bits.read(count), 2)

    if take(32) != size[0] * size[1] * 4 or size[0] * size[1] > MAX_PIXELS:
        raise ValueError("a brush mask is not the size of its image. Paint it again.")
    word, run_bits = take(5) + 1, [take(4) + 1 for _ in range(4)]
    painted, filled = np.zeros(size[0] * size[1] * 4, bool), 0
    while filled < len(painted):
        repeats, length = take(1), take(run_bits[take(2)]) + 1
        painted[filled : filled + length] = [take(word) for _ in range(1 if repeats else length)]
        filled += length
    rows, columns = painted[3::4].reshape(size[::-1]).nonzero()
    return [*map(int, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1))] if len(rows) else [0] * 4

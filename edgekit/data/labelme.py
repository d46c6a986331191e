"""LabelMe: one JSON file per image, with rectangles, polygons and circles in pixels."""

import json
import math
from collections.abc import Hashable
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import read_text
from edgekit.core.masks import Polygon, hull
from edgekit.data.builder import Builder, Label
from edgekit.data.dataset import Dataset
from edgekit.data.shapes import ellipse, flat
from edgekit.data.tree import Tree

BOXES, AREAS = ("rectangle", "mask"), ("polygon", "oriented_rectangle", "circle")
NOT_OBJECTS = ("__ignore__", "_background_")  # LabelMe's own converters reserve these names.


class _Shape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False)

    label: str
    points: list[tuple[float, float]] = Field(min_length=1)
    shape_type: str | None = None  # Early versions drew only polygons.
    group_id: str | None = None


class _Document(BaseModel):
    shapes: list[_Shape]
    imagePath: str = ""
    imageWidth: int | None = None
    imageHeight: int | None = None


def describes(file: Path) -> bool:
    return file.suffix.lower() == ".json" and any(key in read_text(file) for key in ('"shapes"', '"imagePath"'))


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("labelme", tree.root)
    if len(files) > 1:
        # A file too damaged to be recognised still has its image's name, and must not just go missing.
        stems = {image.stem for image in tree.images}
        files = sorted({*files, *(file for file in tree.with_suffix(".json") if file.stem in stems)})
    for file in files:
        with reading(file):
            document = _Document.model_validate(json.loads(read_text(file)))
        split = tree.split_of(file)
        image = tree.image_for(file, document.imagePath, split)
        size = (document.imageWidth or 0, document.imageHeight or 0)
        builder.add(split or "train", image, _labels(document, file, builder), file, stated_size=size)
    if len(files) > 1:
        builder.warn_of_unlabelled(tree.images, "JSON file", "no shape")
    return builder.build()


def _labels(document: _Document, file: Path, builder: Builder) -> list[Label]:
    labels = []
    objects: dict[tuple[str, Hashable], list[Polygon]] = {}
    for number, shape in enumerate(document.shapes):
        kind = shape.shape_type or "polygon"
        if shape.label in NOT_OBJECTS:
            builder.warn(f"shapes named {shape.label} were left out", file)
        elif kind in BOXES:
            labels.append(Label(shape.label, hull((flat(shape.points),))))
        elif kind in AREAS:
            # Shapes that share a name and a group are the parts of one object.
            parts = objects.setdefault((shape.label, number if shape.group_id is None else shape.group_id), [])
            parts.append(_circle(shape, file) if kind == "circle" else flat(shape.points))
        else:
            builder.warn("points and lines were left out", file)
    return labels + [Label(name, hull(tuple(parts)), tuple(parts)) for (name, _), parts in objects.items()]


def _circle(shape: _Shape, file: Path) -> Polygon:
    if len(shape.points) != 2:
        raise EdgekitError(f"{file}: a circle needs its centre and one point on it, got {len(shape.points)} points")
    return flat(ellipse(shape.points[0], [math.dist(*shape.points)] * 2))

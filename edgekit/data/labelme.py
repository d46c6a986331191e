"""LabelMe: one JSON file per image, with rectangles, polygons and circles in pixels."""

import math
from collections.abc import Hashable
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.masks import Polygon, hull
from edgekit.data.builder import NOT_AN_AREA, Builder, Label, Shape, Skipped
from edgekit.data.dataset import Dataset
from edgekit.data.documents import read_document
from edgekit.data.shapes import ellipse, flat
from edgekit.data.tree import Tree

BOXES = ("rectangle", "mask")
AREAS = ("polygon", "circle", "oriented_rectangle", "rotation", "quadrilateral")  # X-AnyLabeling adds the last two.
BACKGROUND, IGNORE = "_background_", "__ignore__"  # LabelMe's own converters reserve these names.
RENAME = "If they mark defects, give them the name of a class."


class _Shape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False)

    label: str
    points: list[tuple[float, float]] = Field(min_length=1)
    shape_type: str | None = None  # Early versions drew only polygons.
    group_id: str | None = None


class Document(BaseModel):
    shapes: list[_Shape]
    flags: dict[str, object] | None = None
    imagePath: str | None = None
    imageWidth: object = None
    imageHeight: object = None


def recognises(file: Path, document: object, tree: Tree) -> bool:
    if file.suffix.lower() != ".json" or not isinstance(document, dict) or "shapes" not in document:
        return False
    return "imagePath" in document or tree.has_image_named(file.stem)


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("labelme", tree)
    for file in files:
        with reading(f"{file} is not a valid LabelMe file"):
            document = Document.model_validate(read_document(file))
        split = tree.split_of(file)
        image = tree.image_for(file, document.imagePath, split)
        size = document.imageWidth, document.imageHeight
        tags = [name for name, is_set in (document.flags or {}).items() if is_set]
        builder.add(split or "train", image, _shapes(document, file, builder), file, stated_size=size, tags=tags)
    builder.warn_of_unlabelled("Give each good board a JSON file with no shapes.")
    return builder.build()


def _shapes(document: Document, file: Path, builder: Builder) -> list[Shape]:
    labels: list[Shape] = []
    objects: dict[tuple[str, Hashable], list[Polygon]] = {}
    for number, shape in enumerate(document.shapes):
        kind = (shape.shape_type or "polygon").lower()
        if shape.label == BACKGROUND:
            builder.warn(f"shapes named {BACKGROUND} were left out", RENAME, file)
        elif shape.label == IGNORE:
            labels.append(Skipped(f"shapes named {IGNORE} were left out", RENAME))
        elif kind in BOXES:
            labels.append(Label(shape.label, hull((flat(shape.points),))))
        elif kind in AREAS:
            # Shapes that share a name and a group are the parts of one object.
            parts = objects.setdefault((shape.label, number if shape.group_id is None else shape.group_id), [])
            parts.append(_circle(shape, file) if kind == "circle" else flat(shape.points))
        else:
            labels.append(NOT_AN_AREA)
    return labels + [Label(name, hull(tuple(parts)), tuple(parts)) for (name, _), parts in objects.items()]


def _circle(shape: _Shape, file: Path) -> Polygon:
    if len(shape.points) != 2:
        raise EdgekitError(f"{file}: a circle needs its centre and one point on its edge. Draw the circle again.")
    return flat(ellipse(shape.points[0], [math.dist(*shape.points)] * 2))

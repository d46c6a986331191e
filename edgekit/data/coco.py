"""COCO: one JSON file per split, with boxes as `x y w h` in pixels."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import read_text
from edgekit.core.manifest import Side
from edgekit.core.masks import Outline, box_around_runs, hull
from edgekit.data.builder import Builder, Label
from edgekit.data.dataset import Dataset
from edgekit.data.tree import Tree


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Image(_Entry):
    id: str
    file_name: str
    width: int = 0
    height: int = 0
    generated_from: str | None = None


class _Category(_Entry):
    id: int
    name: str
    supercategory: str | None = None


class _Annotation(_Entry):
    image_id: str
    category_id: int
    bbox: tuple[float, float, float, float] | tuple[()] | None = None
    attributes: object = None  # CVAT adds these, and calls every painted mask a crowd.
    iscrowd: bool = False
    # Anything but polygons, such as run lengths, must not cost the user the boxes.
    segmentation: Outline | object = Field(default=(), union_mode="left_to_right")


class _Runs(_Entry):
    """Checked here, since the library that decodes it is C++ and trusts it."""

    size: tuple[Side, Side]
    counts: list[Annotated[int, Field(ge=0, lt=2**32)]] | Annotated[str, Field(pattern="^[0-o]*$", strict=True)]


class _Document(_Entry):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def describes(file: Path) -> bool:
    # By its text, so that a damaged file gets its own error and its split does not just go missing.
    if file.suffix.lower() != ".json":
        return False
    text = read_text(file)
    return not text.strip() or any(key in text for key in ('"annotations"', '"file_name"', '"categories"'))


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("coco", tree.root)
    categories: list[_Category] = []
    used: set[str] = set()
    splits = [tree.split_of_list(file) for file in files]
    for file, split in zip(files, splits, strict=True):
        with reading(file):
            document = _Document.model_validate(json.loads(read_text(file)))
        categories += sorted(document.categories, key=lambda category: category.id)
        labels = _labels(document, file, builder)
        for entry in document.images:
            image = tree.image(entry.file_name, file, split)
            builder.add(split, image, labels[entry.id], file, stated_size=(entry.width, entry.height))
            if entry.generated_from:
                builder.generated[image] = entry.generated_from
            used.update(label.name for label in labels[entry.id])
    # Roboflow lists the project's name as a category that is only the others' parent.
    parents = {category.supercategory for category in categories if category.supercategory != category.name}
    builder.classes = list(dict.fromkeys(c.name for c in categories if c.name in used or c.name not in parents))
    return builder.build(empty_splits=splits)


def _labels(document: _Document, file: Path, builder: Builder) -> dict[str, list[Label]]:
    names = {category.id: category.name for category in document.categories}
    labels: dict[str, list[Label]] = {image.id: [] for image in document.images}
    if len(labels) < len(document.images) or len(names) < len(document.categories):
        raise EdgekitError(f"{file}: two images or two categories share an id")
    for annotation in document.annotations:
        if annotation.category_id not in names:
            raise EdgekitError(f"{file}: a box has the unknown class id {annotation.category_id}")
        if annotation.image_id not in labels:
            raise EdgekitError(f"{file}: a box has the unknown image id {annotation.image_id}")
        if annotation.iscrowd and annotation.attributes is None:
            builder.warn("crowd regions were left out", file)
            continue
        outline = annotation.segmentation or ()
        if not isinstance(outline, tuple):
            builder.warn("masks that are not polygons were left out, and their boxes kept", file)
            outline = ()
        with reading(f"{file}: a shape of image {annotation.image_id} has no bbox, and no mask to take one from"):
            box = _box(annotation)
        labels[annotation.image_id].append(Label(names[annotation.category_id], box, tuple(filter(None, outline))))
    return labels


def _box(annotation: _Annotation) -> Sequence[float]:
    shape = annotation.segmentation
    if annotation.bbox:
        x, y, width, height = annotation.bbox
        return x, y, x + width, y + height
    if isinstance(shape, dict):
        return box_around_runs(_Runs.model_validate(shape).model_dump(mode="json"))
    return hull(shape if isinstance(shape, tuple) else ())

"""COCO: one JSON file per split, with boxes as `x y w h` in pixels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.manifest import Side
from edgekit.core.masks import Outline, box_around_runs, hull
from edgekit.data.builder import Builder, Label, Shape, Skipped
from edgekit.data.dataset import Dataset
from edgekit.data.documents import read_document
from edgekit.data.shapes import box_label, rotation_attribute
from edgekit.data.tree import Tree

CROWD = Skipped("crowd regions were left out", "Draw a box around each object in them.")


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Image(_Entry):
    id: str
    file_name: str
    width: object = 0
    height: object = 0
    generated_from: str | None = None


class _Category(_Entry):
    id: int
    name: str
    supercategory: str | None = None


class _Annotation(_Entry):
    image_id: str
    category_id: int
    bbox: tuple[float, float, float, float] | tuple[()] | None = None
    attributes: object = None  # Only CVAT adds these. It sets `iscrowd` on every painted mask.
    iscrowd: bool | None = False
    # Any other value, such as a run-length mask, is accepted so that the box can be kept.
    segmentation: Outline | object = Field(default=(), union_mode="left_to_right")


class _Runs(_Entry):
    """A run-length mask. It is validated here, since the C++ library that decodes it does not."""

    size: tuple[Side, Side]
    counts: list[Annotated[int, Field(ge=0, lt=2**32)]] | Annotated[str, Field(pattern="^[0-o]*$", strict=True)]


class _Document(_Entry):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] | None = None


def recognises(file: Path, document: object, tree: Tree) -> bool:
    if file.suffix.lower() != ".json" or not isinstance(document, dict):
        return False
    # Other JSON files use these keys too, so one of them must hold COCO's entries.
    lists = {
        key: document[key] for key in ("images", "annotations", "categories") if isinstance(document.get(key), list)
    }
    keys = {key for entries in lists.values() for entry in entries[:1] if isinstance(entry, dict) for key in entry}
    return len(lists) == 3 or (len(lists) == 2 and bool(keys & {"file_name", "category_id"}) and "caption" not in keys)


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("coco", tree)
    categories: list[_Category] = []
    used: set[str] = set()
    splits = [tree.split_of_list(file) for file in files]
    for file, split in zip(files, splits, strict=True):
        with reading(f"{file} is not a valid COCO file"):
            document = _Document.model_validate(read_document(file))
        if document.annotations is None:
            builder.warn("files with no list of annotations were left out", "Label their images to use them.", file)
            continue
        categories += sorted(document.categories, key=lambda category: category.id)
        shapes = _shapes(document, file, builder)
        for entry in document.images:
            image = tree.image(entry.file_name, file, split)
            builder.add(split, image, shapes[entry.id], file, stated_size=(entry.width, entry.height))
            if entry.generated_from:
                builder.generated[image] = entry.generated_from
            if entry.width is None and not shapes[entry.id]:  # Label Studio exports an unlabelled image like this.
                advice = "They count as good boards. Label them or remove them if they are not."
                builder.warn("images with no size and no boxes may be unlabelled", advice, image)
            used.update(shape.name for shape in shapes[entry.id] if not isinstance(shape, Skipped))
    # Roboflow lists the project's name as a category that is only the others' parent.
    parents = {category.supercategory for category in categories if category.supercategory != category.name}
    builder.classes = list(dict.fromkeys(c.name for c in categories if c.name in used or c.name not in parents))
    builder.warn_of_unlabelled("List each good board under `images`, with no annotations.")
    return builder.build(declared_splits=splits)


def _shapes(document: _Document, file: Path, builder: Builder) -> dict[str, list[Shape]]:
    """Return the shapes of each image, by its id."""
    names = {category.id: category.name for category in document.categories}
    shapes: dict[str, list[Shape]] = {image.id: [] for image in document.images}
    if len(shapes) < len(document.images) or len(names) < len(document.categories):
        raise EdgekitError(f"{file}: two images or two categories share an id. Give each its own.")
    for annotation in document.annotations or ():
        if annotation.category_id not in names:
            raise EdgekitError(f"{file}: a box has the unknown class id {annotation.category_id}. Add that category.")
        if annotation.image_id not in shapes:
            raise EdgekitError(f"{file}: a box has the unknown image id {annotation.image_id}. Add that image.")
        shapes[annotation.image_id].append(_shape(annotation, names[annotation.category_id], file, builder))
    return shapes


def _shape(annotation: _Annotation, name: str, file: Path, builder: Builder) -> Shape:
    if annotation.iscrowd and annotation.attributes is None:
        return CROWD
    with reading(f"{file}: a shape of image {annotation.image_id} has no bbox, and no mask to take one from"):
        box = _box(annotation)
    outline = annotation.segmentation
    if not outline:  # The bbox of a rotated box is that of the box before it was rotated.
        attributes = annotation.attributes if isinstance(annotation.attributes, dict) else {}
        return box_label(name, box, rotation_attribute(attributes.get("rotation")))
    if not isinstance(outline, tuple):
        advice = "Their boxes were kept. Export them as polygons only if you want to train masks."
        builder.warn("masks that are not polygons were left out", advice, file)
        outline = ()
    return Label(name, box, tuple(filter(None, outline)))


def _box(annotation: _Annotation) -> Sequence[float]:
    shape = annotation.segmentation
    if annotation.bbox:
        x, y, width, height = annotation.bbox
        return x, y, x + width, y + height
    if isinstance(shape, dict):
        return box_around_runs(_Runs.model_validate(shape).model_dump(mode="json"))
    return hull(shape if isinstance(shape, tuple) else ())

"""CreateML: a JSON list of images, with each box as its centre and size in pixels."""

from pathlib import Path

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter

from edgekit.core.errors import reading
from edgekit.data.builder import Builder, Label
from edgekit.data.dataset import Dataset
from edgekit.data.documents import read_document
from edgekit.data.shapes import centred_box
from edgekit.data.tree import Tree

IMAGE_KEYS, BOX_KEYS = ("image", "imagefilename"), ("annotations", "annotation")  # Apple's docs use the second.


class _Coordinates(BaseModel):
    x: float
    y: float
    width: float
    height: float


class _Box(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    label: str
    coordinates: _Coordinates


class _Image(BaseModel):
    image: str = Field(validation_alias=AliasChoices(*IMAGE_KEYS))
    boxes: list[_Box] = Field(validation_alias=AliasChoices(*BOX_KEYS))


def recognises(file: Path, document: object, tree: Tree) -> bool:
    return isinstance(document, list) and any(
        isinstance(entry, dict)
        and entry.keys() & IMAGE_KEYS
        and any(isinstance(entry.get(key), list) for key in BOX_KEYS)
        for entry in document
    )


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("createml", tree)
    for file in files:
        with reading(f"{file} is not a valid CreateML file"):
            entries = TypeAdapter(list[_Image]).validate_python(read_document(file))
        # LabelImg writes a file for each image, whose name says nothing of a split.
        split = (tree.split_of(file) or "train") if tree.has_image_named(file.stem) else tree.split_of_list(file)
        for entry in entries:
            labels = [Label(box.label, centred_box(**box.coordinates.model_dump())) for box in entry.boxes]
            builder.add(split, tree.image(entry.image, file, split), labels, file)
    builder.warn_of_unlabelled("List each good board with no annotations.")
    return builder.build()

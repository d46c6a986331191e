"""CVAT for images: one XML file for many images, with shapes in pixels."""

from pathlib import Path
from xml.etree.ElementTree import Element

from edgekit.core.errors import EdgekitError, reading
from edgekit.data.builder import NOT_AN_AREA, Builder, Label, Shape
from edgekit.data.dataset import Dataset
from edgekit.data.documents import read_document
from edgekit.data.shapes import box_label, ellipse, polygon_label
from edgekit.data.tree import Tree, split_named_by


def recognises(file: Path, document: object, tree: Tree) -> bool:
    if not isinstance(document, Element) or document.tag != "annotations":
        return False
    return not len(document) or any(child.tag in ("meta", "image", "track") for child in document)


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("cvat", tree)
    names: list[str] = []
    for file in files:
        root = read_document(file)
        if root.find("track") is not None:
            raise EdgekitError(f'{file} holds video tracks. Export the task as "CVAT for images".')
        names += [name.text or "" for name in root.findall("meta//labels/label/name")]
        for entry in root.findall("image"):
            with reading(f"{file}, image {entry.get('name') or entry.get('id')}"):
                name, shapes = entry.attrib["name"], [_shape(shape) for shape in entry if shape.tag != "tag"]
            split = split_named_by(entry.get("subset", "")) or tree.split_of_list(file)
            size, tags = (entry.get("width"), entry.get("height")), [tag.get("label", "") for tag in entry.iter("tag")]
            builder.add(split, tree.image(name, file, split), shapes, file, stated_size=size, tags=tags)
    builder.classes = list(dict.fromkeys(names))
    builder.warn_of_unlabelled("Add each good board to the CVAT task, with no shapes.")
    return builder.build()


def _shape(shape: Element) -> Shape:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    name, angle = shape.attrib["label"], float(shape.get("rotation") or 0)
    match shape.tag:
        case "box":
            return box_label(name, numbers("xtl", "ytl", "xbr", "ybr"), angle)
        case "polygon":
            corners = (point.split(",") for point in shape.attrib["points"].split(";"))
            return polygon_label(name, [(float(x), float(y)) for x, y in corners])
        case "ellipse":
            return polygon_label(name, ellipse(numbers("cx", "cy"), numbers("rx", "ry"), angle))
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return Label(name, (left, top, left + width, top + height))
    return NOT_AN_AREA

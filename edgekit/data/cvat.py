"""CVAT for images: one XML file for many images, with shapes in pixels."""

from pathlib import Path
from xml.etree import ElementTree

from edgekit.core.errors import reading
from edgekit.core.files import open_bytes
from edgekit.data.builder import Builder, Label
from edgekit.data.dataset import Dataset
from edgekit.data.shapes import box_label, ellipse, polygon_label
from edgekit.data.tree import Tree, split_named_by
from edgekit.data.xml import XML_FAULTS, read_xml


def describes(file: Path) -> bool:
    if file.suffix.lower() != ".xml":
        return False
    with reading(file, *XML_FAULTS), open_bytes(file) as stream:
        _, root = next(ElementTree.iterparse(stream, ["start"]))
    return root.tag == "annotations"


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("cvat", tree.root)
    names: list[str] = []
    for file in files:
        with reading(file):
            root = read_xml(file)
            if root.find("track") is not None:
                raise ValueError('it holds video tracks; export it as "CVAT for images"')
        names += [name.text or "" for name in root.findall("meta//labels/label/name")]
        for entry in root.findall("image"):
            with reading(f"{file}, image {entry.get('name') or entry.get('id')}"):
                labels = [_label(shape) for shape in entry if shape.tag != "tag"]
                name, size = entry.attrib["name"], (int(entry.attrib["width"]), int(entry.attrib["height"]))
            if None in labels:
                builder.warn("points and lines were left out", file)
            split = split_named_by(entry.get("subset", "")) or tree.split_of_list(file)
            builder.add(split, tree.image(name, file, split), list(filter(None, labels)), file, stated_size=size)
    builder.classes = list(dict.fromkeys(names))
    return builder.build()


def _label(shape: ElementTree.Element) -> Label | None:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    name, angle = shape.attrib["label"], float(shape.get("rotation", 0))
    match shape.tag:
        case "box":
            x1, y1, x2, y2 = box = numbers("xtl", "ytl", "xbr", "ybr")
            return box_label(name, box, angle, pivot=((x1 + x2) / 2, (y1 + y2) / 2))
        case "polygon":
            corners = (point.split(",") for point in shape.attrib["points"].split(";"))
            return polygon_label(name, [(float(x), float(y)) for x, y in corners])
        case "ellipse":
            return polygon_label(name, ellipse(numbers("cx", "cy"), numbers("rx", "ry"), angle))
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return Label(name, (left, top, left + width, top + height))
    return None

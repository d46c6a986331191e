"""Pascal VOC: one XML file for each image, with boxes in pixels."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from edgekit.core.errors import reading
from edgekit.data.builder import Builder, Label
from edgekit.data.dataset import Dataset
from edgekit.data.documents import read_document
from edgekit.data.shapes import box_label, centred_box, rotation_attribute
from edgekit.data.split_lists import SplitLists
from edgekit.data.tree import Tree


def recognises(file: Path, document: object, tree: Tree) -> bool:
    return isinstance(document, Element) and document.tag == "annotation"


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("voc", tree)
    lists = SplitLists(builder)
    for file in files:
        root = read_document(file)
        with reading(file):
            labels = [_label(element) for element in root.iter("object")]
        image = tree.image_for(file, root.findtext("filename"), tree.split_of(file))
        if split := lists.split_of(image, file):
            size = root.findtext("size/width"), root.findtext("size/height")
            builder.add(split, image, labels, file, stated_size=size)
    builder.warn_of_unlabelled("Give each good board an XML file with no object.")
    return builder.build()


def _label(element: Element) -> Label:
    def text(tag: str) -> str:
        if value := (element.findtext(tag) or "").strip():
            return value
        raise ValueError(f"an <object> has no {tag}. Draw its box again, or delete it.")

    if element.find("robndbox") is not None:  # A rotated box of roLabelImg, with its angle in radians.
        x, y, width, height, radians = (float(text(f"robndbox/{tag}")) for tag in ("cx", "cy", "w", "h", "angle"))
        return box_label(text("name"), centred_box(x, y, width, height), math.degrees(radians))
    box = [float(text(f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")]
    degrees = element.findtext("attributes/attribute[name='rotation']/value")  # CVAT adds this.
    return box_label(text("name"), box, rotation_attribute(degrees))

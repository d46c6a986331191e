"""Pascal VOC: one XML file per image, with splits from `ImageSets/Main` or from folder names."""

from pathlib import Path
from xml.etree import ElementTree

from edgekit.core.errors import reading
from edgekit.data.builder import Builder, Label
from edgekit.data.dataset import SPLIT_NAMES, Dataset
from edgekit.data.lines import numbered_lines
from edgekit.data.tree import Tree
from edgekit.data.xml import read_xml


def describes(file: Path) -> bool:
    return file.suffix.lower() == ".xml"


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("voc", tree.root)
    listed = _listed_splits(tree)
    seen = set()
    for file in files:
        with reading(file):
            root = read_xml(file)
            if root.tag != "annotation":
                builder.warn("XML files that are not Pascal VOC were left out", file)
                continue
            labels = [_label(element) for element in root.findall("object")]
            width, height = (int(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
        split = listed.get(file.stem) or tree.split_of(file)
        image = tree.image_for(file, root.findtext("filename"), split)
        seen.add(image)
        if listed and not split:
            builder.warn("images in none of the ImageSets lists were left out", image)
        else:
            builder.add(split or "train", image, labels, file, stated_size=(width, height))
    if len(files) > 1:
        builder.warn_of_unlabelled(tree.images, "XML file", "no object", seen)
    return builder.build()


def _listed_splits(tree: Tree) -> dict[str, str]:
    lists = {path.stem: path for path in tree.with_suffix(".txt") if "ImageSets" in path.parts[-3:]}
    # Later lists win, so `val` takes its images back from `trainval`.
    order = (name for name in ("trainval", "train", "val", "test") if name in lists)
    return {stem: SPLIT_NAMES[name] for name in order for _, stem in numbered_lines(lists[name])}


def _label(element: ElementTree.Element) -> Label:
    def text(tag: str) -> str:
        if value := (element.findtext(tag) or "").strip():
            return value
        raise ValueError(f"an <object> has no {tag}")

    return Label(text("name"), [float(text(f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")])

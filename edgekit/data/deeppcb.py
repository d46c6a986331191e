"""DeepPCB: lists of image and label paths, and one `x1 y1 x2 y2 type` line for each box."""

import re
from dataclasses import replace
from pathlib import Path

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import open_bytes
from edgekit.data.builder import Builder, Label
from edgekit.data.dataset import SPLIT_NAMES, Dataset
from edgekit.data.lines import numbered_lines, parse_numbers
from edgekit.data.split_lists import split_lists_among
from edgekit.data.tree import Tree, parts_of

CLASSES = ("open", "short", "mousebite", "spur", "copper", "pin-hole")
LIST_LINE = re.compile(r"(.+)(\.(?:jpg|png))\s+(.+\.txt)", re.IGNORECASE)


def recognises(file: Path, document: object, tree: Tree) -> bool:
    if file.suffix.lower() != ".txt" or file.stem.lower() not in SPLIT_NAMES:
        return False
    with open_bytes(file) as stream:  # As bytes, since an unrelated test.txt may have any encoding.
        return any(LIST_LINE.search(line.decode("latin-1")) for line in stream.read(1000).splitlines())


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("deeppcb", tree)
    builder.classes = list(CLASSES)
    entries = {}
    for file, split in split_lists_among(files).items():
        for place, line in numbered_lines(file):
            if not (match := LIST_LINE.fullmatch(line)):
                raise EdgekitError(f"{place}: expected an image and its label file, but got {line!r}. Correct it.")
            stem, suffix, label_file = match.groups()
            # The lists name X.jpg, while the files are X_test.jpg and X_temp.jpg.
            entries[tree.image(f"{stem}_test{suffix}", file)] = split, file.parent.joinpath(*parts_of(label_file))
    for image, (split, source) in entries.items():
        builder.add(split, image, _labels(source), source)
    return replace(builder.build(), aligned_golden=True, golden_beside_images=True)


def _labels(source: Path) -> list[Label]:
    labels = []
    for place, line in numbered_lines(source):
        with reading(place):
            *box, kind = parse_numbers(line.replace(",", " "))
            if len(box) != 4:
                raise ValueError(f"expected x1 y1 x2 y2 type, but got {line!r}. Correct the line.")
            if kind not in range(1, len(CLASSES) + 1):
                raise ValueError(f"unknown class {kind:g}. DeepPCB's types are 1 to {len(CLASSES)}. Correct the line.")
            labels.append(Label(CLASSES[int(kind) - 1], box))
    return labels

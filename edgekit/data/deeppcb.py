"""DeepPCB: lists of image and label paths, and one `x1 y1 x2 y2 type` line per box."""

import re
from dataclasses import replace
from pathlib import Path

from edgekit.core.errors import reading
from edgekit.core.files import read_text
from edgekit.data.builder import Builder, Label
from edgekit.data.dataset import SPLIT_NAMES, Dataset
from edgekit.data.lines import numbered_lines
from edgekit.data.tree import Tree, parts_of

CLASSES = ("open", "short", "mousebite", "spur", "copper", "pin-hole")
LIST_LINE = re.compile(r"(.+\.(?:jpg|png))\s+(.+\.txt)", re.IGNORECASE)


def describes(file: Path) -> bool:
    return file.name in ("trainval.txt", "test.txt") and bool(LIST_LINE.search(read_text(file)[:1000]))


def read(lists: list[Path], tree: Tree) -> Dataset:
    builder = Builder("deeppcb", tree.root)
    builder.classes = list(CLASSES)
    for listing in lists:
        for place, line in numbered_lines(listing):
            with reading(place):
                if not (paths := LIST_LINE.fullmatch(line)):
                    raise ValueError(f"expected an image and its label file, got {line!r}")
            # The lists name X.jpg, while the files are X_test.jpg and X_temp.jpg.
            image = tree.image(f"{paths[1][:-4]}_test{paths[1][-4:]}", listing)
            source = listing.parent.joinpath(*parts_of(paths[2]))
            builder.add(SPLIT_NAMES[listing.stem], image, _labels(source), source)
    return replace(builder.build(), aligned_golden=True, golden_beside_images=True)


def _labels(source: Path) -> list[Label]:
    labels = []
    for place, line in numbered_lines(source):
        with reading(place):
            *box, kind = map(float, line.replace(",", " ").split())
            if len(box) != 4:
                raise ValueError(f"expected x1 y1 x2 y2 type, got {line!r}")
            if kind not in range(1, len(CLASSES) + 1):
                raise ValueError(f"unknown class {kind:g}; DeepPCB's types are 1 to {len(CLASSES)}")
            labels.append(Label(CLASSES[int(kind) - 1], box))
    return labels

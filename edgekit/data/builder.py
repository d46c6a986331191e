"""Collects the labels that a reader finds, checks them in one place, and builds the dataset."""

import math
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgekit.core.boxes import clip, sides
from edgekit.core.errors import EdgekitError
from edgekit.core.images import Size, image_size
from edgekit.core.limits import MAX_BOXES, MAX_CLASSES
from edgekit.core.listing import some_of
from edgekit.core.masks import Outline
from edgekit.data.dataset import Dataset, Sample
from edgekit.data.tree import Tree

TOLERANCE_PIXELS = 1  # Tools disagree on whether pixels count from 0 or 1.
UNKNOWN_SIZE = (10**6, 10**6)
MAX_POLYGON_OVERHANG = 0.25  # How far a polygon may reach beyond its box, as a share of the box.
DEFECT_TAGS = {"anomaly", "bad", "defect", "defective", "fail", "ng", "nok", "reject"}


class Label(NamedTuple):
    name: str
    box: Sequence[float]
    outline: Outline = ()


class Skipped(NamedTuple):
    """A shape that gives no box. It still shows that its image may not be a good board."""

    problem: str
    advice: str = "Draw them as boxes or polygons."


Shape = Label | Skipped
NOT_AN_AREA = Skipped("points, lines and other shapes that enclose no area were left out")
NO_AREA = Skipped("boxes with no area were left out", "Draw them again or delete them.")


class _Entry(NamedTuple):
    split: str
    image: Path
    size: Size
    labels: list[Label]
    has_skipped: bool
    tags: set[str]


class Builder:
    def __init__(self, format: str, tree: Tree) -> None:
        self.format = format
        self.tree = tree
        self.classes: list[str] = []
        self.generated: dict[Path, str] = {}  # For each generated image, the name of the file it was made from.
        self._entries: list[_Entry] = []
        self._sources: dict[tuple[str, Path], Path] = {}
        self._left_out: set[Path] = set()
        self._warnings: dict[tuple[str, str], list[Path]] = defaultdict(list)

    def warn(self, problem: str, advice: str, path: Path) -> None:
        self._warnings[problem, advice].append(path)

    def leave_out(self, image: Path) -> None:
        """Note an image that a reader has warned of, so that it is not also reported as unlabelled."""
        self._left_out.add(image)

    def add(
        self,
        split: str,
        image: Path,
        shapes: Sequence[Shape],
        source: Path,
        *,
        relative: bool = False,
        stated_size: tuple[object, object] = (None, None),
        tags: Iterable[str] = (),
    ) -> None:
        """Add one image with the shapes read from the label file `source`.

        relative: the coordinates are fractions of the image, and not pixels.
        stated_size: the width and height that the label file records, which may be null, empty or zero.
        tags: the names that were given to the image as a whole.
        """
        if (earlier := self._sources.get((split, image))) is not None:
            raise EdgekitError(
                f"{image} is listed in {earlier} and again in {source}. "
                "Remove one entry, or give one label file in place of the folder."
            )
        if len(shapes) > MAX_BOXES:
            raise EdgekitError(
                f"{source}: {image.name} has {len(shapes):,} boxes, and the limit is {MAX_BOXES:,}. "
                "Cut the image into smaller ones."
            )
        self._sources[split, image] = source
        stated = _valid_size(stated_size)
        size = image_size(image) if os.path.lexists(image) else stated or UNKNOWN_SIZE
        if stated and stated != size:
            raise EdgekitError(
                f"{source}: the labels are for an image of {stated[0]}×{stated[1]}, but {image} is {size[0]}×{size[1]}."
                " It was resized or turned after labelling. Use the original image, or label this one again."
            )
        scale = size if relative else (1, 1)
        checked = [self._check(s, scale, size, image, source) if isinstance(s, Label) else s for s in shapes]
        unique: dict[tuple[object, ...], Label] = {}
        for shape in checked:
            if isinstance(shape, Skipped):
                self.warn(*shape, source)
            elif unique.setdefault((shape.name, *shape.box), shape) is not shape:
                self.warn("repeated boxes were counted once", "You can delete the copies.", source)
        has_skipped = any(isinstance(shape, Skipped) for shape in checked)
        self._entries.append(_Entry(split, image, size, list(unique.values()), has_skipped, set(map(str.lower, tags))))

    def _check(self, label: Label, scale: Size, size: Size, image: Path, source: Path) -> Shape:
        """Return the label in pixels, clipped to its image."""

        def bad_box(problem: str) -> EdgekitError:
            return EdgekitError(f"{source}: the box {list(label.box)} of {image.name} {problem}. Correct or delete it.")

        if not all(map(math.isfinite, label.box)):
            raise bad_box("has a coordinate that is not finite")
        box = np.array(label.box, float) * np.tile(scale, 2)
        if (sides(box) < 0).any():
            raise bad_box("has a negative size")
        if not sides(box).any():
            return NO_AREA
        # Pascal VOC counts both edges as inside, so there, and in labels converted from it, equal edges mean one pixel.
        for axis in np.flatnonzero(sides(box) == 0):
            start = size[axis] - 1 if box[axis] == size[axis] else box[axis]
            box[axis], box[axis + 2] = start, start + 1
        inside = clip(box, *size)
        if not sides(inside).all():
            raise bad_box(f"lies outside the image, which is {size[0]}×{size[1]}")
        if np.abs(inside - box).max() > TOLERANCE_PIXELS:
            advice = "Check that the labels belong to these images."
            self.warn("boxes that reach outside their image were clipped", advice, source)
        return Label(_class_name(label.name, source), inside.tolist(), self._outline(label.outline, scale, box, source))

    def _outline(self, outline: Outline, scale: Size, box: np.ndarray, source: Path) -> Outline:
        """Return the polygons in pixels. If any is invalid, return none, since the box is still worth learning."""
        advice = "Their boxes were kept. Draw the polygons again only if you want to train masks."
        if not all(len(polygon) >= 6 and len(polygon) % 2 == 0 for polygon in outline):
            self.warn("polygons with fewer than three corners were left out", advice, source)
            return ()
        parts = [np.reshape(polygon, (-1, 2)) * scale for polygon in outline]
        margin = MAX_POLYGON_OVERHANG * sides(box) + TOLERANCE_PIXELS
        if not all(((part >= box[:2] - margin) & (part <= box[2:] + margin)).all() for part in parts):
            self.warn("polygons that stray far outside their boxes were left out", advice, source)
            return ()
        return tuple(tuple(part.ravel().tolist()) for part in parts)

    def warn_of_unlabelled(self, advice: str) -> None:
        """Warn of the images that share a folder with labelled ones, unless the user chose a single label file."""
        seen = self._left_out | {entry.image for entry in self._entries}
        folders = set() if self.tree.named_file else {image.parent for image in seen}
        for image in self.tree.images:
            if image.parent in folders and image not in seen:
                self.warn("images with no labels were left out", advice, image)

    def build(self, declared_splits: Iterable[str] = ()) -> Dataset:
        """Return the dataset. If the reader listed no classes, they are numbered in alphabetical order."""
        root, entries = self.tree.root, self._usable_entries()
        warnings = [f"{problem}: {some_of(paths)}. {advice}" for (problem, advice), paths in self._warnings.items()]
        if not entries:
            cause = f", because {warnings[0]}" if warnings else ". Check that the export is complete."
            raise EdgekitError(f"{root}: no labelled images were found{cause}")
        classes = self._class_list()
        numbers = {name: number for number, name in enumerate(classes)}
        splits: dict[str, list[Sample]] = {"train": [], "val": [], "test": []}
        for split, image, size, labels, *_ in sorted(entries, key=lambda entry: entry.image):
            if unlisted := {label.name for label in labels if label.name not in numbers}:
                raise EdgekitError(
                    f"{self._sources[split, image]}: {image.name} has a box of the unlisted class {min(unlisted)!r}. "
                    "Add it to the list of classes, or correct the box."
                )
            if image in self.generated and split != "train":
                raise EdgekitError(
                    f"{image} is a generated image, and those may only be in train. Remove it from the {split} split."
                )
            boxes = np.array([label.box for label in labels], np.float32).reshape(-1, 4)
            indices = np.array([numbers[label.name] for label in labels], np.int64)
            outlines = tuple(label.outline for label in labels) if any(label.outline for label in labels) else ()
            splits[split].append(Sample(image, size, boxes, indices, None, outlines, self.generated.get(image)))
        warnings += [
            f"the {name} split of {root} has no images, so it was left out. If it should have some, check its path."
            for name in dict.fromkeys(declared_splits)
            if not splits[name]
        ]
        filled = {name: samples for name, samples in splits.items() if samples}
        return Dataset(self.format, root, tuple(classes), filled, tuple(warnings))

    def _usable_entries(self) -> list[_Entry]:
        """Leave out the images that were marked in some way and have no box, since they would count as good boards."""
        defects = DEFECT_TAGS | {label.name.lower() for entry in self._entries for label in entry.labels}
        usable = []
        for entry in self._entries:
            if entry.labels or not (entry.has_skipped or entry.tags & defects):
                usable.append(entry)
            else:
                advice = "They may be defective, so they do not count as good boards. Draw a box around each defect."
                self.warn("images that are marked but have no usable box were left out", advice, entry.image)
        return usable

    def _class_list(self) -> list[str]:
        root = self.tree.root
        listed = [_class_name(name, root) for name in self.classes]
        if len(set(listed)) < len(listed):
            raise EdgekitError(f"{root}: two classes share a name in {', '.join(listed)}. Rename one of them.")
        classes = listed or sorted({label.name for entry in self._entries for label in entry.labels})
        if len(classes) > MAX_CLASSES:
            raise EdgekitError(f"{root} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Merge some.")
        return classes


def _valid_size(stated: tuple[object, object]) -> Size | None:
    try:
        width, height = (int(float(str(side))) for side in stated)
    except (ValueError, OverflowError):
        return None
    return (width, height) if 0 < min(width, height) <= max(width, height) < 2**31 else None


def _class_name(name: str, source: Path) -> str:
    """Names that look alike must be one class, whatever spaces and accents an editor saved them with."""
    plain = " ".join(unicodedata.normalize("NFC", name).split())
    if not plain or {"Cc", "Cs"}.intersection(map(unicodedata.category, plain)):
        raise EdgekitError(f"{source}: the class name {name!r} is empty or holds a control character. Rename it.")
    return plain

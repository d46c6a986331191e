"""Where every reader hands over its labels, to be checked in one place."""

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
from edgekit.core.images import image_size
from edgekit.core.limits import MAX_BOXES, MAX_CLASSES
from edgekit.core.listing import some_of
from edgekit.core.masks import Outline
from edgekit.data.dataset import Dataset, Sample

SLACK_PIXELS = 1  # Tools disagree on whether pixels count from 0 or 1.
UNKNOWN_SIZE = (10**6, 10**6)
STRAY = 0.25  # How far a polygon may reach beyond its box, as a share of the box.


class Label(NamedTuple):
    name: str
    box: Sequence[float]
    outline: Outline = ()


class Builder:
    def __init__(self, format: str, root: Path) -> None:
        self.format = format
        self.root = root
        self.classes: list[str] = []
        self._entries: list[tuple[str, Path, tuple[int, int], list[Label]]] = []
        self._sources: dict[tuple[str, Path], Path] = {}
        self.generated: dict[Path, str] = {}  # The source of each such image.
        self._warnings: dict[str, list[Path]] = defaultdict(list)

    def warn(self, problem: str, path: Path) -> None:
        self._warnings[problem].append(path)

    def add(
        self,
        split: str,
        image: Path,
        labels: Sequence[Label],
        source: Path,
        *,
        relative: bool = False,
        stated_size: tuple[int, int] | None = None,
    ) -> None:
        """Add one image with the labels read from `source`.

        relative: the boxes are fractions of the image, not pixels.
        stated_size: the width and height that the labels were drawn on, where the format records it.
        """
        if (earlier := self._sources.get((split, image))) is not None:
            raise EdgekitError(f"{image} is listed in {earlier} and again in {source}; name one file to use")
        if len(labels) > MAX_BOXES:
            raise EdgekitError(f"{source}: {image.name} has {len(labels):,} boxes, and the limit is {MAX_BOXES:,}")
        self._sources[split, image] = source
        stated_size = stated_size if stated_size and all(stated_size) else None
        width, height = image_size(image) if os.path.lexists(image) else stated_size or UNKNOWN_SIZE
        if stated_size and stated_size != (width, height):
            raise EdgekitError(
                f"{source}: the labels are for a {stated_size[0]}×{stated_size[1]} image, but {image} is "
                f"{width}×{height} when upright; it was resized or turned after labelling"
            )
        scale = (width, height) if relative else (1, 1)
        kept: dict[tuple[object, ...], Label] = {}
        for name, corners, outline in labels:
            if not all(map(math.isfinite, corners)):
                raise EdgekitError(f"{source}: a box of {image.name} is not finite: {list(corners)}")
            box = np.array(corners, float) * np.tile(scale, 2)
            if (sides(box) < 0).any():
                raise EdgekitError(f"{source}: a box of {image.name} has a negative size: {list(corners)}")
            inside = clip(box, width, height)
            if not sides(box).all():
                self.warn("boxes with no area were left out", source)
                continue
            if not sides(inside).all():
                raise EdgekitError(
                    f"{source}: the box {list(corners)} lies outside {image.name}, which is {width}×{height}"
                )
            if np.abs(inside - box).max() > SLACK_PIXELS:
                self.warn("boxes that reach outside the image were clipped", source)
            label = Label(_class_name(name, source), inside.tolist(), self._outline(outline, scale, box, source))
            if kept.setdefault((label.name, *label.box), label) is not label:
                self.warn("repeated boxes were counted once", source)
        self._entries.append((split, image, (width, height), list(kept.values())))

    def _outline(self, outline: Outline, scale: tuple[int, int], box: np.ndarray, source: Path) -> Outline:
        """Return the polygons in pixels. If any is unsound, return none: the box is still worth learning."""
        if not outline:
            return ()
        if not all(len(polygon) >= 6 and len(polygon) % 2 == 0 for polygon in outline):
            self.warn("polygons with fewer than three whole corners were left out, and their boxes kept", source)
            return ()
        parts = [np.reshape(polygon, (-1, 2)) * scale for polygon in outline]
        slack = STRAY * sides(box) + SLACK_PIXELS
        if not all(((part >= box[:2] - slack) & (part <= box[2:] + slack)).all() for part in parts):
            self.warn("polygons that stray from their boxes were left out, and the boxes kept", source)
            return ()
        return tuple(tuple(part.ravel().tolist()) for part in parts)

    def warn_of_unlabelled(self, images: Sequence[Path], kind: str, holding: str, known: Iterable[Path] = ()) -> None:
        """Warn of the images that lie beside labelled ones and have no label file of their own."""
        seen = {*known, *(image for _, image, *_ in self._entries)}
        folders = {image.parent for image in seen}
        for image in images:
            if image.parent in folders and image not in seen:
                self.warn(f"images with no {kind} were left out (a good board has one with {holding})", image)

    def build(self, empty_splits: Sequence[str] = ()) -> Dataset:
        """Return the dataset. Classes that no reader listed are numbered by name."""
        if not self._entries:
            raise EdgekitError(f"{self.root}: no labelled images were found")
        listed = [_class_name(name, self.root) for name in self.classes]
        if len(set(listed)) < len(listed):
            raise EdgekitError(f"{self.root}: two classes share a name: {', '.join(listed)}")
        classes = listed or sorted({label.name for *_, labels in self._entries for label in labels})
        if len(classes) > MAX_CLASSES:
            raise EdgekitError(f"{self.root} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}")
        number_of = {name: number for number, name in enumerate(classes)}
        for _, image, _, labels in self._entries:
            if strangers := {label.name for label in labels if label.name not in number_of}:
                raise EdgekitError(f"{self.root}: {image.name} has a box of the unlisted class {min(strangers)!r}")
        splits: dict[str, list[Sample]] = {name: [] for name in empty_splits}
        for split, image, size, labels in sorted(self._entries, key=lambda entry: entry[1]):
            boxes = np.array([label.box for label in labels], np.float32).reshape(-1, 4)
            numbers = np.array([number_of[label.name] for label in labels], np.int64)
            outlines = tuple(label.outline for label in labels)
            sample = Sample(image, size, boxes, numbers, None, outlines * any(outlines), self.generated.get(image))
            if sample.source and split != "train":
                raise EdgekitError(f"{image} is a generated image, and those may only be in train, not in {split}")
            splits.setdefault(split, []).append(sample)
        ordered: dict[str, list[Sample]] = {name: splits[name] for name in ("train", "val", "test") if name in splits}
        warnings = (f"{problem}: {some_of(paths)}" for problem, paths in self._warnings.items())
        return Dataset(self.format, self.root, tuple(classes), ordered, tuple(warnings))


def _class_name(name: str, source: Path) -> str:
    """Names that look alike must be one class, whatever spaces and accents an editor saved them with."""
    plain = " ".join(unicodedata.normalize("NFC", name).split())
    if not plain or "Cc" in map(unicodedata.category, plain):
        raise EdgekitError(f"{source}: the class name {name!r} is empty or holds a control character")
    return plain

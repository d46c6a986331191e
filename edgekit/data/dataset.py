"""A dataset, whatever format it came in."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.masks import Outline

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
VALIDATION_SHARE = 0.1
MOST_VALIDATION_IMAGES = 300


@dataclass(frozen=True, eq=False)
class Sample:
    image: Path
    size: tuple[int, int]  # Width, height.
    boxes: np.ndarray  # (N, 4) float32
    labels: np.ndarray  # (N,) int64
    golden: Path | None = None
    outlines: tuple[Outline, ...] = ()  # One for each box, unless no box has any polygon.

    def select(self, chosen: np.ndarray) -> "Sample":
        """Return the image with only the boxes that a mask picks."""
        outlines = tuple(compress(self.outlines, chosen))
        return replace(self, boxes=self.boxes[chosen], labels=self.labels[chosen], outlines=outlines)


@dataclass(frozen=True)
class Dataset:
    format: str
    root: Path
    classes: tuple[str, ...]
    splits: dict[str, list[Sample]]
    warnings: tuple[str, ...] = ()

    @property
    def samples(self) -> list[Sample]:
        return [sample for split in self.splits.values() for sample in split]

    @property
    def used_classes(self) -> set[str]:
        return {self.classes[label] for sample in self.samples for label in sample.labels}

    def split(self, name: str) -> list[Sample]:
        """Return a split that can be trained or scored on."""
        samples = self.splits.get(SPLIT_NAMES.get(name, name))
        if not samples:
            filled = ", ".join(name for name, split in self.splits.items() if split)
            raise EdgekitError(f"{self.root}: the {name!r} split has no images; those that do: {filled}")
        if not any(len(sample.labels) for sample in samples):
            raise EdgekitError(f"{self.root}: the {name!r} split has no boxes")
        return samples

    def with_validation(self) -> "Dataset":
        """Hold validation images out of training if there are none: the same ones for every command."""
        if "val" in self.splits:
            return self
        train = self.split("train")
        shuffled = sorted(train, key=lambda sample: hashlib.sha256(sample.image.name.encode()).digest())
        faulty = [sample for sample in shuffled if len(sample.labels)]
        good = [sample for sample in shuffled if not len(sample.labels)]
        if len(faulty) < 2:
            raise EdgekitError(f"{self.root}: training and validation need at least two images with boxes")
        share = min(VALIDATION_SHARE, MOST_VALIDATION_IMAGES / len(train))
        held = {*faulty[: max(1, round(share * len(faulty)))], *good[: round(share * len(good))]}
        parts = {
            "train": [sample for sample in train if sample not in held],
            "val": [sample for sample in train if sample in held],
        }
        return replace(self, splits=self.splits | parts)

    def for_classes(self, classes: Sequence[str], model: object) -> "Dataset":
        """Number the labels as `model` does, matching classes by name."""
        used = self.used_classes
        if strangers := sorted(used - set(classes)):
            raise EdgekitError(
                f"{self.root} has classes that {model} does not know: {', '.join(strangers)}. "
                f"It knows {', '.join(classes)}"
            )
        numbers = np.array([classes.index(name) if name in used else -1 for name in self.classes], np.int64)
        splits = {
            name: [replace(sample, labels=numbers[sample.labels]) for sample in split]
            for name, split in self.splits.items()
        }
        return replace(self, classes=tuple(classes), splits=splits)

    def keeping(self, classes: Sequence[str]) -> "Dataset":
        """Return the same images with only these classes, as if the others had never been labelled."""
        labels = [self.classes.index(name) for name in classes]
        splits = {
            name: [sample.select(np.isin(sample.labels, labels)) for sample in split]
            for name, split in self.splits.items()
        }
        return replace(self, splits=splits).for_classes(classes, self.root)

    def fingerprint(self, splits: Iterable[str] = ("train",)) -> str:
        """Hash the pixels and labels of some splits, wherever their files are kept."""
        digest = hashlib.sha256()
        for sample in (sample for name in splits for sample in self.splits.get(name, [])):
            for path in filter(None, (sample.image, sample.golden)):
                with reading(path):
                    digest.update(path.read_bytes())
            digest.update(sample.boxes.tobytes())
            digest.update(repr([self.classes[label] for label in sample.labels]).encode())
        return digest.hexdigest()[:16]

    def outline_fingerprint(self) -> str:
        """Hash the training polygons, on which only a model with masks depends."""
        return hashlib.sha256(repr([sample.outlines for sample in self.split("train")]).encode()).hexdigest()[:16]

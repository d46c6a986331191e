"""A dataset, whatever format it came in."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from statistics import median_high

import numpy as np

from edgekit.core.boxes import sides
from edgekit.core.errors import EdgekitError
from edgekit.core.files import read_bytes
from edgekit.core.images import Size, image_size, shrunk_size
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
GOOD_NAMES = ("good", "ok", "normal")  # Of folders that hold boards without defects.
MODEL_MADE = "model-made"  # The format of a dataset whose labels are all a teacher's.


@dataclass(frozen=True, eq=False)
class Sample:
    image: Path
    size: tuple[int, int]  # Width, height.
    boxes: np.ndarray  # (N, 4) float32
    labels: np.ndarray  # (N,) int64
    golden: Path | None = None
    outlines: tuple[Outline, ...] = ()  # One for each box, or none at all if no box has a polygon.
    source: str | None = None  # For a generated image, the name of the file that it was made from.

    @classmethod
    def without_boxes(cls, image: Path, golden: Path | None = None) -> "Sample":
        return cls(image, image_size(image), np.zeros((0, 4), np.float32), np.zeros(0, np.int64), golden)

    def select(self, chosen: np.ndarray) -> "Sample":
        """Return the image with only the boxes for which `chosen` is true."""
        outlines = tuple(compress(self.outlines, chosen))
        return replace(self, boxes=self.boxes[chosen], labels=self.labels[chosen], outlines=outlines)

    def shrunk(self, scale: float) -> "Sample":
        """Return the sample with its size and coordinates divided by `scale`."""
        if scale == 1:
            return self
        outlines = tuple(tuple(tuple(value / scale for value in part) for part in each) for each in self.outlines)
        return replace(self, size=shrunk_size(self.size, scale), boxes=self.boxes / scale, outlines=outlines)


def box_counts(samples: Iterable[Sample]) -> Counter[int]:
    return Counter(label for sample in samples for label in sample.labels.tolist())


def box_lengths(samples: Iterable[Sample]) -> np.ndarray:
    """Return the longer side of every box."""
    return sides(np.concatenate([sample.boxes for sample in samples])).max(axis=1)


def usual_sizes(samples: Iterable[Sample]) -> dict[str, Size]:
    """Return the two fields of a `Preprocessing` that tell how large its pictures were."""
    widths, heights = zip(*(sample.size for sample in samples), strict=True)
    return {"usual_size": (median_high(widths), median_high(heights)), "largest_size": (max(widths), max(heights))}


@dataclass(frozen=True)
class Dataset:
    format: str
    root: Path
    classes: tuple[str, ...]
    splits: dict[str, list[Sample]]
    warnings: tuple[str, ...] = ()
    aligned_golden: bool = False  # Each image comes aligned with its golden board, so the pair is used as it is.
    golden_beside_images: bool = False  # Golden boards lie in each image's own folder, and not in `golden/`.

    @property
    def samples(self) -> list[Sample]:
        return [sample for split in self.splits.values() for sample in split]

    @property
    def has_images(self) -> bool:
        return any(sample.image.exists() for sample in self.samples)

    @property
    def used_classes(self) -> set[str]:
        return {self.classes[label] for sample in self.samples for label in sample.labels}

    def split(self, name: str) -> list[Sample]:
        """Return a split that can be trained or scored on."""
        samples = self.splits.get(SPLIT_NAMES.get(name, name))
        if not samples:
            filled = ", ".join(name for name, split in self.splits.items() if split)
            raise EdgekitError(f"{self.root}: the {name!r} split has no images. These splits have some: {filled}.")
        if not any(len(sample.labels) for sample in samples):
            raise EdgekitError(self.no_boxes_message(name))
        return samples

    def no_boxes_message(self, split: str) -> str:
        advice = "Add images with labelled defects to it."
        if SPLIT_NAMES.get(split) == "train":
            advice = "Label some defects to train a detector, or use `edgekit anomaly`, which needs only good boards."
        return f"{self.root}: the {split!r} split has no boxes. {advice}"

    def for_classes(self, classes: Sequence[str], model: object) -> "Dataset":
        """Number the labels as `model` does, matching classes by name."""
        used = self.used_classes
        if unknown := sorted(used - set(classes)):
            raise EdgekitError(
                f"{self.root} has classes that {model} does not know: {', '.join(unknown)}. "
                f"It knows {', '.join(classes)}. Rename the classes to match, or use a model that was trained on them."
            )
        numbers = np.array([classes.index(name) if name in used else -1 for name in self.classes], np.int64)
        splits = {
            name: [replace(sample, labels=numbers[sample.labels]) for sample in split]
            for name, split in self.splits.items()
        }
        return replace(self, classes=tuple(classes), splits=splits)

    def as_one_class(self, name: str) -> "Dataset":
        splits = {
            split: [replace(sample, labels=np.zeros_like(sample.labels)) for sample in samples]
            for split, samples in self.splits.items()
        }
        return replace(self, classes=(name,), splits=splits)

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
                digest.update(read_bytes(path))
            digest.update(sample.boxes.tobytes())
            digest.update(repr([self.classes[label] for label in sample.labels]).encode())
        return digest.hexdigest()[:16]

    def outline_fingerprint(self) -> str:
        """Hash the training polygons, which matter only to a model that learns masks."""
        return hashlib.sha256(repr([sample.outlines for sample in self.split("train")]).encode()).hexdigest()[:16]

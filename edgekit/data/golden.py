"""Pairing each image with its golden board: the same board without defects."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from edgekit.core.errors import EdgekitError
from edgekit.core.listing import files_in, is_image
from edgekit.data.dataset import Dataset, Sample


class GoldenBoards:
    """A single golden image that serves every board, or a folder of them that are matched by name."""

    def __init__(self, place: Path) -> None:
        if not place.exists():
            raise EdgekitError(f"{place}: there is no such golden image or folder. Check the path.")
        self.place = place
        self._by_stem: dict[str, list[Path]] | None = None
        if place.is_dir():
            self._by_stem = {}
            for path in filter(is_image, files_in(place)):
                self._by_stem.setdefault(path.stem, []).append(path)

    def holds(self, image: Path) -> bool:
        """Whether an image is itself a golden board, as when both kinds share a folder."""
        if self._by_stem is None:
            return image.samefile(self.place)
        return image.stem.endswith("_temp") and image.parent.samefile(self.place)

    def of_product(self, product: str) -> Path:
        """The name is only looked up among those that were listed, so it can lead to no other file."""
        if self._by_stem is None:
            return self.place
        named = self._named(product)
        if len(named) != 1:
            cause = f"{len(named) or 'no'} golden boards are named {product!r}" if product else "no product was given"
            raise EdgekitError(f"{cause}. A product is the name of one golden board's file, without its extension")
        return named[0]

    def match(self, image: Path) -> Path:
        """Return DeepPCB's `_temp` twin, or the file whose stem is the longest prefix of the image's name."""
        if self._by_stem is None:
            return self.place
        twin = image.stem.removesuffix("_test") + "_temp"
        for stem in (twin, *(image.stem[:end] for end in range(len(image.stem), 0, -1))):
            named = self._named(stem)
            if named and image.exists() and any(path.samefile(image) for path in named):
                continue
            if len(named) > 1:
                raise EdgekitError(f"the golden board of {image} could be {named[0]} or {named[1]}. Remove one.")
            if named:
                return named[0]
        raise EdgekitError(
            f"{image} has no golden board in {self.place}. "
            "Add one whose name is the start of the image's name, such as 05.jpg for 05_spur_12.jpg."
        )

    def _named(self, stem: str) -> list[Path]:
        named = (self._by_stem or {}).get(stem, [])
        return [path for path in named if path.parent == self.place][-1:] or named  # Subfolders come second.


def golden_folder(image: Path, dataset: Dataset) -> Path:
    return image.parent if dataset.golden_beside_images else dataset.root / "golden"


def with_golden(dataset: Dataset) -> Dataset:
    boards = cache(GoldenBoards)

    def match(image: Path) -> Path:
        return boards(golden_folder(image, dataset)).match(image)

    splits = {
        name: [replace(sample, golden=match(sample.image)) for sample in split]
        for name, split in dataset.splits.items()
    }
    return replace(dataset, splits=splits)


def good_boards(images: Sequence[Path], beside: Dataset, golden: bool) -> list[Sample]:
    """Return samples with no boxes, and with their golden boards if those are wanted."""
    boards = cache(GoldenBoards)
    goldens = (boards(golden_folder(image, beside)).match(image) if golden else None for image in images)
    return list(map(Sample.without_boxes, images, goldens))

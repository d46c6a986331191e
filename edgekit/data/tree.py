"""Finding a dataset's files, whose recorded paths are often those of another machine."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from edgekit.core.errors import EdgekitError
from edgekit.core.listing import IMAGE_SUFFIXES, RECORDS, REVIEWED, files_in, is_image, is_records
from edgekit.data.dataset import SPLIT_NAMES
from edgekit.data.mask_files import MaskFile, find_masks


def parts_of(recorded: str) -> tuple[str, ...]:
    """Split a path that was written on any system."""
    return PureWindowsPath(recorded.strip()).parts


def stem_of(recorded: str) -> str:
    """Return an image's name without folders or extension. A name recorded without an extension may hold dots."""
    name = PureWindowsPath(recorded.strip())
    return name.stem if name.suffix.lower() in IMAGE_SUFFIXES else name.name


def split_named_by(*names: str) -> str | None:
    """Return the first split that these file or folder names mention, as `instances_val2017` does."""
    words = (word for name in names for word in re.findall("[a-z]+", name.lower()))
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


class Tree:
    """The files under a dataset's folder, listed once.

    named_file: the label file that the user gave in place of the folder.
    """

    def __init__(self, root: Path, named_file: Path | None = None) -> None:
        self.root = root
        self.named_file = named_file

    @cached_property
    def files(self) -> list[Path]:
        """Of inspection records, only the reviewed boards count. The other labels there are a model's guesses."""
        files = files_in(self.root)
        records = {file.parent for file in files if file.name == RECORDS and is_records(file.parent)}
        if not records:
            return files
        reviewed = {folder / REVIEWED for folder in records}
        kept = [file for file in files if records.isdisjoint(file.parents) or not reviewed.isdisjoint(file.parents)]
        if not kept:
            raise EdgekitError(f"no board in {self.root} has been reviewed. Review some with edgekit serve")
        return kept

    @cached_property
    def pictures(self) -> list[Path]:
        """The images and the masks, without the golden boards."""
        return [path for path in self.files if is_image(path) and path.parent.name != "golden"]

    @cached_property
    def masks(self) -> dict[Path, MaskFile]:
        return find_masks(self.pictures, self.root)

    @cached_property
    def images(self) -> list[Path]:
        return [path for path in self.pictures if path not in self.masks]

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for picture in self.pictures:  # A label file may name a picture that only looks like a mask by its name.
            index[_composed(picture.stem)].append(picture)
        return index

    def has_image_named(self, stem: str) -> bool:
        return _composed(stem) in self._by_stem

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def split_of(self, path: Path) -> str | None:
        """Return the split that a file's folders name."""
        return split_named_by(*reversed(path.relative_to(self.root).parent.parts))

    def split_of_list(self, path: Path) -> str:
        """Return the split of a file that labels many images."""
        return self.split_of(path) or split_named_by(path.stem) or "train"

    def find_image(self, recorded: str, source: Path, split: str | None = None) -> Path | None:
        """Return the image that the label file `source` calls `recorded`, with or without its extension."""
        *folders, name = parts_of(recorded) or ("",)

        def rank(image: Path) -> tuple[bool, bool, int, bool, int]:
            same_folders = _common_length(image.parent.parts[::-1], folders[::-1])
            same_split = split is not None and self.split_of(image) == split
            nearness = _common_length(image.parts, source.parts)
            return image not in self.masks, image.name == name, same_folders, same_split, nearness

        ranked = sorted(self._by_stem.get(_composed(stem_of(recorded)), []), key=rank, reverse=True)
        if len(ranked) > 1 and rank(ranked[0]) == rank(ranked[1]):
            raise EdgekitError(f"{source}: {recorded!r} could be {ranked[0]} or {ranked[1]}. Rename or remove one.")
        return ranked[0] if ranked else None

    def image(self, recorded: str, source: Path, split: str | None = None) -> Path:
        if found := self.find_image(recorded, source, split):
            return found
        if not self.images:  # Labels that were exported without their images can still be counted.
            return source.joinpath(*parts_of(recorded)[-1:])
        raise EdgekitError(f"{source}: its image {recorded!r} is not under {self.root}. Copy the image there.")

    def image_for(self, source: Path, recorded: str | None, split: str | None) -> Path:
        """Prefer the image named like the label file, since the name recorded inside is stale after a renaming."""
        return self.find_image(source.stem, source, split) or self.image(recorded or source.stem, source, split)


def _composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and label files do not."""
    return unicodedata.normalize("NFC", name)


def _common_length(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, first, second)))

"""Finding a dataset's files, whose recorded paths are often those of another machine."""

import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from edgekit.core.errors import EdgekitError
from edgekit.core.listing import IMAGE_SUFFIXES, files_in, is_image
from edgekit.data.dataset import SPLIT_NAMES


def parts_of(recorded: str) -> tuple[str, ...]:
    """Split a path that was written on any system."""
    return PureWindowsPath(recorded.strip()).parts


def split_named_by(*names: str) -> str | None:
    """Return the split that the first telling file or folder name points to, as in `instances_val2017`."""
    words = (word for name in names for word in re.findall("[a-z]+", name.lower()))
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


class Tree:
    """The files under a dataset's folder, listed once."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def files(self) -> list[Path]:
        return files_in(self.root)

    @cached_property
    def images(self) -> list[Path]:
        """Every image, apart from the golden boards."""
        return [path for path in self.files if is_image(path) and path.parent.name != "golden"]

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for image in self.images:
            index[_composed(image.stem)].append(image)
        return index

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def split_of(self, path: Path) -> str | None:
        """Return the split that a file's folders point to."""
        return split_named_by(*reversed(path.relative_to(self.root).parent.parts))

    def split_of_list(self, path: Path) -> str:
        """Return the split of a file that labels many images."""
        return self.split_of(path) or split_named_by(path.stem) or "train"

    def find_image(self, recorded: str, source: Path, split: str | None = None) -> Path | None:
        """Return the image that the label file `source` calls `recorded`, with or without its extension."""
        parts = parts_of(recorded) or ("",)
        name = Path(parts[-1])
        stem = name.stem if name.suffix.lower() in IMAGE_SUFFIXES else name.name

        def fit(image: Path) -> tuple[bool, int, bool, int]:
            same_tail = _common(image.parent.parts[::-1], parts[-2::-1])
            same_split = split is not None and self.split_of(image) == split
            return image.name == name.name, same_tail, same_split, _common(image.parts, source.parts)

        ranked = sorted(self._by_stem.get(_composed(stem), []), key=fit, reverse=True)
        if len(ranked) > 1 and fit(ranked[0]) == fit(ranked[1]):
            raise EdgekitError(f"{source}: {recorded!r} could be {ranked[0]} or {ranked[1]}")
        return ranked[0] if ranked else None

    def image(self, recorded: str, source: Path, split: str | None = None) -> Path:
        if found := self.find_image(recorded, source, split):
            return found
        if not self.images:  # Labels that were exported without their images can still be counted.
            return source.joinpath(*parts_of(recorded)[-1:])
        raise EdgekitError(f"{source}: its image {recorded!r} is not under {self.root}")

    def image_for(self, source: Path, recorded: str | None, split: str | None) -> Path:
        """Files get renamed in pairs while the recorded name stays behind, so the label file's own comes first."""
        return self.find_image(source.stem, source, split) or self.image(recorded or source.stem, source, split)


def _composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and label files do not."""
    return unicodedata.normalize("NFC", name)


def _common(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, first, second)))

"""What every source of pictures hands to a station."""

import os
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from edgekit.core.errors import EdgekitError
from edgekit.core.images import ImageBytes, ImageLike, name_of
from edgekit.core.listing import find_images


class Arrival(NamedTuple):
    """One board. If either function raises an `EdgekitError`, the board gets an ERROR."""

    name: str
    read: Callable[[], ImageLike]
    check: Callable[[], object] | None = None  # Called between judging the board and recording it.

    @classmethod
    def of(cls, image: ImageLike) -> "Arrival":
        return cls(name_of(image), lambda: _snapshot(image))

    @classmethod
    def lost(cls, name: str, cause: str) -> "Arrival":
        def fail() -> NoReturn:
            raise EdgekitError(f"{name}: {cause}")

        return cls(name, fail)


def _snapshot(image: ImageLike) -> ImageLike:
    """A file is read once, so that its verdict, its hash and its record are all of the same picture."""
    if not isinstance(image, str | os.PathLike):
        return image
    if os.path.isdir(image):  # noqa: PTH112 - Path.is_dir raises for a name that is too long.
        find_images(image)  # Says why it stands for no boards.
    return ImageBytes.read(image)

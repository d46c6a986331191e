"""What `--golden` and `golden=` stand for: no board, one board, or a folder of them."""

import os
from collections.abc import Sequence
from pathlib import Path

from edgekit.core.boxes import centres
from edgekit.core.errors import EdgekitError
from edgekit.core.images import ImageBytes, ImageLike, check_image_type, image_size, name_of
from edgekit.data.golden import GoldenBoards
from edgekit.inspection.parts import Part
from edgekit.runtime.region import BoardRegion


class GoldenLookup:
    def __init__(self, golden: ImageLike | None) -> None:
        if golden is not None:
            check_image_type(golden)
        self._golden = GoldenBoards(Path(golden)) if isinstance(golden, str | os.PathLike) else golden

    def match(self, image: ImageLike) -> ImageLike | None:
        if not isinstance(self._golden, GoldenBoards):
            return self._golden
        if isinstance(image, ImageBytes) and image.product is not None:
            return self._golden.of_product(image.product)
        if not isinstance(image, str | os.PathLike | ImageBytes) and self._golden.place.is_dir():
            raise EdgekitError(
                f"{name_of(image)} has no name by which to find its golden board in {self._golden.place}"
            )
        return self._golden.match(Path(name_of(image)))

    def check_holds(self, parts: Sequence[Part], file: object, region: BoardRegion | None) -> None:
        """Refuse a list of parts that cannot be of this golden board."""
        golden = self._golden.place if isinstance(self._golden, GoldenBoards) else self._golden
        if golden is None or (isinstance(golden, Path) and golden.is_dir()):
            raise EdgekitError(f"give the one golden board that {file} was made from, with --golden or golden=")
        size = image_size(golden)
        for part in parts:
            x, y = centres(part.box)
            if not (0 <= x < size[0] and 0 <= y < size[1]):
                raise EdgekitError(f"{file}: {part.name} lies outside the golden board {name_of(golden)}")
            if region and not region.mask(size, 1)[int(y), int(x)]:
                raise EdgekitError(f"{file}: {part.name} lies outside the region, so it cannot be checked")

    def boards_among(self, images: list[Path], folder: Path) -> list[Path]:
        """Return a folder's images without the golden boards that lie in it, unless it holds nothing else."""
        return [image for image in images if not self.holds(image, folder)] or images

    def holds(self, image: Path, folder: Path) -> bool:
        """Return whether an image among a folder's boards is a golden board."""
        goldens = self._golden
        if not isinstance(goldens, GoldenBoards):
            return False
        own_folder = goldens.place.resolve()
        inside = folder.resolve() in own_folder.parents
        return (inside and own_folder in image.resolve().parents) or (image.exists() and goldens.holds(image))

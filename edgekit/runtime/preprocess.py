"""From an image and its golden board to what the network takes, in training and on the line alike."""

import copy
import os
import threading
import zlib
from collections.abc import Hashable, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgekit.core.bit_depth import check_bit_depth, evident_depth
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.images import ImageLike, Size, decode, image_size, name_of, to_pixels, unpacked
from edgekit.core.manifest import Preprocessing

if TYPE_CHECKING:
    from edgekit.runtime.align import Alignment, Golden
    from edgekit.runtime.region import BoardRegion, Cover

GOLDEN_BYTES = 2**27  # The most that prepared golden boards may take. The newest one is always kept.
OTHER_SCALE = 1.3  # Sizes further apart than this, both ways, suggest another magnification.


class Unmatched(EdgekitError):
    """A picture shows none of a model's own golden boards."""


class Frame(NamedTuple):
    pixels: np.ndarray  # (H, W, planes): the image's channels, then its golden board's.
    size: Size  # Of the image as it was given.
    scale: float = 1  # Its pixels to one of the frame's.
    alignment: "Alignment | None" = None


class Preprocessor:
    """references: a model's own golden boards, at its scale. An image is paired with the first that it matches.

    cover: a model's own region, outside which every image is covered.
    """

    def __init__(
        self,
        channels: int,
        scale: float = 1,
        aligns: bool = False,
        references: Sequence[np.ndarray] = (),
        bit_depth: int | None = None,
        cover: "Cover | None" = None,
    ) -> None:
        self.channels, self.scale, self.aligns, self.bit_depth, self.cover = channels, scale, aligns, bit_depth, cover
        self._references: list[Golden] = []
        for pixels in references:
            self.add_reference(pixels)
        self._goldens: dict[Hashable, Golden] = {}
        self._lock = threading.Lock()

    @classmethod
    def of(cls, wanted: Preprocessing) -> "Preprocessor":
        references = [unpacked(each, wanted.channels) for each in wanted.references]
        cover = None
        if region := wanted.region:
            from edgekit.runtime.region import Cover

            cover = Cover(unpacked(region.picture, wanted.channels), unpacked(region.mask, 1)[..., 0], region.follows)
        return cls(wanted.channels, wanted.scale, wanted.aligns, references, wanted.bit_depth, cover)

    def __call__(self, image: ImageLike, golden: ImageLike | None = None) -> Frame:
        frame = self.alone(image)
        return self.with_reference(frame, image) if golden is None else self.with_golden(frame, image, golden)

    def for_camera(self, scale: float | None, bit_depth: int | None) -> "Preprocessor":
        """Return a copy with another scale or bit depth. None keeps this one's."""
        check_bit_depth(bit_depth)
        other = copy.copy(self)
        other.scale, other.bit_depth, other._goldens = scale or self.scale, bit_depth or self.bit_depth, {}
        return other

    def add_reference(self, pixels: np.ndarray) -> None:
        from edgekit.runtime.align import Golden  # Late, here and below, as OpenCV is slow to import.

        self._references.append(Golden(pixels))

    def pixels(self, image: ImageLike) -> np.ndarray:
        pixels = to_pixels(image, self.channels, self.scale, lambda values: self.bit_depth or evident_depth(values))
        if not self.cover:
            return pixels
        from edgekit.runtime.align import Mismatch

        try:
            return self.cover(pixels)
        except Mismatch as error:
            raise Unmatched(f"the model's region cannot be found in {name_of(image)}: {error}") from None

    def alone(self, image: ImageLike) -> Frame:
        pixels = self.pixels(image)
        return Frame(pixels, pixels.shape[1::-1] if self.scale == 1 else image_size(image), self.scale)

    def with_reference(self, frame: Frame, image: ImageLike) -> Frame:
        """Return an image's frame with the channels of the model's own golden board added, if it has any."""
        if not self._references:
            return frame
        from edgekit.runtime.align import START_ANGLES, Mismatch

        causes = []
        # Most references are of other boards, so the slower tries wait until all have had the first.
        for angles, board in product((START_ANGLES[:1], START_ANGLES[1:]), self._references):
            try:
                return stacked_with(frame, board.over(frame.pixels, angles))
            except Mismatch as error:
                causes.append(str(error))
        cause = min(causes, key=causes.count)  # The rarest cause is that of the right board, if any is right.
        raise Unmatched(f"{name_of(image)} matches none of the good boards that the model learned: {cause}")

    def with_golden(self, frame: Frame, image: ImageLike, golden: ImageLike) -> Frame:
        """Return an image's frame with its golden board's channels added."""
        if self.aligns:
            return stacked_with(frame, self.align(frame, image, golden))
        reference = self.pixels(golden)
        if reference.shape != frame.pixels.shape:
            raise EdgekitError(f"an image and its golden board must be the same size: {_sizes(image, golden)}")
        return frame._replace(pixels=np.concatenate([frame.pixels, reference], axis=2))

    def align(
        self, frame: Frame, image: ImageLike, golden: ImageLike, region: "BoardRegion | None" = None
    ) -> "Alignment":
        from edgekit.runtime.align import Mismatch

        board = self._prepared(golden, region)
        try:
            return board.over(frame.pixels)
        except Mismatch as error:
            ratios = np.divide(frame.pixels.shape[:2], board.pixels.shape[:2])
            unlike = ratios.min() > OTHER_SCALE or ratios.max() < 1 / OTHER_SCALE
            cause = f"they may differ in scale, since {_sizes(image, golden)}" if unlike else error
            raise EdgekitError(f"{name_of(image)} does not match its golden board {name_of(golden)}: {cause}") from None

    def _prepared(self, golden: ImageLike, region: "BoardRegion | None") -> "Golden":
        from edgekit.runtime.align import Golden

        key = _identity(golden), region
        with self._lock:
            if not (board := self._goldens.pop(key, None)):
                mask = region.mask(image_size(golden), self.scale) if region else None
                board = Golden(np.array(self.pixels(golden), order="C"), mask)
            while self._goldens and sum(b.pixels.nbytes for b in (board, *self._goldens.values())) > GOLDEN_BYTES:
                del self._goldens[next(iter(self._goldens))]
            self._goldens[key] = board
        return board


def stacked_with(frame: Frame, alignment: "Alignment") -> Frame:
    from edgekit.runtime.align import stacked

    return frame._replace(pixels=stacked(frame.pixels, alignment.golden), alignment=alignment)


def _identity(image: ImageLike) -> Hashable:
    """Return a key that changes when a file is replaced, or an array is filled anew."""
    if isinstance(image, str | os.PathLike):
        with reading(image):
            status = Path(image).stat()
        return str(image), status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size
    if isinstance(image, bytes):
        return image
    values = decode(image)
    return values.shape, zlib.crc32(np.ascontiguousarray(values).data)


def _sizes(*images: ImageLike) -> str:
    return ", ".join(f"{name_of(image)} is {'×'.join(map(str, image_size(image)))}" for image in images)

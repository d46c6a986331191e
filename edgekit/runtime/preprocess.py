"""From an image and its golden board to what the network takes, in training and on the line alike."""

import threading
import zlib
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.images import ImageLike, Size, name_of, size_of, to_pixels

if TYPE_CHECKING:
    from edgekit.runtime.align import Golden

GOLDEN_BYTES = 2**27  # Of the golden boards that are kept for later. The newest always is.
OTHER_SCALE = 1.3  # Sizes further apart than this, both ways, suggest another magnification.


class Unmatched(EdgekitError):
    """A picture shows none of a model's own golden boards."""


class Frame(NamedTuple):
    pixels: np.ndarray  # (H, W, planes): the image's channels, then its golden board's.
    size: Size  # Of the image as it was given.
    scale: float = 1  # Its pixels to one of the frame's.
    placement: np.ndarray | None = None  # 2×3, from an aligned golden board to the frame.


class Preprocessor:
    """references: a model's own golden boards, at its scale. An image is paired with the first that it matches."""

    def __init__(
        self, channels: int, scale: float = 1, aligns: bool = False, references: Sequence[np.ndarray] = ()
    ) -> None:
        self.channels, self.scale, self.aligns = channels, scale, aligns
        self._references: list[Golden] = []
        for pixels in references:
            self.add_reference(pixels)
        self._goldens: dict[Hashable, Golden] = {}
        self._lock = threading.Lock()

    def __call__(self, image: ImageLike, golden: ImageLike | None = None) -> Frame:
        pixels = self._pixels(image)
        frame = Frame(pixels, pixels.shape[1::-1] if self.scale == 1 else size_of(image), self.scale)
        return self.completed(frame, image) if golden is None else self.paired(frame, image, golden)

    def at_scale(self, scale: float) -> "Preprocessor":
        other = Preprocessor(self.channels, scale, self.aligns)
        other._references = self._references
        return other

    def add_reference(self, pixels: np.ndarray) -> None:
        from edgekit.runtime.align import Golden

        self._references.append(Golden(pixels))

    def completed(self, frame: Frame, image: ImageLike) -> Frame:
        """Return an image's frame with the channels of its reference added, if there are any."""
        if not self._references:
            return frame
        from edgekit.runtime import align

        causes = []
        for board in self._references:
            try:
                return frame._replace(pixels=align.stacked(frame.pixels, board.over(frame.pixels).golden))
            except align.Mismatch as error:
                causes.append(str(error))
        cause = min(causes, key=causes.count)  # The rarest says most: it is that of the right board, if any is.
        raise Unmatched(f"{name_of(image)} matches none of the good boards that the model learned: {cause}")

    def paired(self, frame: Frame, image: ImageLike, golden: ImageLike) -> Frame:
        """Return an image's frame with its golden board's channels added."""
        if self.aligns:
            return self._aligned(frame, image, golden)
        reference = self._pixels(golden)
        if reference.shape != frame.pixels.shape:
            raise EdgekitError(f"an image and its golden board must be the same size: {_sizes(image, golden)}")
        return frame._replace(pixels=np.concatenate([frame.pixels, reference], axis=2))

    def _aligned(self, frame: Frame, image: ImageLike, golden: ImageLike) -> Frame:
        from edgekit.runtime import align  # OpenCV is slow to import.

        board = self._golden(golden)
        try:
            laid, placement = board.over(frame.pixels)
        except align.Mismatch as error:
            ratios = np.divide(frame.pixels.shape[:2], board.pixels.shape[:2])
            unlike = ratios.min() > OTHER_SCALE or ratios.max() < 1 / OTHER_SCALE
            cause = f"they may differ in scale, since {_sizes(image, golden)}" if unlike else error
            raise EdgekitError(f"{name_of(image)} does not match its golden board {name_of(golden)}: {cause}") from None
        return frame._replace(pixels=align.stacked(frame.pixels, laid), placement=placement)

    def _golden(self, golden: ImageLike) -> "Golden":
        from edgekit.runtime.align import Golden

        key = _identity(golden)
        with self._lock:
            board = self._goldens.pop(key, None) or Golden(np.array(self._pixels(golden), order="C"))
            while self._goldens and sum(b.pixels.nbytes for b in (board, *self._goldens.values())) > GOLDEN_BYTES:
                del self._goldens[next(iter(self._goldens))]
            self._goldens[key] = board
        return board

    def _pixels(self, image: ImageLike) -> np.ndarray:
        return to_pixels(image, self.channels, self.scale)


def _identity(image: ImageLike) -> Hashable:
    """It changes when a file is replaced, or an array is filled anew."""
    if isinstance(image, np.ndarray):
        return image.shape, zlib.crc32(np.ascontiguousarray(image).data)
    with reading(image):
        status = Path(image).stat()
    return str(image), status.st_ino, status.st_mtime_ns, status.st_size


def _sizes(*images: ImageLike) -> str:
    return ", ".join(f"{name_of(image)} is {'×'.join(map(str, size_of(image)))}" for image in images)

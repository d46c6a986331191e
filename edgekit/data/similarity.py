"""What images look like: enough to tell copies, and other pictures of the same board."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from edgekit.core.bit_depth import bits_used, to_8_bits
from edgekit.core.console import track
from edgekit.core.errors import EdgekitError
from edgekit.core.images import decode, is_grey, to_pixels
from edgekit.data.dataset import Sample

SIDE, COARSE_SIDE = 32, 8  # Of a sketch; and of the shading that is taken out of it, which unlike boards share.
BLOCK = 512  # Sketches compared at once. One by one, the time would go on reading all the others from memory.
SAME_BOARD = 0.9  # The correlation between two sketches.


class Signature(NamedTuple):
    grey: bool
    digest: bytes  # Of the pixels, however they are stored.
    sketch: np.ndarray  # Of length 1, or 0 for a flat image.
    bits: int | None  # That its values need, if they are stored in 16.


_KNOWN: WeakKeyDictionary[Sample, Signature] = WeakKeyDictionary()


def signatures_of(samples: Sequence[Sample]) -> list[Signature]:
    """Decode every image once, so that a bad one fails now and not an hour in."""
    new = [sample for sample in samples if sample not in _KNOWN]
    with ThreadPoolExecutor(4) as pool:
        _KNOWN.update(zip(track(new, "reading images"), pool.map(_signature, new), strict=True))
    return [_KNOWN[sample] for sample in samples]


def short_hashes(samples: Sequence[Sample]) -> list[str]:
    """Return the keys by which a model knows its training images, whatever their names and labels become."""
    return [signature.digest[:6].hex() for signature in signatures_of(samples)]


def bit_depth_of(samples: Sequence[Sample]) -> int | None:
    """Return the depth of the camera that saved the 16-bit images among these, going by the brightest of them."""
    return max(filter(None, (signature.bits for signature in signatures_of(samples))), default=None)


def alike(samples: Sequence[Sample], others: Sequence[Sample]) -> Iterator[np.ndarray]:
    """Yield, for each sample, a mask of the others that show the same board."""
    sketches = np.reshape([signature.sketch for signature in signatures_of(others)], (len(others), SIDE**2))
    signatures = signatures_of(samples)
    for start in range(0, len(signatures), BLOCK):
        yield from (
            np.stack([signature.sketch for signature in signatures[start : start + BLOCK]]) @ sketches.T >= SAME_BOARD
        )


def boards_of(samples: Sequence[Sample]) -> list[int]:
    """Return a number for each sample, shared by those that look alike, directly or through others."""
    boards = np.arange(len(samples))
    for same in alike(samples, samples):
        boards[np.isin(boards, boards[same])] = boards[same].min(initial=len(samples))
    return boards.tolist()


def _signature(sample: Sample) -> Signature:
    stored = decode(sample.image)
    bits = None if stored.dtype == np.uint8 else bits_used(stored)
    pixels = to_8_bits(stored, bits) if bits else stored
    if pixels.shape[1::-1] != sample.size:
        raise EdgekitError(f"{sample.image}: its header and its pixels disagree on which way is up")
    shades = to_pixels(pixels, 1)[..., 0]
    small = Image.fromarray(shades).resize((SIDE, SIDE), Image.Resampling.BOX)
    shading = small.reduce(SIDE // COARSE_SIDE).resize(small.size, Image.Resampling.NEAREST)
    detail = (np.asarray(small, np.float32) - np.asarray(shading)).ravel()
    return Signature(
        is_grey(pixels), hashlib.sha256(shades.tobytes()).digest(), detail / max(np.linalg.norm(detail), 1), bits
    )

"""A frozen encoder's tokens for the training images, computed once and then cut out with each crop.

On a CPU, encoding a batch takes as long as seven training steps. A token mostly tells what is at its place, and that
stays true when the crop is zoomed, turned or lit differently.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edgekit.core.console import track
from edgekit.core.images import pad, round_up
from edgekit.data import Sample
from edgekit.nn.frozen import TOKEN_STRIDE, FrozenEncoder
from edgekit.train.data.cache import ImageCache
from edgekit.train.device import best_device, bfloat16_is_faster

# Counts, not timings, so that a resumed job decides alike. Two slow cores encode this many in a sixth of the time.
TOKENS_PER_MINUTE, TOKENS_PER_STEP = 15_000, 150
OVERRUN = 3  # With more than this many times as much to encode, it is quicker to encode only the crops.
MAX_TOKENS = 2_800_000  # These take 2 GiB.
MULTIPLE = 2 * TOKEN_STRIDE


class TokenCache:
    """It serves one encoder, since a command has at most one teacher. `minutes` and `steps` are that command's."""

    def __init__(self, images: ImageCache, minutes: float | None, steps: int | None) -> None:
        self._images = images
        self._allowance = min(TOKENS_PER_MINUTE * (minutes or math.inf), TOKENS_PER_STEP * (steps or math.inf))
        self._tokens: dict[Path, Tensor] = {}

    def affordable_side(self, samples: Sequence[Sample]) -> int:
        """Return how many pixels a token must span, for there to be time and memory to encode all these images."""
        if best_device().type == "cuda":
            return TOKEN_STRIDE
        return math.ceil(math.sqrt(_pixels(samples) / min(self._allowance, MAX_TOKENS)))

    def fill(self, encoder: FrozenEncoder, samples: Sequence[Sample]) -> bool:
        """Encode the images that are not held yet, if that pays. Return whether all of them are now held."""
        device, tokens = best_device(), _pixels(samples) / encoder.token_side**2
        if device.type == "cuda" or tokens > min(OVERRUN * self._allowance, MAX_TOKENS):
            return False
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16_is_faster(device)):
            for sample in track(
                [each for each in dict.fromkeys(samples) if each.image not in self._tokens], "encoding images"
            ):
                pixels = torch.tensor(pad(self._images[sample], MULTIPLE)[None])
                self._tokens[sample.image] = encoder(pixels)[0].half().contiguous()
        return True

    def under(self, sample: Sample, to_image: np.ndarray, shape: Sequence[int]) -> Tensor:
        """Return the (rows, columns, width) tokens at stride 16 for a crop whose (H, W) is `shape`.

        to_image: the 3×3 matrix that takes a point of the crop to the image.
        """
        tokens = self._tokens[sample.image]
        y, x = (np.mgrid[: shape[0] // TOKEN_STRIDE, : shape[1] // TOKEN_STRIDE] + 0.5) * TOKEN_STRIDE
        points = np.dstack([x, y, np.ones_like(x)]) @ to_image[:2].T
        grid = np.array(tokens.shape[1::-1])
        places = (points * grid / [round_up(side, MULTIPLE) for side in sample.size] - 0.5).clip(0, grid - 1)
        (left, top), (right, bottom) = (torch.tensor(edge(places)).long().unbind(2) for edge in (np.floor, np.ceil))
        across, down = torch.tensor(places % 1).float().split(1, dim=2)
        upper, lower = (tokens[row, left].float().lerp(tokens[row, right].float(), across) for row in (top, bottom))
        return upper.lerp(lower, down)


def _pixels(samples: Sequence[Sample]) -> int:
    return sum(math.prod(round_up(side, MULTIPLE) for side in sample.size) for sample in set(samples))

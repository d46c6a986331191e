"""Training batches of good boards, with blemishes painted in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from edgekit.core.manifest import Symmetry
from edgekit.data import Sample
from edgekit.runtime.align import stacked
from edgekit.synth.blemishes import blemished
from edgekit.train.data.augment import Crop, CropSettings, Focus, random_crop
from edgekit.train.data.cache import ImageCache
from edgekit.train.data.photometric import jitter_camera, jitter_light
from edgekit.train.data.sampler import CropSampler, InputSpec

SLIGHT_ZOOM = CropSettings(zoom=0.1)  # On a line, a board comes at one size.
PADDING = 24  # Crops may overhang the image by so much, so that the model learns the runtime's padding as normal.
MULTIPLE = 64  # Of a crop's side, for Tinynomaly's windows.


class BlemishSampler(CropSampler):
    """The target of each crop is one box that covers all of it, with a mask that marks the blemishes."""

    def __init__(
        self,
        samples: Sequence[Sample],
        images: ImageCache,
        symmetry: Symmetry,
        seed: int,
        device: torch.device,
        max_blemishes: int,
    ) -> None:
        super().__init__(samples, images, InputSpec(MULTIPLE), symmetry=symmetry, seed=[seed], device=device)
        self.mask_side, self.mosaic_side, self._max_blemishes = self.side, 1, max_blemishes

    def _crop(self, rng: np.random.Generator, focus: Focus, settings: CropSettings) -> Crop:
        sample, hard_negative = focus
        channels, (trim_x, trim_y) = self.images.preprocessor.channels, rng.integers(PADDING // 2, size=2)
        image = self.images[sample][: sample.size[1] - trim_y, : sample.size[0] - trim_x]
        padded = replace(sample, size=(sample.size[0] + PADDING, sample.size[1] + PADDING))
        good = random_crop(rng, image, (padded, hard_negative), self.side, SLIGHT_ZOOM).pixels.numpy()
        count = int(rng.integers(self._max_blemishes + 1))
        pixels, mask = blemished(np.ascontiguousarray(good[..., :channels]), count, rng)
        pixels = jitter_camera(rng, pixels)
        if good.shape[2] > channels:
            pixels = stacked(pixels, jitter_camera(rng, np.ascontiguousarray(good[..., channels:])))
        whole, label = torch.tensor([[0.0, 0, self.side, self.side]]), torch.zeros(1, dtype=torch.int64)
        return Crop(torch.from_numpy(jitter_light(rng, pixels)), whole, label, torch.from_numpy(mask[None]))

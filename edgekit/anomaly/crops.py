"""Training batches of good boards, with blemishes painted in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from edgekit.core.manifest import Symmetry
from edgekit.data import Sample
from edgekit.runtime.align import stacked
from edgekit.synth.blemishes import blemished
from edgekit.train.camera import jostled, relit
from edgekit.train.crops import Canvas, Crops
from edgekit.train.cutting import Focus, Framing, Labelled, cut
from edgekit.train.images import ImageCache

STEADY = Framing(zoom=0.1)  # On a line, a board comes at one size.
PADDING = 24  # Crops overhang by so much, or the streaks that the runtime pads an image with would be unknown.
MULTIPLE = 64  # Of a crop's side, for Tinynomaly's windows.


class BlemishedCrops(Crops):
    """Each crop has one box, its whole self, whose mask is that of its blemishes. It gets up to `most`."""

    def __init__(
        self,
        samples: Sequence[Sample],
        images: ImageCache,
        symmetry: Symmetry,
        seed: int,
        device: torch.device,
        most: int,
    ) -> None:
        super().__init__(samples, images, Canvas(MULTIPLE), symmetry=symmetry, seed=[seed], device=device)
        self.mask_side, self.across, self._most = self.side, 1, most

    def _cut(self, rng: np.random.Generator, focus: Focus, framing: Framing) -> Labelled:
        sample, alarm = focus
        channels, (less_x, less_y) = self.images.preprocessor.channels, rng.integers(PADDING // 2, size=2)
        image = self.images[sample][: sample.size[1] - less_y, : sample.size[0] - less_x]
        padded = replace(sample, size=(sample.size[0] + PADDING, sample.size[1] + PADDING))
        good = cut(rng, image, (padded, alarm), self.side, 0, STEADY).pixels.numpy()
        pixels, mask = blemished(np.ascontiguousarray(good[..., :channels]), int(rng.integers(self._most + 1)), rng)
        pixels = jostled(rng, pixels)
        if good.shape[2] > channels:
            pixels = stacked(pixels, jostled(rng, np.ascontiguousarray(good[..., channels:])))
        whole, label = torch.tensor([[0.0, 0, self.side, self.side]]), torch.zeros(1, dtype=torch.int64)
        return Labelled(torch.from_numpy(relit(rng, pixels)), whole, label, torch.from_numpy(mask[None]))

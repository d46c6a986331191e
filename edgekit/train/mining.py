"""Finding the places on training boards that a model mistakes for defects.

Crops show defects far more often than boards do. Without this, a model sees each rare drill hole or
fiducial too seldom to learn that it is harmless, and those become its most confident errors.
"""

import numpy as np
import torch
from torch import Tensor, nn

from edgekit.core.boxes import iou
from edgekit.core.images import pad
from edgekit.nn.detector import Detector
from edgekit.runtime.nms import suppress
from edgekit.train.crops import LARGEST_CROP, Crops

PER_IMAGE = 6
MIN_SCORE = 0.15
TOUCHING = 0.1  # An IoU above which a box is a poor hit and not a false alarm.


class FalseAlarms(nn.Module):
    """A module only so that what it has found is saved with the training state."""

    spots: Tensor  # (images, PER_IMAGE, 5): a box and its score, or zeros.
    scans: Tensor

    def __init__(self, crops: Crops) -> None:
        super().__init__()
        self._crops = crops
        self.register_buffer("spots", torch.zeros(len(crops.samples), PER_IMAGE, 5))
        self.register_buffer("scans", torch.tensor(0))

    @torch.no_grad()
    def search(self, model: Detector, pixels: float) -> None:
        """Scan about that many pixels of the next images in turn, replacing what was known of them."""
        if all(max(sample.size) <= self._crops.side for sample in self._crops.samples):
            return  # Each crop shows a whole image, so no place is seen too seldom.
        count = len(self._crops.samples)
        model.eval()
        for _ in range(count):
            lap, position = divmod(int(self.scans), count)
            index = np.random.default_rng([*self._crops.seed, lap]).permutation(count)[position]
            pixels -= self._scan(model, index, np.random.default_rng([*self._crops.seed, lap, position]))
            self.scans += 1
            if pixels <= 0:
                break
        model.train()

    def _scan(self, model: Detector, index: int, rng: np.random.Generator) -> int:
        sample = self._crops.samples[index]
        x, y = rng.integers(np.maximum(np.array(sample.size) - LARGEST_CROP, 0) + 1)
        window = pad(self._crops.images[sample][y : y + LARGEST_CROP, x : x + LARGEST_CROP], model.multiple)
        outputs = model.decode(model(torch.tensor(window[None], device=self._crops.device)))
        boxes, scores = (output[0].cpu().numpy() for output in outputs)
        thresholds = np.full(scores.shape[1], MIN_SCORE)
        boxes, scores, *_ = suppress(boxes, scores, thresholds, limit=2 * len(sample.boxes) + PER_IMAGE)
        boxes += (x, y, x, y)
        false = iou(boxes[:, None], sample.boxes).max(axis=1, initial=0) < TOUCHING
        found = np.column_stack([boxes, scores])[false][:PER_IMAGE]
        self.spots[index] = 0
        self.spots[index, : len(found)] = torch.from_numpy(found)
        return window.shape[0] * window.shape[1]

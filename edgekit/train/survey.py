"""What a model in training makes of whole boards: its false alarms, and how far the labels lie from its boxes.

Crops show defects far more often than boards do. A model would see each rare drill hole or fiducial too seldom to
learn that it is harmless, and those would become its most confident errors.

Labelling tools and people put boxes a little off centre, always the same way. Mirroring would turn that into noise,
so it is taken off the labels in training, and put on the model's boxes afterwards.
"""

import numpy as np
import torch
from torch import Tensor, nn

from edgekit.core.boxes import SAME_OBJECT, TOUCHING, iou
from edgekit.core.images import pad
from edgekit.core.manifest import NO_SHIFT, Shift
from edgekit.nn.assign import IGNORE
from edgekit.nn.detector import Detector
from edgekit.runtime.nms import suppress
from edgekit.train.crops import LARGEST_CROP, Crops

PER_IMAGE = 6
MIN_SCORE = 0.15
PRIOR_BOXES = 100  # What the shift that training starts from counts as.


class Survey(nn.Module):
    """A module only so that what it has found is saved with the training state."""

    spots: Tensor  # (images, PER_IMAGE, 5): a box and its score, or zeros.
    scans: Tensor
    offsets: Tensor  # The sum of the x and y from a hit to its label.
    hits: Tensor

    def __init__(self, crops: Crops, shift: Shift = NO_SHIFT) -> None:
        super().__init__()
        self._crops = crops
        self.register_buffer("spots", torch.zeros(len(crops.samples), PER_IMAGE, 5))
        self.register_buffer("scans", torch.tensor(0))
        self.register_buffer("offsets", PRIOR_BOXES * torch.tensor(shift, dtype=torch.float64))
        self.register_buffer("hits", torch.tensor(PRIOR_BOXES))

    @property
    def shift(self) -> Shift:
        x, y = (self.offsets / self.hits).tolist()
        return round(x, 2), round(y, 2)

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
        overlaps = iou(boxes[:, None], sample.boxes)
        found = np.column_stack([boxes, scores])[overlaps.max(axis=1, initial=0) < TOUCHING][:PER_IMAGE]
        self.spots[index] = 0
        self.spots[index, : len(found)] = torch.from_numpy(found)
        hits, labels = ((overlaps > SAME_OBJECT) & (sample.labels != IGNORE)).nonzero()
        offsets = (sample.boxes[labels] - boxes[hits]).reshape(-1, 2).sum(axis=0) / 2
        # Along an axis that is never reversed, the model learns the shift itself.
        reversed_axes = np.any([(view.flip_x, view.flip_y) for view in self._crops.views], axis=0)
        self.offsets += torch.from_numpy(offsets * reversed_axes)
        self.hits += len(hits)
        return window.shape[0] * window.shape[1]

"""Hard-negative mining: the model in training searches whole images, and its false alarms are cropped more often.

Crops show defects far more often than boards do. A model would see each rare drill hole or fiducial too seldom to
learn that it is harmless, and those would become its most confident errors.

The same search measures the label shift. Labelling tools and people put boxes a little off centre, always the same
way. Mirroring would turn that into noise, so it is subtracted in training and added to the model's boxes afterwards.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from edgekit.core.boxes import SAME_OBJECT, TOUCHING, iou
from edgekit.core.images import pad
from edgekit.core.manifest import NO_SHIFT, Shift
from edgekit.data import Sample
from edgekit.data.dataset import box_lengths
from edgekit.nn.assign import IGNORE
from edgekit.nn.detector import Detector
from edgekit.runtime.nms import suppress
from edgekit.train.data.augment import affine
from edgekit.train.data.sampler import LARGEST_CROP, CropSampler

PER_IMAGE = 6
MIN_SCORE = 0.15
PRIOR_BOXES = 100  # The initial label shift weighs as much as this many measured boxes.
CENTRE_ERROR = 0.1  # How far a model's box is off its label, as a share of its length.
MAX_SHIFT_ERROR = 0.25  # In pixels. With few or large boxes, a measured shift would be only the model's own error.


class HardNegativeMiner(nn.Module):
    """It is a module so that its buffers are saved with the resume state, where their names are keys."""

    spots: Tensor  # (images, PER_IMAGE, 5): the box and score of each hard negative, or zeros.
    scans: Tensor  # Images searched so far.
    offsets: Tensor  # The summed x and y from each correct detection to its label.
    hits: Tensor  # The number of those detections.

    def __init__(self, sampler: CropSampler, shift: Shift = NO_SHIFT) -> None:
        super().__init__()
        self._sampler = sampler
        lengths = box_lengths(sampler.samples)
        self._measures_shift = CENTRE_ERROR * np.linalg.norm(lengths) < MAX_SHIFT_ERROR * len(lengths)
        self.register_buffer("spots", torch.zeros(len(sampler.samples), PER_IMAGE, 5))
        self.register_buffer("scans", torch.tensor(0))
        self.register_buffer("offsets", PRIOR_BOXES * torch.tensor(shift, dtype=torch.float64))
        self.register_buffer("hits", torch.tensor(PRIOR_BOXES))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        """A state that was saved without the good boards, which come last, has no rows for them."""
        saved = state[f"{prefix}spots"]
        state[f"{prefix}spots"] = torch.cat([saved, self.spots[len(saved) :]])
        super()._load_from_state_dict(state, prefix, *others)

    @property
    def label_shift(self) -> Shift:
        x, y = (self.offsets / self.hits).tolist()
        return round(x, 2), round(y, 2)

    @torch.no_grad()
    def mine(self, model: Detector, pixels: float) -> None:
        """Search about that many pixels of the next images in turn, and replace those images' hard negatives."""
        if all(max(sample.size) <= self._sampler.side for sample in self._sampler.samples):
            return  # Each crop shows a whole image, so no place is seen too seldom.
        count = len(self._sampler.samples)
        model.eval()
        for _ in range(count):
            epoch, position = divmod(int(self.scans), count)
            index = np.random.default_rng([*self._sampler.seed, epoch]).permutation(count)[position]
            pixels -= self._scan(model, index, np.random.default_rng([*self._sampler.seed, epoch, position]))
            self.scans += 1
            if pixels <= 0:
                break
        model.train()

    def _scan(self, model: Detector, index: int, rng: np.random.Generator) -> int:
        """Search a random window of one image, and return its area."""
        sample = self._sampler.samples[index]
        x, y = rng.integers(np.maximum(np.array(sample.size) - LARGEST_CROP, 0) + 1)
        window = pad(self._sampler.images[sample][y : y + LARGEST_CROP, x : x + LARGEST_CROP], model.multiple)
        inputs = [torch.tensor(window[None], device=self._sampler.device)]
        if model.frozen and (tokens := self._sampler.tokens):
            inputs.append(tokens.under(sample, affine(np.eye(2), np.array([x, y])), window.shape)[None])
        boxes, scores = (output[0].cpu().numpy() for output in model.decode(model(*inputs)))
        thresholds = np.full(scores.shape[1], MIN_SCORE)
        boxes, scores, *_ = suppress(boxes, scores, thresholds, limit=2 * len(sample.boxes) + PER_IMAGE)
        boxes += (x, y, x, y)
        overlaps = iou(boxes[:, None], sample.boxes)
        found = np.column_stack([boxes, scores])[overlaps.max(axis=1, initial=0) < TOUCHING][:PER_IMAGE]
        self.spots[index] = 0
        self.spots[index, : len(found)] = torch.from_numpy(found)
        if self._measures_shift:
            self._add_offsets(sample, boxes, overlaps)
        return window.shape[0] * window.shape[1]

    def _add_offsets(self, sample: Sample, boxes: np.ndarray, overlaps: np.ndarray) -> None:
        hits, labels = ((overlaps > SAME_OBJECT) & (sample.labels != IGNORE)).nonzero()
        offsets = (sample.boxes[labels] - boxes[hits]).reshape(-1, 2).sum(axis=0) / 2
        # Along an axis that is never flipped, the model learns the shift itself.
        flipped_axes = np.any([(view.flip_x, view.flip_y) for view in self._sampler.views], axis=0)
        self.offsets += torch.from_numpy(offsets * flipped_axes)
        self.hits += len(hits)

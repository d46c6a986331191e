"""Training batches: square crops near native resolution, because defects are small."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from edgekit.core.boxes import area, clip, sides
from edgekit.core.images import model_input, round_up
from edgekit.core.manifest import Symmetry
from edgekit.data import Sample
from edgekit.nn.assign import IGNORE, Targets
from edgekit.train.views import Batch, allowed_views

SMALLEST_CROP, LARGEST_CROP = 128, 640
BATCH_PIXELS = 32 * 128**2
SMALLEST_BATCH = 4
FEWEST_CELLS = 4  # Across a model's coarsest map. With fewer it sees only borders, and fails on whole images.
SEAM = 8  # Pixels on either side of a join between crops, where cut traces would pass for defects.
AROUND_A_BOX, AROUND_AN_ALARM = 0.55, 0.35  # Shares of the crops. The others fall anywhere.
ZOOM = 0.3  # The most that a crop is scaled by, as a natural logarithm.
STRETCH = 0.1
LIGHT = 0.15
VISIBLE = 0.7  # A box with less of its area in the crop is ignored.
CACHE_BYTES = 2**30
NO_ALARMS = np.zeros((1, 1, 5))

Focus = tuple[Sample, np.ndarray | None]  # An image, and a box that a crop of it must hold.
Labelled = tuple[torch.Tensor, torch.Tensor, torch.Tensor]  # Pixels, boxes and labels.


class ImageCache:
    """Decoded images, kept until they fill `CACHE_BYTES`. Later ones are decoded on each use."""

    def __init__(self, channels: int) -> None:
        self._channels = channels
        self._kept: dict[Sample, np.ndarray] = {}
        self._room = CACHE_BYTES

    def __getitem__(self, sample: Sample) -> np.ndarray:
        pixels = self._kept.get(sample)
        if pixels is None:
            pixels = model_input(sample.image, sample.golden, self._channels)
            if pixels.nbytes <= self._room:
                self._kept[sample] = pixels
                self._room -= pixels.nbytes
        return pixels


def crop_side(samples: Sequence[Sample], multiple: int) -> int:
    """Return a side that holds most boxes twice over, and is no larger than the images."""
    box = np.quantile(sides(np.concatenate([sample.boxes for sample in samples])).max(axis=1), 0.9)
    image = max(max(sample.size) for sample in samples)
    return round_up(min(max(2 * box, SMALLEST_CROP), LARGEST_CROP, image), multiple)


class Crops:
    """`crops(n)` is batch number n. Its randomness comes from n and the seed, so resuming needs no state."""

    def __init__(
        self,
        samples: Sequence[Sample],
        images: ImageCache,
        *,
        multiple: int,
        symmetry: Symmetry,
        seed: Sequence[int],
        device: torch.device,
    ) -> None:
        self.samples = samples
        self.images = images
        self.views = allowed_views(symmetry)
        self.seed = seed
        self.device = device
        self.side = crop_side(samples, multiple)
        nominal = max(self.side, SMALLEST_CROP)  # Tiny images do not make batches or sheets grow.
        self.across = math.ceil(FEWEST_CELLS * multiple / nominal)  # Crops to a sheet's side.
        self.batch_size = round_up(max(SMALLEST_BATCH, BATCH_PIXELS // nominal**2), self.across**2)
        by_class: dict[int, list[Focus]] = {}
        for sample in samples:
            for box, label in zip(sample.boxes, sample.labels.tolist(), strict=True):
                by_class.setdefault(label, []).append((sample, box))
        self._boxes_by_class = list(by_class.values())

    def __call__(self, number: int, alarms: np.ndarray = NO_ALARMS) -> Batch:
        """alarms: (images, K, 5) boxes and scores of places that look like defects and are not."""
        rng = np.random.default_rng([*self.seed, number])
        crops, each = [self._crop(rng, focus) for focus in self._focuses(rng, alarms)], self.across**2
        if each > 1:
            crops = [_sheet(crops[start : start + each], self.across) for start in range(0, len(crops), each)]
        pixels, boxes, labels = zip(*crops, strict=True)
        targets = Targets(
            pad_sequence(list(boxes), batch_first=True).to(self.device),
            pad_sequence(list(labels), batch_first=True, padding_value=IGNORE).to(self.device),
        )
        return Batch(torch.stack(pixels).to(self.device), targets)

    def _crop(self, rng: np.random.Generator, focus: Focus) -> Labelled:
        zoom = np.exp(rng.triangular(-1, 0, 1) * ZOOM + rng.triangular(-1, 0, 1, size=2) * STRETCH)
        sample, corner = focus[0], _corner(rng, focus, window=self.side / zoom)
        # Nearest pixels keep edges as sharp as the camera's, and repeat the border as the runtime does.
        columns, rows = (corner[:, None] + (np.arange(self.side) + 0.5) / zoom[:, None]).astype(np.intp)
        pixels = self.images[sample].take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
        gain, offset = rng.triangular(-1, 0, 1, size=2) * LIGHT
        pixels = (np.arange(256) * (1 + gain) + 128 * offset).clip(0, 255).astype(np.uint8).take(pixels)

        whole = (sample.boxes - np.tile(corner, 2)) * np.tile(zoom, 2)
        boxes = clip(whole, self.side, self.side)
        visible = area(boxes) / np.minimum(area(whole), self.side**2)
        labels = np.where(visible >= VISIBLE, sample.labels, IGNORE)
        # One empty box, so that a batch of good boards still has a box axis to reduce over.
        boxes = np.vstack([boxes[visible > 0], np.zeros(4)]).astype(np.float32)
        labels = np.append(labels[visible > 0], IGNORE)

        view = self.views[rng.integers(len(self.views))]
        turned = view.of_grid(torch.from_numpy(pixels), 0)
        return turned, view.of_boxes(torch.from_numpy(boxes), self.side), torch.from_numpy(labels)

    def _focuses(self, rng: np.random.Generator, alarms: np.ndarray) -> Iterator[Focus]:
        """Choose what each crop is to hold. Classes are drawn equally often, false alarms by their score."""
        cumulative = np.cumsum(alarms[..., 4].ravel() ** 2, dtype=float)
        for draw in rng.random(self.batch_size):
            if draw < AROUND_A_BOX:
                boxes = self._boxes_by_class[rng.integers(len(self._boxes_by_class))]
                yield boxes[rng.integers(len(boxes))]
            elif draw < AROUND_A_BOX + AROUND_AN_ALARM and cumulative[-1]:
                chosen = int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
                index, rank = divmod(chosen, alarms.shape[1])
                yield self.samples[index], alarms[index, rank, :4]
            else:
                yield self.samples[int(rng.integers(len(self.samples)))], None


def _sheet(crops: Sequence[Labelled], across: int) -> Labelled:
    """Lay crops edge to edge. One larger crop would hold far fewer defects for the same arithmetic."""
    pixels, boxes, labels = zip(*crops, strict=True)
    side, whole = len(pixels[0]), across * len(pixels[0])
    rows = [torch.cat(pixels[start : start + across], dim=1) for start in range(0, len(crops), across)]
    moved = [own + side * torch.tensor([place % across, place // across] * 2) for place, own in enumerate(boxes)]
    upright = torch.tensor([[x - SEAM, 0.0, x + SEAM, whole] for x in range(side, whole, side)])
    seams = torch.cat([upright, upright[:, [1, 0, 3, 2]]])
    return torch.cat(rows), torch.cat([*moved, seams]), torch.cat([*labels, torch.full((len(seams),), IGNORE)])


def _corner(rng: np.random.Generator, focus: Focus, window: np.ndarray) -> np.ndarray:
    """Return the top-left corner of a window that holds the focus."""
    sample, box = focus
    # Overshooting, then clipping, shows an image's borders as often as its middle.
    first, last = (-window / 2, sample.size - window / 2) if box is None else (box[2:] - window, box[:2])
    return (first + rng.random(2) * (last - first)).clip(0, np.maximum(sample.size - window, 0))

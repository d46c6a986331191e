"""Sampling training batches: square crops at nearly native resolution, because defects are small."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from edgekit.core.boxes import sides
from edgekit.core.images import round_up
from edgekit.core.manifest import Symmetry
from edgekit.data import Sample
from edgekit.data.dataset import box_lengths
from edgekit.nn.assign import IGNORE, Targets
from edgekit.train.data.augment import Crop, CropSettings, Focus, blend, mosaic, random_crop, tilt
from edgekit.train.data.cache import ImageCache
from edgekit.train.data.photometric import jitter_light, jitter_pair
from edgekit.train.data.tokens import TokenCache
from edgekit.train.data.views import Batch, allowed_views

SMALLEST_CROP, LARGEST_CROP = 128, 640
ROOMY_CROP = 160  # Beyond this, more crops in a batch are worth more than room around their boxes.
NEARLY_WHOLE = 1.3  # Images that are at most this much larger than a crop are shown whole.
FEW_BOXES, MIN_GOOD = 500, 20  # So few defects are soon learned by heart, unless they are varied much more.
BLEND_SHARE, TILT_SHARE = 0.5, 0.5  # Of the crops, where defects are that scarce.
BATCH_PIXELS = 32 * 128**2
SMALLEST_BATCH = 4
MIN_CELLS = 4  # Across a model's coarsest map. With fewer it sees only borders, and fails on whole images.
BOX_SHARE, HARD_NEGATIVE_SHARE = 0.55, 0.35  # The crops that hold one of these. The others fall anywhere.
REAL_TO_GENERATED = 0.5  # The smallest ratio of real to generated boxes among those that crops are cut around.
ANY_VIEW_SHARE = 0.2  # The share of crops that may be turned even if the boxes share an orientation.
MIN_LOG_ASPECT = 0.25  # Boxes share an orientation if the mean logarithm of their aspect ratio is above this.
NO_HARD_NEGATIVES, FULL_ZOOM = np.zeros((1, 1, 5)), CropSettings()


class InputSpec(NamedTuple):
    """What the models need of a crop. `Detector` describes the fields."""

    multiple: int
    context: int = 0
    mask_side: int = 0


def crop_side(samples: Sequence[Sample], needs: InputSpec) -> int:
    """Return a side that holds most boxes and fills the models' context, but fits the images."""
    lengths = box_lengths(samples)
    most, nearly_all = np.quantile(lengths, [0.75, 0.9]) if len(lengths) else (0, 0)
    side = max(SMALLEST_CROP, min(2 * nearly_all, ROOMY_CROP), most, needs.context)
    image = max(max(sample.size) for sample in samples)
    return round_up(min(image if image <= NEARLY_WHOLE * side else side, LARGEST_CROP), needs.multiple)


def boxes_share_orientation(samples: Sequence[Sample]) -> bool:
    """Return whether the average class is clearly wide or clearly tall, as on rolled or drawn material."""
    labels = np.concatenate([sample.labels for sample in samples])
    aspects = np.diff(np.log(sides(np.concatenate([sample.boxes for sample in samples]))))
    by_class = [aspects[labels == label] for label in np.unique(labels) if label != IGNORE]
    beyond_chance = [abs(each.mean()) - 1 / math.sqrt(len(each)) for each in by_class]
    return bool(by_class and np.mean(beyond_chance) > MIN_LOG_ASPECT)


def _oversample_real(boxes: list[Focus]) -> list[Focus]:
    """Repeat the boxes of real images, so that generated ones do not crowd them out."""
    real = [focus for focus in boxes if not focus[0].source]
    return boxes + real * (round(REAL_TO_GENERATED * (len(boxes) - len(real)) / max(1, len(real))) - 1)


class CropSampler:
    """`sampler(n)` is batch number n. Its randomness comes from n and the seed, so resuming needs no state.

    new_classes: those being added from a few boxes. They get most of the crops, and batches are halved for more steps.
    tokens: a cache that holds every sample. Batches then carry their tokens.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        images: ImageCache,
        needs: InputSpec,
        *,
        symmetry: Symmetry,
        seed: Sequence[int],
        device: torch.device,
        new_classes: Sequence[int] = (),
        tokens: TokenCache | None = None,
    ) -> None:
        self.samples = samples
        self.images = images
        self.tokens = tokens
        self._every_view = allowed_views(symmetry)
        # A shared orientation is a cue, which turning half of the crops would erase.
        upright = [view for view in self._every_view if not view.swap]
        self.views = upright if boxes_share_orientation(samples) else self._every_view
        self.seed = seed
        self.device = device
        self.side = crop_side(samples, needs)
        self.multiple, self.mask_side = needs.multiple, needs.mask_side
        nominal = max(self.side, SMALLEST_CROP)  # Tiny images do not make batches or mosaics grow.
        self.mosaic_side = math.ceil(MIN_CELLS * needs.multiple / nominal)  # In crops.
        pixels = BATCH_PIXELS // 2 if new_classes else BATCH_PIXELS
        self.batch_size = round_up(max(SMALLEST_BATCH, pixels // nominal**2), self.mosaic_side**2)
        by_class: dict[int | None, list[Focus]] = {}  # Next to new classes, all the old ones count as one.
        for sample in samples:
            for box, label in zip(sample.boxes, sample.labels.tolist(), strict=True):
                if label != IGNORE:
                    key = None if new_classes and label not in new_classes else label
                    by_class.setdefault(key, []).append((sample, box))
        good = [sample for sample in samples if not len(sample.labels)]
        scarce = 0 < sum(map(len, by_class.values())) < FEW_BOXES and len(good) >= MIN_GOOD and not new_classes
        self._backgrounds = good if scarce and images.are_photographs(good) else []
        self._tilts = symmetry.turn and not needs.mask_side
        by_class = {label: _oversample_real(boxes) for label, boxes in by_class.items()}
        self._boxes_by_class = [*by_class.values(), *(by_class[label] for label in new_classes)]

    def __call__(
        self, number: int, negatives: np.ndarray = NO_HARD_NEGATIVES, settings: CropSettings = FULL_ZOOM
    ) -> Batch:
        """Return a batch. `negatives` holds (images, K, 5) boxes and scores of the model's false alarms."""
        rng = np.random.default_rng([*self.seed, number])
        crops = [self._in_random_view(rng, self._crop(rng, focus, settings)) for focus in self._focuses(rng, negatives)]
        if (count := self.mosaic_side**2) > 1:
            crops = [mosaic(crops[start : start + count], self.mosaic_side) for start in range(0, len(crops), count)]
        pixels, boxes, labels, masks, tokens, _ = zip(*crops, strict=True)
        targets = Targets(
            pad_sequence(list(boxes), batch_first=True).to(self.device),
            pad_sequence(list(labels), batch_first=True, padding_value=IGNORE).to(self.device),
            pad_sequence(list(masks), batch_first=True).to(self.device) if self.mask_side else None,
        )
        return Batch(torch.stack(pixels).to(self.device), targets, tokens=torch.stack(tokens) if self.tokens else None)

    def _in_random_view(self, rng: np.random.Generator, crop: Crop) -> Crop:
        views = self._every_view if rng.random() < ANY_VIEW_SHARE else self.views
        return crop.transformed(views[rng.integers(len(views))])

    def _crop(self, rng: np.random.Generator, focus: Focus, settings: CropSettings) -> Crop:
        image, settings = self.images[focus[0]], settings._replace(wide=bool(self._backgrounds))
        crop = random_crop(rng, image, focus, self.side, settings, mask_side=self.mask_side, multiple=self.multiple)
        if self._backgrounds and self._tilts and rng.random() < TILT_SHARE:
            crop = tilt(rng, crop)
        if self._backgrounds and rng.random() < BLEND_SHARE:
            good = self._backgrounds[rng.integers(len(self._backgrounds))]
            crop = blend(rng, crop, random_crop(rng, self.images[good], (good, None), self.side, settings).pixels)
        if self.tokens:
            crop = crop._replace(tokens=self.tokens.under(focus[0], crop.to_image, crop.pixels.shape))
        pixels = jitter_pair(rng, crop.pixels.numpy()) if self.images.preprocessor.aligns else crop.pixels.numpy()
        return crop._replace(pixels=torch.from_numpy(jitter_light(rng, pixels)))

    def _focuses(self, rng: np.random.Generator, negatives: np.ndarray) -> Iterator[Focus]:
        """Choose what each crop is to hold. Classes are drawn equally often, hard negatives by their score."""
        cumulative = np.cumsum(negatives[..., 4].ravel() ** 2, dtype=float)
        for draw in rng.random(self.batch_size):
            if draw < BOX_SHARE and self._boxes_by_class:
                boxes = self._boxes_by_class[rng.integers(len(self._boxes_by_class))]
                yield boxes[rng.integers(len(boxes))]
            elif 0 <= draw - BOX_SHARE < HARD_NEGATIVE_SHARE and cumulative[-1]:
                chosen = int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
                index, rank = divmod(chosen, negatives.shape[1])
                yield self.samples[index], negatives[index, rank, :4]
            else:
                yield self.samples[int(rng.integers(len(self.samples)))], None

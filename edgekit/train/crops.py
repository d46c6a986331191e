"""Training batches: square crops near native resolution, because defects are small."""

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
from edgekit.nn.assign import IGNORE, Targets
from edgekit.nn.detector import Detector
from edgekit.train.camera import relit, roughened
from edgekit.train.cutting import Focus, Framing, Labelled, cut, sheet
from edgekit.train.images import ImageCache
from edgekit.train.views import Batch, allowed_views

SMALLEST_CROP, LARGEST_CROP = 128, 640
SMALL_BOX, LARGE_BOX = 16, 256  # Pixels. The coarsest head of a fast student is meant for the latter.
BATCH_PIXELS = 32 * 128**2
SMALLEST_BATCH = 4
FEWEST_CELLS = 4  # Across a model's coarsest map. With fewer it sees only borders, and fails on whole images.
AROUND_A_BOX, AROUND_AN_ALARM = 0.55, 0.35  # Shares of the crops. The others fall anywhere.
REAL_TO_GENERATED = 0.5  # At least, among the boxes that crops are cut around.
ANY_VIEW = 0.2  # The share of crops that may be turned even if the boxes lie one way.
LEANING = 0.25  # The mean natural logarithm of a class's aspect ratio from which they do.
NO_ALARMS, FULL_ZOOM = np.zeros((1, 1, 5)), Framing()


class Canvas(NamedTuple):
    """What the models need of a batch. The fields are `Detector`'s."""

    multiple: int
    context: int = 0
    mask_side: int = 0

    @classmethod
    def suiting(cls, learner: Detector, *teachers: Detector) -> "Canvas":
        models = (learner, *teachers)
        return cls(max(m.multiple for m in models), max(m.context for m in models), learner.mask_side)


def crop_side(samples: Sequence[Sample], canvas: Canvas) -> int:
    """Return a side that holds most boxes twice over and the models' context, and is no larger than the images."""
    lengths = sides(np.concatenate([sample.boxes for sample in samples])).max(axis=1)
    box = np.quantile(lengths, 0.9) if len(lengths) else 0
    image = max(max(sample.size) for sample in samples)
    return round_up(min(max(2 * box, SMALLEST_CROP, canvas.context), LARGEST_CROP, image), canvas.multiple)


def scale_for(samples: Sequence[Sample]) -> int:
    """Return what to divide the images' sides by so that large boxes fit a crop, as far as small ones allow."""
    small, large = np.quantile(sides(np.concatenate([sample.boxes for sample in samples])).max(axis=1), [0.05, 0.9])
    return max(1, min(math.ceil(large / LARGE_BOX), int(small / SMALL_BOX)))


def lie_one_way(samples: Sequence[Sample]) -> bool:
    """Return whether the average class is clearly wide or clearly tall, as on rolled or drawn material."""
    labels = np.concatenate([sample.labels for sample in samples])
    aspects = np.diff(np.log(sides(np.concatenate([sample.boxes for sample in samples]))))
    by_class = [aspects[labels == label] for label in np.unique(labels) if label != IGNORE]
    # Less what so few boxes could show by chance.
    return bool(by_class and np.mean([abs(each.mean()) - 1 / math.sqrt(len(each)) for each in by_class]) > LEANING)


def _real_first(boxes: list[Focus]) -> list[Focus]:
    """Repeat the boxes of real images, so that generated ones do not crowd them out."""
    real = [focus for focus in boxes if not focus[0].source]
    return boxes + real * (round(REAL_TO_GENERATED * (len(boxes) - len(real)) / max(1, len(real))) - 1)


class Crops:
    """`crops(n)` is batch number n. Its randomness comes from n and the seed, so resuming needs no state.

    new: classes being added from a few boxes. They get most of the crops, in half batches: many steps serve them best.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        images: ImageCache,
        canvas: Canvas,
        *,
        symmetry: Symmetry,
        seed: Sequence[int],
        device: torch.device,
        new: Sequence[int] = (),
    ) -> None:
        self.samples = samples
        self.images = images
        self._every_view = allowed_views(symmetry)
        # Boxes that lie one way are a cue, which turning half of them would erase.
        upright = [view for view in self._every_view if not view.swap]
        self.views = upright if lie_one_way(samples) else self._every_view
        self.seed = seed
        self.device = device
        self.side = crop_side(samples, canvas)
        self.mask_side = canvas.mask_side
        nominal = max(self.side, SMALLEST_CROP)  # Tiny images do not make batches or sheets grow.
        self.across = math.ceil(FEWEST_CELLS * canvas.multiple / nominal)  # Crops to a sheet's side.
        pixels = BATCH_PIXELS // 2 if new else BATCH_PIXELS
        self.batch_size = round_up(max(SMALLEST_BATCH, pixels // nominal**2), self.across**2)
        by_class: dict[int | None, list[Focus]] = {}  # Beside new classes, the old count as one.
        for sample in samples:
            for box, label in zip(sample.boxes, sample.labels.tolist(), strict=True):
                if label != IGNORE:
                    by_class.setdefault(None if new and label not in new else label, []).append((sample, box))
        by_class = {label: _real_first(boxes) for label, boxes in by_class.items()}
        self._boxes_by_class = [*by_class.values(), *(by_class[label] for label in new)]

    def __call__(self, number: int, alarms: np.ndarray = NO_ALARMS, framing: Framing = FULL_ZOOM) -> Batch:
        """alarms: (images, K, 5) boxes and scores of places that look like defects and are not."""
        rng = np.random.default_rng([*self.seed, number])
        crops, each = [self._crop(rng, focus, framing) for focus in self._focuses(rng, alarms)], self.across**2
        if each > 1:
            crops = [sheet(crops[start : start + each], self.across) for start in range(0, len(crops), each)]
        pixels, boxes, labels, masks = zip(*crops, strict=True)
        targets = Targets(
            pad_sequence(list(boxes), batch_first=True).to(self.device),
            pad_sequence(list(labels), batch_first=True, padding_value=IGNORE).to(self.device),
            pad_sequence(list(masks), batch_first=True).to(self.device) if self.mask_side else None,
        )
        return Batch(torch.stack(pixels).to(self.device), targets)

    def _crop(self, rng: np.random.Generator, focus: Focus, framing: Framing) -> Labelled:
        crop = self._cut(rng, focus, framing)
        views = self._every_view if rng.random() < ANY_VIEW else self.views
        return crop.seen(views[rng.integers(len(views))])

    def _cut(self, rng: np.random.Generator, focus: Focus, framing: Framing) -> Labelled:
        crop = cut(rng, self.images[focus[0]], focus, self.side, self.mask_side, framing)
        pixels = roughened(rng, crop.pixels.numpy()) if self.images.preprocessor.aligns else crop.pixels.numpy()
        return crop._replace(pixels=torch.from_numpy(relit(rng, pixels)))

    def _focuses(self, rng: np.random.Generator, alarms: np.ndarray) -> Iterator[Focus]:
        """Choose what each crop is to hold. Classes are drawn equally often, false alarms by their score."""
        cumulative = np.cumsum(alarms[..., 4].ravel() ** 2, dtype=float)
        for draw in rng.random(self.batch_size):
            if draw < AROUND_A_BOX and self._boxes_by_class:
                boxes = self._boxes_by_class[rng.integers(len(self._boxes_by_class))]
                yield boxes[rng.integers(len(boxes))]
            elif 0 <= draw - AROUND_A_BOX < AROUND_AN_ALARM and cumulative[-1]:
                chosen = int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
                index, rank = divmod(chosen, alarms.shape[1])
                yield self.samples[index], alarms[index, rank, :4]
            else:
                yield self.samples[int(rng.integers(len(self.samples)))], None

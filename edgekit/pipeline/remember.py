"""The `anomaly` stage of the memory method: quantize its network, and fill its banks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import cast

import numpy as np
import torch
from torch import Tensor

from edgekit.anomaly.fill import Described, fill
from edgekit.anomaly.memory import Memory
from edgekit.anomaly.whole_views import another_view, stained
from edgekit.checkpoint import Checkpoint
from edgekit.compress.calibrate import calibrate
from edgekit.compress.int8 import add_quantizers
from edgekit.core.console import track
from edgekit.core.images import pad
from edgekit.core.manifest import StepDetails
from edgekit.data import Sample
from edgekit.pipeline.options import Options
from edgekit.pipeline.stage import Draft, Stage
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.unknown import UNKNOWN

# Counts and not timings, so that the same command gives the same model. A slow core encodes four times as many.
PIXELS_PER_MINUTE, MAX_PIXELS = 8_000_000, 80_000_000
MIN_VIEWS, MAX_VIEWS = 4, 600
VIEWS_EACH = 12  # With more, the entries of a few pictures fit those pictures too closely.
CALIBRATION_VIEWS, TRIALS = 8, 16
THRESHOLD = 0.5  # The banks put their limits at a logit of 0.


def views_for(data: TrainingSet, options: Options) -> int:
    """Return how many views of the pictures there is time and memory for."""
    pixels = min(MAX_PIXELS, PIXELS_PER_MINUTE * (options.minutes or math.inf))
    affordable = int(pixels / math.prod(data.preprocessing.largest_size))
    return max(MIN_VIEWS, min(affordable, options.steps or min(MAX_VIEWS, VIEWS_EACH * len(data.train))))


def spread_out(samples: Sequence[Sample], count: int) -> list[Sample]:
    """Return at most `count` of the samples, evenly spaced."""
    return [samples[index] for index in np.linspace(0, len(samples) - 1, min(count, len(samples))).round().astype(int)]


@dataclass(frozen=True)
class Remember(Stage):
    command = "anomaly"
    views: int  # Each picture is shown as it is, and then in other views until there are so many.

    @torch.no_grad()
    def prepare(self, data: TrainingSet, folder: Path) -> Draft:
        model, samples = cast(Memory, self.start.copy().model), spread_out(data.train, self.views)
        add_quantizers(model)
        calibrate(model.backbone, [self._input(data.images[each]) for each in spread_out(samples, CALIBRATION_VIEWS)])
        model.to(memory_format=torch.channels_last)

        described: list[list[Described]] = [[] for _ in model.banks]
        for number, pixels in zip(track(range(self.views), "encoding pictures"), _views(samples, data), strict=False):
            maps = model.backbone(self._input(pixels))
            for bank, views in zip(model.banks, described, strict=True):
                views.append(Described(number % len(samples), bank.describe(maps)[0].half()))
        torch.manual_seed(data.seed)
        logits = torch.stack([*map(fill, track(model.banks, "choosing patches"), described)]).amax(dim=0)

        rng = np.random.default_rng(data.seed)
        trials = (self._input(stained(rng, pixels)) for pixels in islice(_views(samples, data), TRIALS))
        details = StepDetails(
            seed=data.seed,
            trained_on=len(samples),
            held_out=tuple(round(score, 4) for score in logits[: len(samples)].sigmoid().tolist()),
            caught=round(fmean(model(pixels).sigmoid().max().item() >= THRESHOLD for pixels in trials), 3),
        )
        manifest = self.start.manifest.changed(anomaly=True, precision="int8", thresholds={UNKNOWN: THRESHOLD})
        return Draft(Checkpoint(model, manifest), details)

    def _input(self, pixels: np.ndarray) -> Tensor:
        return torch.tensor(pad(pixels, self.start.model.multiple)[None])


def _views(samples: Sequence[Sample], data: TrainingSet) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(data.seed)
    yield from (data.images[sample] for sample in samples)
    while True:
        yield from (another_view(rng, data.images[sample], data.symmetry) for sample in samples)

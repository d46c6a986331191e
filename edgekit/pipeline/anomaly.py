"""The `anomaly` stage: learn good boards, then set the threshold on the held-out ones."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import torch

from edgekit.anomaly.grid import GridDetector
from edgekit.anomaly.sampler import BlemishSampler
from edgekit.checkpoint import Checkpoint
from edgekit.core.manifest import StepDetails
from edgekit.pipeline.stage import Draft, Stage, Training
from edgekit.pipeline.train import schedule_for
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.unknown import UNKNOWN
from edgekit.train.data.loader import BatchLoader
from edgekit.train.device import best_device

MAX_BLEMISHES, REUSE = 5, 3
PASSING_SHARE = 0.95  # At least this share of the held-out boards stays below the threshold.
HEADROOM = 0.2  # From the highest of their scores to the threshold, in logits.
TRIAL_BATCHES = 4


@dataclass(frozen=True)
class Anomaly(Stage):
    command = "anomaly"

    def prepare(self, data: TrainingSet, folder: Path) -> Draft:
        model = cast(GridDetector, self.start.model)
        blemishes = MAX_BLEMISHES if model.learns_blemishes else 0
        sampler = BlemishSampler(data.train, data.images, data.symmetry, data.seed, best_device(), blemishes)
        objective = model.objective()
        training = Training(objective, BatchLoader(sampler, objective, REUSE), schedule_for(self.start))
        checkpoint = Checkpoint(model, self.start.manifest.changed(anomaly=True))
        return Draft(checkpoint, StepDetails(trained_on=len(data.train)), training)

    def finish(self, draft: Draft, data: TrainingSet) -> Draft:
        model, predictor = cast(GridDetector, draft.checkpoint.model), draft.checkpoint.predictor()
        scores = [float(predictor.run(predictor.read(board.image))[1].max()) for board in data.validation]
        highest = float(np.quantile(scores, PASSING_SHARE, method="higher").clip(1e-9, 1))
        threshold = max(model.min_threshold, highest / (highest + (1 - highest) * math.exp(-HEADROOM)))
        checkpoint = Checkpoint(model, draft.checkpoint.manifest.changed(thresholds={UNKNOWN: threshold}))
        details = StepDetails(held_out=tuple(round(each, 4) for each in scores), caught=_caught(model, data, threshold))
        return Draft(checkpoint, draft.details | details)


@torch.no_grad()
def _caught(model: GridDetector, data: TrainingSet, threshold: float) -> float:
    """Paint blemishes on the held-out boards, and return the share that reach the threshold."""
    sampler, hits = BlemishSampler(data.validation, data.images, data.symmetry, 0, torch.device("cpu"), 1), []
    for batch in map(sampler, range(TRIAL_BATCHES)):
        assert batch.targets.masks is not None
        blemished = batch.targets.masks.flatten(1).any(dim=1)
        hits += (model(batch.pixels).sigmoid().amax(dim=(1, 2, 3)) >= threshold)[blemished].tolist()
    return round(sum(hits) / max(1, len(hits)), 3)

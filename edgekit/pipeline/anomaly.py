"""The `anomaly` stage of the methods that train: learn good boards, then set the threshold on the held-out ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import torch

from edgekit.anomaly.grid import GridDetector
from edgekit.anomaly.limit import steady_limit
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
EXPECTED_SPREAD = 0.3  # Of the highest logits of good pictures.
TRIAL_BATCHES = 4


@dataclass(frozen=True)
class Anomaly(Stage):
    command = "anomaly"

    def prepare(self, data: TrainingSet, folder: Path) -> Draft:
        model = cast(GridDetector, self.start.model)
        blemishes = MAX_BLEMISHES if model.learns_blemishes else 0
        sampler = BlemishSampler(data.train, data.images, data.symmetry, data.seed, best_device(), blemishes)
        objective = model.objective()
        training = Training(
            objective, BatchLoader(sampler, objective, REUSE), model.schedule or schedule_for(self.start)
        )
        checkpoint = Checkpoint(model, self.start.manifest.changed(anomaly=True))
        return Draft(checkpoint, StepDetails(trained_on=len(data.train)), training)

    def finish(self, draft: Draft, data: TrainingSet) -> Draft:
        model, predictor = cast(GridDetector, draft.checkpoint.model), draft.checkpoint.predictor()
        scores = [float(predictor.run(predictor.read(board.image))[1].max()) for board in data.validation]
        limit = steady_limit(torch.tensor(scores).logit(1e-7).tolist(), len(scores), EXPECTED_SPREAD)
        threshold = max(model.min_threshold, torch.tensor(limit.score).sigmoid().item())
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

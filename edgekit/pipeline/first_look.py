"""Giving a finished student a first look: training its scout, and finding how much it has time to look at."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgekit.bench.subjects import Timed
from edgekit.bench.timing import interleaved
from edgekit.checkpoint import Checkpoint
from edgekit.core.manifest import FirstLook
from edgekit.export.relabel import with_manifest
from edgekit.export.to_onnx import to_onnx
from edgekit.loading import load, with_first_look
from edgekit.pipeline.board_timing import TimingBoards
from edgekit.pipeline.quantize import calibrated
from edgekit.pipeline.stage import Draft
from edgekit.pipeline.train import Train, sample_batches
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.predictor import Predictor
from edgekit.students.scout import Scout

# With a higher threshold, a scout would skip places that it takes for likely defects. A model is then too slow.
LOWEST_THRESHOLD, HIGHEST_THRESHOLD = 0.05, 0.3
THRESHOLDS_TRIED = 6  # In each of two rounds.


@dataclass(frozen=True)
class TrainScout(Train):
    """Its scores only choose places, so calibration is enough for INT8."""

    def finish(self, draft: Draft, data: TrainingSet) -> Draft:
        return draft._replace(checkpoint=calibrated(draft.checkpoint, sample_batches(draft.checkpoint, data)))


def new_scout(data: TrainingSet) -> Checkpoint:
    scout = data.new_detector(Scout.family, Scout())
    return Checkpoint(scout.model, scout.manifest.changed(classes=("anything",)))


def fit_first_look(model: Path, scout: Checkpoint, boards: TimingBoards, max_ms: float) -> bytes:
    """Return an ONNX file with the scout in it, at the lowest threshold at which a typical board takes `max_ms`."""
    brief = scout.manifest.changed(trained_on=None, pictures=None)
    graph = base64.b64encode(to_onnx(Checkpoint(scout.model, brief)).SerializeToString()).decode()
    with load(model, threads=1) as whole:
        wanted = whole.manifest.preprocessing
        for_both = wanted.model_copy(update={"multiple": max(wanted.multiple, scout.model.multiple)})

        def fields(threshold: float) -> dict[str, Any]:
            return {"preprocessing": for_both, "first_look": FirstLook(scout=graph, threshold=threshold)}

        def call(threshold: float) -> Timed:
            manifest = whole.manifest.changed(**fields(threshold))
            return boards.call(Predictor(with_first_look(whole.runner, manifest, model, 1), manifest))

        low, high = LOWEST_THRESHOLD, HIGHEST_THRESHOLD
        for _ in range(2):
            thresholds = np.geomspace(low, high, THRESHOLDS_TRIED).round(4).tolist()
            times = interleaved(list(map(call, thresholds)), boards.seconds_at(max_ms))
            low, high = _around_limit(thresholds, [each.p50_ms for each in times], max_ms)
    return with_manifest(model, **fields(high))


def _around_limit(thresholds: Sequence[float], times: Sequence[float], max_ms: float) -> tuple[float, float]:
    """Return the threshold before the first that fits, and that one. If none fits, the last takes its place."""
    first = next((index for index, ms in enumerate(times) if ms <= max_ms), len(times) - 1)
    return thresholds[max(0, first - 1)], thresholds[first]

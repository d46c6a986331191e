"""Choosing the input scale, the student and its pruning together, so that `predict` fits a cycle time."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import torch
from pydantic import PositiveFloat

from edgekit.bench.subjects import whole
from edgekit.bench.timing import interleaved
from edgekit.checkpoint import spec_named
from edgekit.compress.calibrate import calibrate
from edgekit.compress.int8 import add_quantizers
from edgekit.core.errors import GateError
from edgekit.core.images import read_image, tiled
from edgekit.core.manifest import Record
from edgekit.data.dataset import box_lengths
from edgekit.export.to_onnx import to_onnx
from edgekit.pipeline.preprocessing import SMALL_BOX
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.ort import OrtRunner
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.preprocess import Preprocessor

MOST_PRUNING = 1.7  # Beyond this speed-up, a smaller student or a smaller input costs less accuracy.
PRUNING_MARGIN = 1.1  # Pruning is timed in float, and gains a little less in INT8.
SMALLEST_BOX = 6  # Pixels, after shrinking.
TIMING_SECONDS = 0.3


class Timing(Record):
    """Milliseconds on one thread of this machine."""

    shrinking: float
    network: float  # All the rest of `predict`.


class CyclePlan(Record):
    max_ms: PositiveFloat
    student: str
    scale: int
    speedup: float | None  # For pruning, if that is needed.
    shrinking_ms: float


def plan_for(
    max_ms: float, students: Sequence[str], scale: int, small_box: float | None, timed: Callable[[str, int], Timing]
) -> CyclePlan:
    """Return the first choice that fits, in the order in which they are likely to keep accuracy.

    students: the most accurate first.
    scale: the one that training would use anyway.
    small_box: the length of nearly the smallest boxes in the original images, or None if the scale must stay.
    """
    harmless, largest = (max(scale, int((small_box or 0) / side)) for side in (SMALL_BOX, SMALLEST_BOX))
    choices = [(student, each) for student in students for each in range(scale, harmless + 1)]
    choices += [(student, each) for each in range(harmless + 1, largest + 1) for student in students]
    fastest = math.inf
    for student, each in choices:
        ms = timed(student, each)
        best = ms.shrinking + ms.network * PRUNING_MARGIN / MOST_PRUNING
        if best <= max_ms:
            needed = ms.network / (max_ms - ms.shrinking)
            speedup = round(needed * PRUNING_MARGIN, 2) if needed > 1 else None
            return CyclePlan(max_ms=max_ms, student=student, scale=each, speedup=speedup, shrinking_ms=ms.shrinking)
        fastest = min(fastest, best)
    raise GateError(
        f"no model that can still see these defects fits {max_ms:g} ms on one thread of this machine. "
        f"The fastest would take about {fastest:.1f} ms. Give a higher --max-ms, or pictures of a smaller area"
    )


def cycle_plan(max_ms: float, students: Sequence[str], data: TrainingSet, may_shrink: bool) -> CyclePlan:
    """Time untrained students on a picture of the usual size. Their weights make no difference to the time."""
    wanted, train = data.preprocessing, data.dataset.split("train")
    size = wanted.usual_size[0] * wanted.scale, wanted.usual_size[1] * wanted.scale
    picture = tiled(read_image(train[0].image), size)

    @cache
    def untrained(student: str) -> Predictor:
        checkpoint = data.new_detector(student, spec_named(student))
        add_quantizers(checkpoint.model)
        calibrate(checkpoint.model, [torch.randint_like(checkpoint.blank_input(), 255)])
        manifest = checkpoint.manifest.changed(
            preprocessing=checkpoint.manifest.preprocessing.model_copy(update={"scale": 1})
        )
        return Predictor(OrtRunner(to_onnx(checkpoint).SerializeToString(), student, 1), manifest)

    def timed(student: str, scale: int) -> Timing:
        shrink, model = Preprocessor(wanted.channels, scale).pixels, untrained(student)
        shrunk = shrink(picture)
        predict = partial(model.predict, shrunk, shrunk if wanted.golden else None, min_score=1)
        times = interleaved([whole(partial(shrink, picture)), whole(predict)], TIMING_SECONDS)
        return Timing(shrinking=times[0].p50_ms, network=times[1].p50_ms)

    small_box = float(np.quantile(box_lengths(train), 0.05)) if may_shrink else None
    return plan_for(max_ms, students, wanted.scale, small_box, timed)

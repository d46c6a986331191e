"""Choosing the input scale, the student and its pruning together, so that `predict` fits a cycle time."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from pydantic import PositiveFloat

from edgekit.bench.subjects import whole
from edgekit.bench.timing import interleaved
from edgekit.checkpoint import spec_named
from edgekit.core.errors import GateError
from edgekit.core.images import read_image, tiled
from edgekit.core.manifest import Record
from edgekit.data.dataset import box_lengths
from edgekit.export.to_onnx import to_onnx
from edgekit.pipeline.preprocessing import SMALL_BOX
from edgekit.pipeline.speedup import highest_int8_speedup, int8_form
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.ort import OrtRunner
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.preprocess import Preprocessor

MOST_PRUNING = 1.7  # Beyond this speed-up, a smaller student or a smaller input costs less accuracy.
MARGIN = 1.08  # For merging boxes, of which an untrained model finds none.
SMALLEST_BOX = 6  # Pixels, after shrinking.
TIMING_SECONDS = 0.3


class Timing(Record):
    """Milliseconds on one thread of this machine."""

    shrinking: float
    network: float  # All the rest of `predict`.
    highest_speedup: float  # By pruning. A narrow student has few channels to spare.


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
        best = ms.shrinking + ms.network * MARGIN / min(MOST_PRUNING, ms.highest_speedup)
        if best <= max_ms:
            needed = round(ms.network * MARGIN / (max_ms - ms.shrinking), 2)
            speedup = needed if needed > 1 else None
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
    def untrained(student: str) -> tuple[Predictor, float]:
        checkpoint = data.new_detector(student, spec_named(student))
        manifest = checkpoint.manifest.changed(
            preprocessing=checkpoint.manifest.preprocessing.model_copy(update={"scale": 1})
        )
        runner = OrtRunner(to_onnx(int8_form(checkpoint)).SerializeToString(), student, 1)
        return Predictor(runner, manifest), highest_int8_speedup(checkpoint)

    def timed(student: str, scale: int) -> Timing:
        shrink, (model, speedup) = Preprocessor(wanted.channels, scale).pixels, untrained(student)
        shrunk = shrink(picture)
        predict = partial(model.predict, shrunk, shrunk if wanted.golden else None, min_score=1)
        times = interleaved([whole(partial(shrink, picture)), whole(predict)], TIMING_SECONDS)
        return Timing(shrinking=times[0].p50_ms, network=times[1].p50_ms, highest_speedup=speedup)

    small_box = float(np.quantile(box_lengths(train), 0.05)) if may_shrink else None
    return plan_for(max_ms, students, wanted.scale, small_box, timed)

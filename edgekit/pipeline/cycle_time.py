"""Choosing the input scale, the student, its pruning and a first look together, so that `predict` fits a cycle time."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat

from edgekit.bench.subjects import bare, whole
from edgekit.bench.timing import interleaved
from edgekit.checkpoint import Checkpoint, spec_named
from edgekit.core.errors import GateError
from edgekit.core.images import read_image, tiled
from edgekit.core.manifest import Record
from edgekit.data import Sample
from edgekit.data.dataset import box_lengths
from edgekit.export.to_onnx import to_onnx
from edgekit.pipeline.first_look import new_scout
from edgekit.pipeline.preprocessing import SMALL_BOX, small_box_length
from edgekit.pipeline.speedup import highest_int8_speedup, int8_form
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.first_look import window_side
from edgekit.runtime.ort import OrtRunner
from edgekit.runtime.preprocess import Preprocessor
from edgekit.runtime.tiles import batch_of
from edgekit.students.scout import TOP_STRIDE

MOST_PRUNING = 1.7  # Beyond this speed-up, a smaller student or a smaller input costs less accuracy.
MARGIN = 1.08  # For the work on the network's outputs.
SMALLEST_BOX = 6  # Pixels, after shrinking.
WINDOWS_PER_BOX = 4  # A first look opens about two. Cutting them out and merging their boxes costs as much again.
LOOKING_ROOM = 1.5  # With a first look, the student is pruned further than it must be, for time to look at more places.
TIMING_SECONDS = 0.3


class Choice(NamedTuple):
    student: str
    scale: int
    first_look: bool


class Timing(Record):
    """Milliseconds on one thread of this machine."""

    fixed: float  # Shrinking, aligning and any scout, which pruning does not shorten.
    network: float
    highest_speedup: float  # By pruning. A narrow student has few channels to spare.


class CyclePlan(Record):
    max_ms: PositiveFloat
    student: str
    scale: int
    first_look: bool
    speedup: float | None  # For pruning, if that is needed.

    def __str__(self) -> str:
        pruned = f", pruned to {self.speedup:g} times its speed" if self.speedup else ""
        shrunk = f", on pictures at 1/{self.scale} of their size" if self.scale > 1 else ""
        look = " It will look only at the places that a much smaller network finds suspicious." * self.first_look
        return f"To fit {self.max_ms:g} ms, the student will be {self.student}{pruned}{shrunk}.{look}"


def plan_for(
    max_ms: float, students: Sequence[str], scale: int, small_box: float | None, timed: Callable[[Choice], Timing]
) -> CyclePlan:
    """Return the first choice that fits, in the order in which they are likely to keep accuracy.

    students: the most accurate first.
    scale: the one that training would use anyway.
    small_box: the length of nearly the smallest boxes in the original images, or None if the scale must stay.
    """
    harmless, largest = (max(scale, int((small_box or 0) / side)) for side in (SMALL_BOX, SMALLEST_BOX))
    models = [(student, look) for student in students for look in (False, True)]
    choices = [Choice(student, each, look) for student, look in models for each in range(scale, harmless + 1)]
    choices += [Choice(student, each, look) for each in range(harmless + 1, largest + 1) for student, look in models]
    fastest = math.inf
    for choice in choices:
        ms = timed(choice)
        most = min(MOST_PRUNING, ms.highest_speedup)
        best = ms.fixed + ms.network * MARGIN / most
        if best <= max_ms:
            room = LOOKING_ROOM if choice.first_look else 1
            needed = round(min(most, room * ms.network * MARGIN / (max_ms - ms.fixed)), 2)
            return CyclePlan(max_ms=max_ms, speedup=needed if needed > 1 else None, **choice._asdict())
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
    scout = cache(lambda: _runner(new_scout(data)))

    @cache
    def untrained(student: str) -> tuple[OrtRunner, int, float]:
        checkpoint = data.new_detector(student, spec_named(student))
        return _runner(checkpoint), checkpoint.model.multiple, highest_int8_speedup(checkpoint)

    def timed(choice: Choice) -> Timing:
        network, multiple, speedup = untrained(choice.student)
        preprocessor = Preprocessor(wanted.channels, choice.scale, wanted.aligns)
        prepare = partial(preprocessor, picture, picture if wanted.golden else None)
        multiple = max(multiple, TOP_STRIDE) if choice.first_look else multiple
        pixels = batch_of([prepare().pixels], multiple)
        calls = [whole(prepare), bare(network, pixels)]
        if choice.first_look:
            windows = _likely_windows([sample.shrunk(choice.scale) for sample in train], multiple, pixels)
            calls[1:] = bare(scout(), pixels), bare(network, windows)
        *fixed, last = (each.p50_ms for each in interleaved(calls, TIMING_SECONDS))
        return Timing(fixed=sum(fixed), network=last, highest_speedup=speedup)

    small_box = small_box_length(train) if may_shrink else None
    return plan_for(max_ms, students, wanted.scale, small_box, timed)


def _runner(untrained: Checkpoint) -> OrtRunner:
    return OrtRunner(to_onnx(int8_form(untrained)).SerializeToString(), untrained.manifest.architecture.name, 1)


def _likely_windows(samples: Sequence[Sample], multiple: int, pixels: np.ndarray) -> np.ndarray:
    """Return a batch with as many pixels as a first look would pass on from a typical defective picture."""
    windows = [window_side(length, multiple) for length in box_lengths(samples)]
    area = WINDOWS_PER_BOX * np.square(windows).sum() / sum(bool(len(sample.labels)) for sample in samples)
    side = min(windows)
    batch = np.zeros((math.ceil(area / side**2), side, side, pixels.shape[3]), np.uint8)
    return min(batch, pixels, key=np.size)

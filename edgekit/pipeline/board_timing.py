"""Timing `predict` on validation boards. With a first look, the time depends on what a board shows."""

from itertools import cycle

from edgekit.bench.subjects import Timed, whole
from edgekit.core.images import ImageLike, decode
from edgekit.core.manifest import Preprocessing
from edgekit.data import Sample
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.predictor import Predictor

MAX_BOARDS, HELD_PIXELS = 100, 10**8  # They are held in memory.
SHORTEST_SECONDS, LONGEST_SECONDS = 0.3, 3


class TimingBoards:
    def __init__(self, data: TrainingSet) -> None:
        wanted, samples = data.preprocessing, data.validation
        count = min(MAX_BOARDS, max(1, HELD_PIXELS // max(sample.size[0] * sample.size[1] for sample in samples)))
        self._inputs = [line_inputs(each, wanted) for each in samples[:: 1 + (len(samples) - 1) // count]]
        self._data = data

    def call(self, model: Predictor) -> Timed:
        """Return a call that takes the next board each time."""
        camera, inputs = self._data.camera_for(model), cycle(self._inputs)
        return whole(lambda: camera.predict(*next(inputs)))

    def seconds_at(self, ms: float) -> float:
        """Return how long to time a model of about that speed, so that it meets every board."""
        return min(max(1.2 * ms * len(self._inputs) / 1000, SHORTEST_SECONDS), LONGEST_SECONDS)


def line_inputs(sample: Sample, wanted: Preprocessing) -> tuple[ImageLike, ImageLike | None]:
    """Return the picture in memory, and any golden board. One that is aligned stays a file, and is prepared once."""
    golden = sample.golden if wanted.golden else None
    return decode(sample.image), decode(golden) if golden and not wanted.aligns else golden

"""Timing `predict` on validation boards. With a first look, the time depends on what a board shows."""

from itertools import cycle

from edgekit.bench.subjects import Timed, whole
from edgekit.core.images import decode
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.predictor import Predictor

MAX_BOARDS, MAX_PIXELS = 100, 10**8  # They are held in memory.
SHORTEST_SECONDS, LONGEST_SECONDS = 0.3, 3


class TimingBoards:
    def __init__(self, data: TrainingSet) -> None:
        wanted, samples = data.preprocessing, data.validation
        count = min(MAX_BOARDS, max(1, MAX_PIXELS // max(sample.size[0] * sample.size[1] for sample in samples)))
        # A golden board that is aligned is prepared once for its file, as on a line. Any other comes with each picture.
        self._pairs = [
            (decode(each.image), each.golden if wanted.aligns or not each.golden else decode(each.golden))
            for each in samples[:: 1 + (len(samples) - 1) // count]
        ]
        self._data = data

    def call(self, model: Predictor) -> Timed:
        """Return a call that takes the next board each time."""
        camera, pairs = self._data.camera_for(model), cycle(self._pairs)
        uses_golden = model.manifest.preprocessing.golden

        def predict() -> None:
            image, golden = next(pairs)
            camera.predict(image, golden if uses_golden else None)

        return whole(predict)

    def seconds_at(self, ms: float) -> float:
        """Return how long to time a model of about that speed, so that it meets every board."""
        return min(max(1.2 * ms * len(self._pairs) / 1000, SHORTEST_SECONDS), LONGEST_SECONDS)

"""From an image to its detections, the same way for every back end."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from edgekit.core.boxes import Detections, clip, sides
from edgekit.core.console import track
from edgekit.core.errors import EdgekitError
from edgekit.core.images import ImageLike, model_input, pad
from edgekit.core.manifest import Manifest
from edgekit.core.masks import Masks
from edgekit.runtime.nms import suppress
from edgekit.runtime.runner import Runner

DEFAULT_THRESHOLD = 0.3

Item = TypeVar("Item")
Result = TypeVar("Result")


class Predictor:
    workers = 1  # Images that `map` works on at once.

    def __init__(self, runner: Runner, manifest: Manifest) -> None:
        self.runner = runner
        self.manifest = manifest
        self.classes = manifest.classes
        stored = [manifest.thresholds.get(name, DEFAULT_THRESHOLD) for name in self.classes]
        self.thresholds = np.array(stored, np.float32)

    def predict(
        self,
        image: ImageLike,
        golden: ImageLike | None = None,
        *,
        min_score: float | None = None,
        limit: int | None = None,
    ) -> Detections:
        """Return what is found in a file or a uint8 array (H×W grey or H×W×3 RGB) of any size.

        golden: the same board without defects, for a model that was trained with them.
        min_score: takes the place of the model's stored thresholds.
        limit: keep only so many of the most confident detections.
        """
        pixels = self.read(image, golden)
        return self.finish(self.run(pixels), pixels, min_score=min_score, limit=limit)

    def read(self, image: ImageLike, golden: ImageLike | None = None) -> np.ndarray:
        wanted = self.manifest.preprocessing
        if wanted.golden and golden is None:
            raise EdgekitError("this model was trained with golden boards; give one with --golden or golden=")
        if golden is not None and not wanted.golden:
            raise EdgekitError("this model was trained without golden boards, so it cannot use one")
        return model_input(image, golden, wanted.channels)

    def batch(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """Return the network's input for images of one size."""
        return np.stack([pad(pixels, self.manifest.preprocessing.multiple) for pixels in images])

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Return the network's outputs for one image."""
        return [output[0] for output in self.runner.run(self.batch([pixels]))]

    def finish(
        self,
        outputs: Sequence[np.ndarray],
        pixels: np.ndarray,
        *,
        min_score: float | None = None,
        limit: int | None = None,
    ) -> Detections:
        """Turn the network's outputs for one image, `pixels` before padding, into detections."""
        boxes, scores, *grids = outputs
        # NaN passes no threshold, so a broken model would otherwise call every board good.
        if not np.isfinite(scores.max() + boxes.max()):
            raise EdgekitError("the model's output is not finite; its weights are damaged or it overflowed")
        kept, size = suppress(boxes, scores, self.thresholds_for(min_score), limit), (pixels.shape[1], pixels.shape[0])
        masks = Masks(grids[0][kept.cells], boxes[kept.cells], size) if grids else None
        found = Detections(clip(kept.boxes, *size), kept.scores, kept.labels, self.classes, masks)
        return found.select(sides(found.boxes).min(axis=1) > 0)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], title: str) -> list[Result]:
        """Return the results of work that uses this predictor, in order."""
        pool = ThreadPoolExecutor(self.workers)
        try:
            results = pool.map(work, items) if self.workers > 1 else map(work, items)
            return [result for _, result in zip(track(items, title), results, strict=True)]
        finally:
            pool.shutdown(cancel_futures=True)

    def thresholds_for(self, min_score: float | None) -> np.ndarray:
        if min_score is None:
            return self.thresholds
        if not 0 <= min_score <= 1:
            raise EdgekitError(f"the minimum score must be from 0 to 1, got {min_score}")
        return np.full_like(self.thresholds, min_score)

    def close(self) -> None:
        self.runner.close()

    def __enter__(self) -> "Predictor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""From an image to its detections, the same way for every back end."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar, overload

import numpy as np

from edgekit.core.boxes import Detections, clip, sides
from edgekit.core.console import track
from edgekit.core.errors import EdgekitError
from edgekit.core.images import ImageLike, Size
from edgekit.core.manifest import Manifest
from edgekit.core.masks import Masks
from edgekit.runtime.nms import OWN_MERGING, Merging, suppress
from edgekit.runtime.preprocess import OTHER_SCALE, Frame, Preprocessor
from edgekit.runtime.runner import Limits, Runner
from edgekit.runtime.tiles import run_images
from edgekit.runtime.unknown import clear_score, regions

DEFAULT_THRESHOLD = 0.3
SCALES = (0.125, 16)
ANY_RUNNER = Limits()

Images = list[Any] | tuple[ImageLike, ...]  # A list of paths is no list of any kind of image to a type checker.
Item = TypeVar("Item")
Result = TypeVar("Result")


class Predictor:
    workers = 1  # Images that `map` works on at once.

    def __init__(
        self, runner: Runner, manifest: Manifest, limits: Limits = ANY_RUNNER, merging: Merging = OWN_MERGING
    ) -> None:
        self.runner, self.manifest, self.limits, self.merging = runner, manifest, limits, merging
        self.classes = manifest.classes
        stored = [manifest.thresholds.get(name, DEFAULT_THRESHOLD) for name in self.classes]
        self.thresholds = np.array(stored, np.float32)
        self.preprocessor = Preprocessor.of(manifest.preprocessing)

    @property
    def fail_score(self) -> float:
        """A finding with a lower score only sends a board for review."""
        return clear_score(float(self.thresholds[0])) if self.manifest.anomaly else self.manifest.fail_score

    def for_camera(self, scale: float | None = None, bit_depth: int | None = None) -> "Predictor":
        """Return a view of this model, which shares its network, for another camera. None keeps this one's setting.

        scale: how many times as large things appear as in the training images.
        """
        if scale is not None and not SCALES[0] <= scale <= SCALES[1]:
            raise EdgekitError(f"the scale must be from {SCALES[0]} to {SCALES[1]}, got {scale}")
        other = copy.copy(self)
        other.preprocessor = self.preprocessor.for_camera(
            scale and scale * self.manifest.preprocessing.scale, bit_depth
        )
        return other

    @overload
    def predict(
        self,
        image: ImageLike,
        golden: ImageLike | None = ...,
        *,
        min_score: float | None = ...,
        limit: int | None = ...,
    ) -> Detections: ...
    @overload
    def predict(
        self,
        image: Images,
        golden: ImageLike | Images | None = ...,
        *,
        min_score: float | None = ...,
        limit: int | None = ...,
    ) -> list[Detections]: ...

    def predict(
        self,
        image: ImageLike | Images,
        golden: ImageLike | Images | None = None,
        *,
        min_score: float | None = None,
        limit: int | None = None,
    ) -> Detections | list[Detections]:
        """Return what is found in an image of any size, or in each one of a list.

        image: a path, an image file's bytes, a PIL image, or an array (H×W grey or H×W×3 RGB).
        golden: the same board without defects, for a model that was trained with them; or one for each image.
        min_score: takes the place of the model's stored thresholds.
        limit: keep only so many of the most confident detections.
        """
        images = image if isinstance(image, list | tuple) else [image]
        goldens = golden if isinstance(golden, list | tuple) else [golden] * len(images)
        if len(goldens) != len(images):
            raise EdgekitError(
                f"got {len(images)} images and {len(goldens)} golden boards; give one in all, or one for each image"
            )
        found = []
        for start in range(0, len(images), self.limits.batch):
            batch = slice(start, start + self.limits.batch)
            frames = list(map(self.read, images[batch], goldens[batch]))
            for each, frame, outputs in zip(images[batch], frames, self.run_batch(frames), strict=True):
                found.append(replace(self.finish(outputs, frame.size, min_score=min_score, limit=limit), image=each))
        return found if isinstance(image, list | tuple) else found[0]

    def read(self, image: ImageLike, golden: ImageLike | None = None) -> Frame:
        wanted = self.manifest.preprocessing
        if wanted.golden and golden is None:
            raise EdgekitError("this model was trained with golden boards; give one with --golden or golden=")
        if golden is not None and not wanted.golden:
            raise EdgekitError("this model was trained without golden boards, so it cannot use one")
        return self.preprocessor(image, golden)

    def run(self, frame: Frame) -> list[np.ndarray]:
        """Return the network's outputs, with the boxes in pixels of the image as it was given."""
        return self.run_batch([frame])[0]

    def run_batch(self, frames: Sequence[Frame]) -> list[list[np.ndarray]]:
        """As `run`, for as many frames as the back end takes at once."""
        pixels = [frame.pixels for frame in frames]
        outputs = run_images(self.runner, self.limits, pixels, self.manifest.preprocessing.multiple)
        return [
            [boxes if frame.scale == 1 else boxes * frame.scale, *others]
            for frame, (boxes, *others) in zip(frames, outputs, strict=True)
        ]

    def finish(
        self, outputs: Sequence[np.ndarray], size: Size, *, min_score: float | None = None, limit: int | None = None
    ) -> Detections:
        """Turn the network's outputs for one image into detections."""
        boxes, scores, *grids = outputs
        if scores.shape[1] != len(self.classes):
            raise EdgekitError(f"the model scores {scores.shape[1]} classes, and its manifest has {len(self.classes)}")
        thresholds = self.thresholds_for(min_score)
        if self.manifest.anomaly:
            kept = regions(boxes, scores, thresholds[0], size)
        else:
            kept = suppress(boxes, scores, thresholds, limit, self.merging)
        masks = Masks(grids[0][kept.cells], boxes[kept.cells], size) if grids else None
        found = Detections(clip(kept.boxes, *size), kept.scores, kept.labels, self.classes, masks)
        return found.select(sides(found.boxes).min(axis=1) > 0)

    def scale_doubt(self, size: Size) -> str | None:
        """Say if an image's size suggests another magnification than that of training."""
        wanted = self.manifest.preprocessing
        sides_now = np.sort(size) / self.preprocessor.scale
        to_usual, to_largest = (sides_now / np.sort(each) for each in (wanted.usual_size, wanted.largest_size))
        if to_largest.min() <= OTHER_SCALE and to_usual.max() >= 1 / OTHER_SCALE**2:
            return None
        ratio = np.sqrt(to_usual.prod())
        return (
            f"its sides are {ratio:.2f} times those of the usual training image. Give the magnification with --scale, "
            "such as 2 if things look twice as large, or 1 if it only shows more or less of the board"
        )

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

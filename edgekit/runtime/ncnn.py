"""The NCNN back end, for ARM boards."""

import tempfile
from functools import lru_cache
from pathlib import Path

import ncnn
import numpy as np

from edgekit.core.errors import EdgekitError
from edgekit.core.manifest import Shift
from edgekit.runtime.cores import usable_cores
from edgekit.runtime.ncnn_file import LAYERS, WEIGHTS, NcnnModel
from edgekit.runtime.runner import INPUT


class NcnnRunner:
    runtime = "ncnn"

    def __init__(self, model: NcnnModel, source: object, threads: int | None = None) -> None:
        self._header, self._source, self._net = model.header, source, ncnn.Net()
        options, halves = self._net.opt, model.header.manifest.precision != "fp32"
        options.num_threads, options.use_vulkan_compute = threads or usable_cores(), False
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = halves
        options.use_bf16_storage = False  # It is too coarse for a box's edges.
        # From files, since NCNN goes on pointing into any memory that it has loaded weights from.
        with tempfile.TemporaryDirectory() as folder:
            layers, weights = Path(folder, LAYERS), Path(folder, WEIGHTS)
            layers.write_bytes(model.layers)
            weights.write_bytes(model.weights)
            if self._net.load_param(str(layers)) or self._net.load_model(str(weights)):
                raise EdgekitError(f"{source} is not a usable NCNN model")

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        return [np.stack(each) for each in zip(*map(self._run_one, pixels), strict=True)]

    def close(self) -> None:
        self._net = None

    def _run_one(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        planes, strides = pixels.transpose(2, 0, 1).astype(np.float32, order="C"), self._header.strides
        with self._net.create_extractor() as extractor:
            extractor.input(INPUT, ncnn.Mat(planes).clone())  # NCNN crashes on memory that it does not own.
            offsets, scores = (
                np.hstack([self._extract(extractor, f"{name}{stride}") for stride in strides])
                for name in ("offsets", "scores")
            )
        return (offsets + _centres(*planes.shape[1:], strides, self._header.manifest.label_shift)).T, scores.T

    def _extract(self, extractor: "ncnn.Extractor", name: str) -> np.ndarray:
        failed, grid = extractor.extract(name)
        if failed:
            raise EdgekitError(f"{self._source} failed to compute {name}, with NCNN's error {failed}")
        return np.array(grid).reshape(grid.c, -1)


@lru_cache(maxsize=8)
def _centres(height: int, width: int, strides: tuple[int, ...], shift: Shift) -> np.ndarray:
    """Return the (4, cells) x, y, x and y of every cell, finest level first, row by row."""
    levels = [(np.mgrid[: height // each, : width // each][::-1].reshape(2, -1) + 0.5) * each for each in strides]
    return np.tile(np.hstack(levels) + np.reshape(shift, (2, 1)), (2, 1)).astype(np.float32)

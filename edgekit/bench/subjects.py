"""Any model as something to benchmark: its size, and one timed call."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgekit.core.images import Size, round_up, tiled, to_pixels
from edgekit.core.manifest import Precision
from edgekit.export.size import count_gflops, count_params
from edgekit.loading import open_model, with_first_look
from edgekit.runtime.engine_file import Header
from edgekit.runtime.graph import concrete_shape, only_input, parse_onnx, precision_of, random_input
from edgekit.runtime.ncnn_file import NcnnHeader
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.preprocess import Preprocessor
from edgekit.runtime.runner import DEFAULT_SIZE, Runner
from edgekit.runtime.tiles import batch_of

Timed = Callable[[], tuple[float, float, float]]  # Seconds before, in and after the network.


class Workload(NamedTuple):
    shape: tuple[int, ...]  # Of the network's input.
    size: Size  # As asked for. A third-party model with a fixed input ignores it.
    call: Timed


class Subject:
    """An edgekit model is timed through all of `predict`. Of a third-party model, only the network is timed."""

    precision: Precision
    axes: list[int]  # Of a third-party model's input, with -1 for a dynamic axis.

    def __init__(self, path: Path, threads: int | None = None, runtime: str | None = None) -> None:
        self.path, self.default_size = path, DEFAULT_SIZE
        runner, self.manifest, self._content = open_model(path, threads, runtime)
        self.runner = with_first_look(runner, self.manifest, path, threads)
        self.bytes = sum(file.stat().st_size for file in (path.glob("*.safetensors") if path.is_dir() else [path]))
        if isinstance(self._content, bytes):
            self._graph = parse_onnx(self._content, path)
            self.precision, self.params = precision_of(self._graph), count_params(self._graph, path)
            self.axes, self.dtype = only_input(self._graph, path)
        elif isinstance(self._content, Header):
            header, profile = self._content, self._content.profile
            self.precision, self.params, self.dtype = header.precision, header.params, np.dtype(header.input_type)
            self.axes = [
                low if low == high else -1 for low, high in zip(profile.smallest, profile.largest, strict=True)
            ]
            if self.manifest and not profile.admits((1, *DEFAULT_SIZE, profile.usual[3])):
                self.default_size = (profile.usual[2], profile.usual[1])
        else:
            self.precision, self.params = self._content.manifest.precision, self._content.manifest.params

    def gflops(self, shape: tuple[int, ...]) -> float | None:
        """Return the GFLOPs per image for an input of that shape, if they can be known."""
        if isinstance(self._content, bytes):
            return count_gflops(self._graph, random_input(shape, self.dtype), self.path)
        if isinstance(self._content, Header):
            area_ratio = float(np.prod(shape[1:]) / np.prod(self._content.profile.usual[1:]))
            # An edgekit model is all convolutions, whose cost follows the area. Of another, that is not known.
            return self._content.gflops * area_ratio if self.manifest or area_ratio == 1 else None
        if isinstance(self._content, NcnnHeader):
            return self._content.gflops_per_pixel * shape[1] * shape[2]
        from edgekit.nn.runner import TorchRunner  # Only here is PyTorch known to be installed.

        assert isinstance(self.runner, TorchRunner)
        return self.runner.flops((1, *shape[1:])) / 1e9

    def workload(self, image: np.ndarray, size: Size | None, batch: int) -> Workload:
        size = size or self.default_size
        if self.manifest is None:
            prepared = random_input(concrete_shape(self.axes, batch, size), self.dtype)
            return Workload(prepared.shape, size, bare(self.runner, prepared))
        wanted, predictor = self.manifest.preprocessing, Predictor(self.runner, self.manifest)
        frame = tiled(to_pixels(image, wanted.channels), size)
        # The sizes asked for are the network's, and the image stands in for any golden board.
        predictor.preprocessor = Preprocessor(wanted.channels, 1, wanted.aligns, [frame] if wanted.references else [])
        golden = frame if wanted.golden else None

        def call() -> tuple[float, float, float]:
            started = time.perf_counter()
            frames = [predictor.read(frame, golden) for _ in range(batch)]
            pixels = batch_of([each.pixels for each in frames], wanted.multiple)
            prepared = time.perf_counter()
            outputs = self.runner.run(pixels)
            ran = time.perf_counter()
            for each, *its_outputs in zip(frames, *outputs, strict=True):
                predictor.finish(its_outputs, each.size)
            return prepared - started, ran - prepared, time.perf_counter() - ran

        width, height = (round_up(side, wanted.multiple) for side in size)
        return Workload((batch, height, width, wanted.planes), size, call)


def bare(runner: Runner, prepared: np.ndarray) -> Timed:
    """Return a call of the network alone."""
    return whole(lambda: runner.run(prepared))


def whole(work: Callable[[], object]) -> Timed:
    """Return a call whose time is not divided into parts."""

    def call() -> tuple[float, float, float]:
        started = time.perf_counter()
        work()
        return 0.0, time.perf_counter() - started, 0.0

    return call

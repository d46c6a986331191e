"""Any model as something to time: its size, and one call split into its parts."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgekit.core.images import round_up, tiled, to_pixels
from edgekit.core.manifest import Manifest, Precision
from edgekit.export.graph import concrete_shape, manifest_of, only_input, precision_of, random_input, read_onnx
from edgekit.export.size import count_gflops, count_params
from edgekit.loading import load, onnx_runner, runtime_for
from edgekit.runtime.engine_file import read_engine
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.preprocess import Preprocessor
from edgekit.runtime.runner import Runner
from edgekit.runtime.tiles import batch_of
from edgekit.runtime.trt import TensorRtRunner

DEFAULT_SIZE = (640, 640)

Timed = Callable[[], tuple[float, float, float]]  # Seconds before, in and after the network.


class Workload(NamedTuple):
    shape: tuple[int, ...]  # Of the network's input.
    size: tuple[int, int]  # As asked for. A foreign model with a fixed input does not follow it.
    call: Timed


class Subject(ABC):
    """Our own models are timed through all of `predict`; a foreign one is only its network."""

    runner: Runner
    manifest: Manifest | None
    precision: Precision
    params: int
    axes: list[int]  # Of a foreign model's input, with -1 for those left free.
    dtype: np.dtype
    default_size = DEFAULT_SIZE

    def __init__(self, path: Path) -> None:
        self.path = path
        self.bytes = sum(file.stat().st_size for file in (path.glob("*.safetensors") if path.is_dir() else [path]))

    @abstractmethod
    def gflops(self, shape: tuple[int, ...]) -> float | None:
        """Return the GFLOPs per image for an input of that shape, if they can be known."""

    def workload(self, image: np.ndarray, size: tuple[int, int] | None, batch: int) -> Workload:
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


class OnnxSubject(Subject):
    def __init__(self, path: Path, threads: int | None, runtime: str) -> None:
        super().__init__(path)
        self._model = read_onnx(path)
        self.axes, self.dtype = only_input(self._model, path)
        self.runner = onnx_runner(runtime)(self._model.SerializeToString(), path, threads)
        self.manifest = manifest_of(self._model, path)
        self.precision, self.params = precision_of(self._model), count_params(self._model, path)

    def gflops(self, shape: tuple[int, ...]) -> float:
        return count_gflops(self._model, random_input(shape, self.dtype), self.path)


class EngineSubject(Subject):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        engine = read_engine(path)
        self.runner = TensorRtRunner(engine, path)
        self._header = header = engine.header
        self.manifest, self.precision, self.params = header.manifest, header.precision, header.params
        limits = zip(header.profile.smallest, header.profile.largest, strict=True)
        self.axes, self.dtype = ([low if low == high else -1 for low, high in limits], np.dtype(header.input_type))
        _, height, width, *planes = header.profile.usual if header.manifest else (1, *DEFAULT_SIZE)
        if not header.profile.admits((1, *DEFAULT_SIZE, *planes)):
            self.default_size = (width, height)

    def gflops(self, shape: tuple[int, ...]) -> float | None:
        usual = self._header.profile.usual
        if self.manifest is None and shape[1:] != usual[1:]:
            return None
        return self._header.gflops * float(np.prod(shape[1:]) / np.prod(usual[1:]))  # Convolutions scale with area.


class CheckpointSubject(Subject):
    def __init__(self, path: Path, threads: int | None) -> None:
        super().__init__(path)
        predictor = load(path, threads=threads)
        self.runner, self.manifest = predictor.runner, predictor.manifest
        self.precision, self.params = self.manifest.precision, self.manifest.params

    def gflops(self, shape: tuple[int, ...]) -> float:
        from edgekit.nn.runner import TorchRunner  # Only here is PyTorch known to be installed.

        assert isinstance(self.runner, TorchRunner)
        return self.runner.flops((1, *shape[1:])) / 1e9


def open_subject(path: Path, threads: int | None = None, runtime: str | None = None) -> Subject:
    match runtime_for(path, runtime):
        case "pytorch":
            return CheckpointSubject(path, threads)
        case "tensorrt":
            return EngineSubject(path)
        case chosen:
            return OnnxSubject(path, threads, chosen)


def bare(runner: Runner, prepared: np.ndarray) -> Timed:
    """Return a call of the network alone."""

    def call() -> tuple[float, float, float]:
        started = time.perf_counter()
        runner.run(prepared)
        return 0.0, time.perf_counter() - started, 0.0

    return call

"""The TensorRT back end."""

import threading
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.runtime.cuda import Buffer, Cuda, CudaError, find_gpu
from edgekit.runtime.engine_file import Engine, Platform
from edgekit.runtime.trt_library import cleared_logger, import_tensorrt


class TensorRtRunner:
    """Runs an engine on its own stream. Buffers and the CUDA graph are kept while the input's shape stays."""

    runtime = "tensorrt"
    _runtime: Any
    _engine: Any
    _context: Any
    _config: Any = None  # Only TensorRT-RTX gets one, and then captures its own graphs.

    def __init__(self, engine: Engine, source: Path) -> None:
        self.header, self._source = engine.header, source
        self._trt = import_tensorrt(engine.header.platform.library)
        self._cuda = Cuda()
        self._logger = cleared_logger(self._trt)
        self._lock = threading.Lock()
        self._shape: tuple[int, ...] | None = None
        self._graph: Any = None
        self._plan_bytes = len(engine.plan)
        self._deserialise(engine.plan)
        # Freed last in, first out, by `close` or else when the runner is collected.
        resources, self._for_shape = ExitStack(), ExitStack()
        self._free = weakref.finalize(self, resources.close)
        # While a blocking stream is captured, the program's other threads cannot use the default stream.
        self._stream = self._cuda.StreamCreateWithFlags(self._cuda.api.cudaStreamNonBlocking)
        resources.callback(self._cuda.StreamDestroy, self._stream)
        resources.callback(self._for_shape.close)

    @property
    def uses_graph(self) -> bool:
        return self._graph is not None or self._config is not None

    @property
    def gpu_bytes(self) -> int:
        """What the weights, the activations and the buffers of the last shape take."""
        buffers = sum(buffer.size for buffer in (self._input, *self._outputs))
        return self._plan_bytes + self._engine.device_memory_size_v2 + buffers

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        with self._lock:
            if not self._free.alive:
                raise EdgekitError(f"{self._source} has been closed")
            if pixels.shape != self._shape:
                self._prepare(pixels.shape)
            np.copyto(self._input.array, pixels)
            if self._graph is not None:
                self._cuda.GraphLaunch(self._graph, self._stream)
            else:
                self._enqueue()
            self._cuda.StreamSynchronize(self._stream)
            return [output.array.copy() for output in self._outputs]  # The next call overwrites the buffers.

    def close(self) -> None:
        with self._lock:
            self._free()
            self._context = None  # Before its engine, and the engine before its runtime.
            self._config = None
            self._engine = None
            self._runtime = None

    def _deserialise(self, plan: bytes) -> None:
        gpu = find_gpu()
        if gpu is None:
            raise EdgekitError(f"{self._source} needs an NVIDIA GPU, and CUDA finds none; use the ONNX file here")
        built, here = self.header.platform, Platform.of(self._trt, gpu)
        changes = "; ".join(built.differences(here))
        advice = f"Rebuild it here with: {self.header.rebuild}"
        self._runtime = self._trt.Runtime(self._logger)
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            cause = f"it was built elsewhere ({changes})" if changes else self._logger.summary()
            raise EdgekitError(f"TensorRT cannot load {self._source}: {cause}. {advice}")
        if changes or not self.header.verified:
            doubt = (
                f"was built elsewhere ({changes})" if changes else "was never compared with the model it was built from"
            )
            say(f"warning: {self._source} {doubt}. {advice}")
        if hasattr(self._trt, "CudaGraphStrategy"):
            # It compiles faster kernels for a shape in the background. A graph of ours would keep the first ones.
            self._config = self._engine.create_runtime_config()
            self._config.cuda_graph_strategy = self._trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
            self._context = self._engine.create_execution_context(self._config)
        else:
            self._context = self._engine.create_execution_context()
        self._check(self._context is not None, "make an execution context")

    def _prepare(self, shape: tuple[int, ...]) -> None:
        profile = self.header.profile
        if not profile.admits(shape):
            raise EdgekitError(
                f"{self._source} takes inputs from {profile.smallest} to {profile.largest}, not {shape}. "
                f"Build it with another --batch, --min-size or --max-size; it was built with: {self.header.rebuild}"
            )
        self._shape, self._graph = None, None
        self._for_shape.close()
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        (fed,) = (name for name in names if self._engine.get_tensor_mode(name) == self._trt.TensorIOMode.INPUT)
        self._check(self._context.set_input_shape(fed, shape), f"take an input of shape {shape}")
        self._input = self._bind(fed)
        self._outputs = [self._bind(name) for name in names if name != fed]
        # The first call after a change of shape does set-up that must not be captured.
        self._input.array.fill(0)
        self._enqueue()
        self._cuda.StreamSynchronize(self._stream)
        self._graph = self._capture() if self._config is None else None
        self._shape = shape

    def _bind(self, name: str) -> Buffer:
        shape = tuple(self._context.get_tensor_shape(name))
        self._check(min(shape, default=1) > 0, f"tell the shape of {name!r} before running")
        dtype = np.dtype(self._trt.nptype(self._engine.get_tensor_dtype(name)))
        buffer = Buffer(self._cuda, shape, dtype, self._for_shape)
        self._check(self._context.set_tensor_address(name, buffer.device), f"bind {name!r}")
        return buffer

    def _enqueue(self) -> None:
        copy, kinds = self._cuda.MemcpyAsync, self._cuda.api.cudaMemcpyKind
        copy(self._input.device, self._input.host, self._input.size, kinds.cudaMemcpyHostToDevice, self._stream)
        self._check(self._context.execute_async_v3(int(self._stream)), "run")
        for output in self._outputs:
            copy(output.host, output.device, output.size, kinds.cudaMemcpyDeviceToHost, self._stream)

    def _capture(self) -> Any:
        """Return the copies and kernels as one CUDA graph, or None if this engine cannot be captured."""
        cuda = self._cuda
        with ExitStack() as captured:
            try:
                # Thread-local, so that CUDA calls in the program's other threads do not break the capture.
                cuda.StreamBeginCapture(self._stream, cuda.api.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal)
                try:
                    self._enqueue()
                finally:
                    graph = cuda.StreamEndCapture(self._stream)
                    captured.callback(cuda.GraphDestroy, graph)
                executable = cuda.GraphInstantiate(graph, 0)
            except CudaError:
                cuda.api.cudaGetLastError()  # Clears the error, which the plain path would otherwise inherit.
                return None
        self._for_shape.callback(cuda.GraphExecDestroy, executable)
        return executable

    def _check(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            raise CudaError(f"TensorRT could not {action} with {self._source}: {self._logger.summary()}")

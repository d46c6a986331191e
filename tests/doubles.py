"""Strict stand-ins for cuda-bindings and for TensorRT 10.3 or TensorRT-RTX, since CI has no GPU.

They take the documented arguments and no others, report failures as the real ones do (by return value),
defer work until the stream is synchronised, and assert on any misuse. Their "engine" is the ONNX graph
that was parsed, run by ONNX Runtime.
"""

import ctypes
import enum
import sys
from collections import Counter
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx

from edgekit.runtime.graph import inputs_of, only_input
from edgekit.runtime.ort import OrtRunner


class Status(enum.IntEnum):
    cudaSuccess = 0
    cudaErrorInsufficientDriver = 35
    cudaErrorNoDevice = 100
    cudaErrorUnknown = 999


class Stream:
    def __init__(self, blocking):
        self.queue, self.captured, self.blocking = [], None, blocking

    def __int__(self):
        return id(self)

    def submit(self, work):
        (self.queue if self.captured is None else self.captured).append(work)


class FakeCuda:
    cudaError_t = Status
    cudaMemcpyKind = enum.Enum("Kind", "cudaMemcpyHostToDevice cudaMemcpyDeviceToHost")
    cudaStreamCaptureMode = enum.Enum("Mode", "cudaStreamCaptureModeGlobal cudaStreamCaptureModeThreadLocal")

    cudaStreamNonBlocking = 1

    def __init__(self):
        self.gpu = (b"Orin", 8, 7)
        self.old_driver = None  # Its version, or 0 if there is no driver at all.
        self.failing = set()
        self.calls = Counter()
        self.live = {}  # Handle to (kind, contents).

    def __getattr__(self, name):
        """`cudaX` runs `_X` and puts the status first."""
        if not name.startswith("cuda"):
            raise AttributeError(name)
        body = getattr(self, f"_{name[4:]}")

        def call(*arguments):
            self.calls[name] += 1
            if name in self.failing:
                if name == "cudaStreamEndCapture":
                    arguments[0].captured = None
                return Status.cudaErrorUnknown, None
            if self.old_driver is not None and name != "cudaDriverGetVersion":
                return Status.cudaErrorInsufficientDriver, None
            if self.gpu is None:
                return Status.cudaErrorNoDevice, None
            return Status.cudaSuccess, *body(*arguments)

        return call

    def _make(self, kind, contents, handle=None):
        handle = handle or id(contents)
        self.live[handle] = kind, contents
        return handle

    def _allocate(self, kind, size):
        memory = ctypes.create_string_buffer(b"\xff" * size, size)
        return [self._make(kind, memory, ctypes.addressof(memory))]

    def _free(self, kind, handle):
        assert self.live.pop(int(handle))[0] == kind
        return []

    def get(self, kind, handle):
        assert self.live[int(handle)][0] == kind
        return self.live[int(handle)][1]

    def _GetDeviceCount(self):
        return [1]

    def _GetDevice(self):
        return [0]

    def _GetLastError(self):
        return []

    def _GetDeviceProperties(self, device):
        return [SimpleNamespace(**dict(zip(("name", "major", "minor"), self.gpu, strict=True)))]

    def _DeviceGetPCIBusId(self, length, device):
        return [b"0000:01:00.0\0".ljust(length)]

    def _Malloc(self, size):
        return self._allocate("device", size)

    def _MallocHost(self, size):
        return self._allocate("pinned", size)

    def _Free(self, pointer):
        return self._free("device", pointer)

    def _FreeHost(self, pointer):
        return self._free("pinned", pointer)

    def _DriverGetVersion(self):
        return [self.old_driver]

    def _StreamCreateWithFlags(self, flags):
        return [self.get("stream", self._make("stream", Stream(blocking=not flags & self.cudaStreamNonBlocking)))]

    def _StreamDestroy(self, stream):
        return self._free("stream", stream)

    def _MemcpyAsync(self, destination, source, size, kind, stream):
        ends = ("device", "pinned") if kind.name.endswith("ToDevice") else ("pinned", "device")

        def copy():
            assert len(self.get(ends[0], destination)) == len(self.get(ends[1], source)) == size
            ctypes.memmove(destination, source, size)

        stream.submit(copy)
        return []

    def _StreamSynchronize(self, stream):
        assert stream.captured is None
        while stream.queue:
            stream.queue.pop(0)()
        return []

    def _StreamBeginCapture(self, stream, mode):
        assert mode in self.cudaStreamCaptureMode and not stream.queue
        assert not stream.blocking, "capturing this stream would break the default stream of other threads"
        stream.captured = []
        return []

    def _StreamEndCapture(self, stream):
        work, stream.captured = stream.captured, None
        return [self._make("graph", work)]

    def _GraphInstantiate(self, graph, flags):
        return [self._make("executable", list(self.get("graph", graph)))]

    def _GraphDestroy(self, graph):
        return self._free("graph", graph)

    def _GraphExecDestroy(self, executable):
        return self._free("executable", executable)

    def _GraphLaunch(self, executable, stream):
        stream.queue += self.get("executable", executable)
        return []


class FakeTensorRt(ModuleType):
    BuilderFlag = enum.Enum("BuilderFlag", "FP16 INT8 PREFER_PRECISION_CONSTRAINTS")
    NetworkDefinitionCreationFlag = enum.IntEnum("Creation", {"EXPLICIT_BATCH": 0, "STRONGLY_TYPED": 1})
    MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")
    TensorIOMode = enum.Enum("TensorIOMode", "INPUT OUTPUT")
    float32 = np.dtype(np.float32)

    class ILogger:
        Severity = enum.IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING", start=0)

    def __init__(self, cuda):
        super().__init__("tensorrt")
        self.__version__, self.__spec__ = "10.3.0", ModuleSpec("tensorrt", None)
        self.cuda, self.failing = cuda, set()
        self.distort = lambda output: output
        self.network = self.config = self.logger = self.graph_strategy = None
        self.runs_on_turing = True

    def fails(self, action, message="injected fault"):
        if action in self.failing:
            self.logger.log(self.ILogger.Severity.WARNING, "noise")
            self.logger.log(self.ILogger.Severity.ERROR, message)
        return action in self.failing

    def nptype(self, dtype):
        return dtype.type

    def Builder(self, logger):
        self.logger = self.logger or logger  # The first one serves the whole process.
        return Builder(self)

    def OnnxParser(self, network, logger):
        return Parser(self, network)

    def Runtime(self, logger):
        self.logger = self.logger or logger
        return SimpleNamespace(deserialize_cuda_engine=self._deserialize)

    def _deserialize(self, plan):
        fits = self.runs_on_turing or self.cuda.gpu[1:] != (7, 5)
        return Engine(self, plan) if fits and not self.fails("deserialize") else None

    def become_rtx(self):
        self.BuilderFlag = enum.Enum("BuilderFlag", "REFIT")
        self.ComputeCapability = enum.Enum("ComputeCapability", "SM75 SM80")
        self.CudaGraphStrategy = enum.Enum("CudaGraphStrategy", "DISABLED WHOLE_GRAPH_CAPTURE")


class Layer:
    __slots__ = ("dtype", "name", "output_type", "precision")
    num_outputs = 1

    def __init__(self, name, dtype):
        self.name, self.dtype, self.precision, self.output_type = name, dtype, None, None

    def get_output(self, index):
        return self

    def set_output_type(self, index, dtype):
        assert self.dtype == dtype, "only float layers take a float type"
        self.output_type = dtype


class Network:
    def __init__(self, flags):
        self.strongly_typed = bool(flags & 2)

    def get_layer(self, index):
        return self.layers[index]

    def get_input(self, index):
        return SimpleNamespace(shape=only_input(self.model, "")[0])


class Parser:
    def __init__(self, trt, network):
        self.trt, self.network, self.num_errors = trt, network, 0

    def parse(self, content):
        model = self.network.model = onnx.shape_inference.infer_shapes(onnx.load_from_string(content))
        types = {t.name: t.type.tensor_type.elem_type for t in (*model.graph.value_info, *model.graph.output)}
        assert onnx.TensorProto.UINT8 not in types.values(), "uint8 is only for inputs"
        self.network.layers = [
            Layer(node.name, onnx.helper.tensor_dtype_to_np_dtype(types[node.output[0]])) for node in model.graph.node
        ]
        self.network.num_layers = len(self.network.layers)
        self.num_errors = int("parse" in self.trt.failing)
        return not self.num_errors

    def get_error(self, index):
        return SimpleNamespace(node=lambda: 0, desc=lambda: "unsupported")


class Config:
    def __init__(self, trt):
        self.trt, self.flags, self.profiles, self.workspace = trt, set(), [], None
        self.num_compute_capabilities, self.targets = 0, []

    def set_compute_capability(self, capability, index):
        self.targets.append(capability.name)
        return index < self.num_compute_capabilities

    def set_flag(self, flag):
        self.flags.add(flag.name)

    def set_memory_pool_limit(self, pool, size):
        self.workspace = size

    def add_optimization_profile(self, profile):
        self.profiles.append(profile.shapes)
        return -1 if self.trt.fails("profile") else 0

    def create_timing_cache(self, saved):
        return SimpleNamespace(saved=saved, serialize=lambda: memoryview(saved + b"+"))

    def set_timing_cache(self, cache, ignore_mismatch):
        return not cache.saved.strip(b"+")


class Profile:
    def set_shape(self, name, smallest, usual, largest):
        self.shapes = name, smallest, usual, largest


class Builder:
    def __init__(self, trt):
        self.trt = trt

    def create_network(self, flags):
        self.trt.network = Network(flags)
        return self.trt.network

    def create_builder_config(self):
        self.trt.config = Config(self.trt)
        return self.trt.config

    def create_optimization_profile(self):
        return Profile()

    def build_serialized_network(self, network, config):
        assert not (network.strongly_typed and config.flags)
        assert config.profiles or -1 not in network.get_input(0).shape
        assert "INT8" in config.flags or all(node.op_type != "QuantizeLinear" for node in network.model.graph.node)
        if self.trt.fails("build", f"Could not find any implementation for node {network.layers[-1].name}."):
            return None
        self.trt.runs_on_turing = "SM75" in config.targets or not hasattr(self.trt, "ComputeCapability")
        return memoryview(network.model.SerializeToString())


class Engine:
    device_memory_size_v2 = 2**20

    def __init__(self, trt, plan):
        model = onnx.load_from_string(plan)
        self.trt, self.runner = trt, OrtRunner(plan, "double", 1)
        self.tensors = {tensor.name: tensor for tensor in (*model.graph.output, *inputs_of(model))}
        self.input = inputs_of(model)[0].name
        self.num_io_tensors = len(self.tensors)

    def get_tensor_name(self, index):
        return list(self.tensors)[index]

    def get_tensor_mode(self, name):
        return self.trt.TensorIOMode.INPUT if name == self.input else self.trt.TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return onnx.helper.tensor_dtype_to_np_dtype(self.tensors[name].type.tensor_type.elem_type)

    def create_runtime_config(self):
        return SimpleNamespace(cuda_graph_strategy=self.trt.CudaGraphStrategy.DISABLED)

    def create_execution_context(self, runtime_config=None):
        self.trt.graph_strategy = runtime_config and runtime_config.cuda_graph_strategy.name
        return None if self.trt.fails("context") else Context(self)


class Context:
    def __init__(self, engine):
        self.engine, self.trt, self.addresses = engine, engine.trt, {}

    def set_input_shape(self, name, shape):
        blank = np.zeros(shape, self.engine.get_tensor_dtype(name))
        self.examples = dict(zip(self.engine.tensors, [*self.engine.runner.run(blank), blank], strict=True))
        self.warm = False
        return not self.trt.fails("shape")

    def get_tensor_shape(self, name):
        return self.examples[name].shape

    def set_tensor_address(self, name, address):
        assert isinstance(address, int)
        self.addresses[name] = address
        return not self.trt.fails("bind")

    def execute_async_v3(self, stream_handle):
        assert isinstance(stream_handle, int)
        stream, addresses, examples = self.trt.cuda.get("stream", stream_handle), dict(self.addresses), self.examples
        assert self.warm or stream.captured is None, "the first run after a change of shape cannot be captured"
        assert stream.captured is None or not hasattr(self.trt, "CudaGraphStrategy"), "this freezes RTX's kernels"
        self.warm = True

        def work():
            *outputs, fed = (
                np.frombuffer(self.trt.cuda.get("device", addresses[name]), like.dtype).reshape(like.shape)
                for name, like in examples.items()
            )
            for output, result in zip(outputs, self.engine.runner.run(fed), strict=True):
                output[...] = self.trt.distort(result)

        if self.trt.fails("execute" if stream.captured is None else "execute while capturing"):
            return False
        stream.submit(work)
        return True


def install(monkeypatch):
    """Put both doubles where edgekit imports them from, and return the TensorRT one; its `cuda` is the other."""
    trt = FakeTensorRt(FakeCuda())
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", trt.cuda)
    return trt

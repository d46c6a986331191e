"""The CUDA runtime, with every status checked: its calls return errors and never raise them."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from edgekit.core.errors import EdgekitError, needs_extra

BUS_ID_LENGTH = 32


class CudaError(EdgekitError):
    pass


class Gpu(NamedTuple):
    name: str
    compute_capability: str


class Cuda:
    """`cuda.Malloc(n)` calls `cudaMalloc(n)` and returns what follows the status."""

    def __init__(self) -> None:
        with needs_extra("tensorrt"):
            self.api = import_module("cuda.bindings.runtime")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self.api, f"cuda{name}")

        def checked(*arguments: Any) -> Any:
            status, *results = function(*arguments)
            if status != self.api.cudaError_t.cudaSuccess:
                raise CudaError(f"cuda{name} failed with {status.name}")
            return results[0] if len(results) == 1 else results

        return checked

    def gpu(self) -> Gpu:
        properties = self.GetDeviceProperties(self.GetDevice())
        return Gpu(properties.name.decode(), f"{properties.major}.{properties.minor}")

    def bus_id(self) -> str:
        return self.DeviceGetPCIBusId(BUS_ID_LENGTH, self.GetDevice()).split(b"\0")[0].decode()


def cuda_installed() -> bool:
    return bool(find_spec("cuda") and find_spec("cuda.bindings"))


def find_gpu() -> Gpu | None:
    """Return the GPU in use, or None if there is none. Any other fault is raised."""
    cuda = Cuda()
    status, _ = cuda.api.cudaGetDeviceCount()
    if status != cuda.api.cudaError_t.cudaErrorInsufficientDriver:
        return None if status == cuda.api.cudaError_t.cudaErrorNoDevice else cuda.gpu()
    if major := cuda.DriverGetVersion() // 1000:  # It is 0 without any driver.
        raise CudaError(
            f"the GPU's driver is for CUDA {major}, which is too old for this cuda-bindings. "
            f'Update the driver, or run pip install "cuda-bindings=={major}.*"'
        )
    return None


class Buffer:
    """A tensor on the GPU and its copy in pinned host memory. `resources` frees both."""

    def __init__(self, cuda: Cuda, shape: tuple[int, ...], dtype: np.dtype, resources: ExitStack) -> None:
        self.size = int(np.prod(shape)) * dtype.itemsize
        self.device = cuda.Malloc(self.size)
        resources.callback(cuda.Free, self.device)
        self.host = cuda.MallocHost(self.size)
        resources.callback(cuda.FreeHost, self.host)
        pinned = memoryview((ctypes.c_byte * self.size).from_address(self.host))
        self.array = np.frombuffer(pinned, dtype).reshape(shape)

"""Power meters: `tegrastats` for a whole Jetson, NVML for a desktop GPU."""

import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from queue import SimpleQueue
from statistics import fmean
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from edgekit.bench import tegrastats
from edgekit.runtime.cuda import Cuda, cuda_installed, find_gpu

INTERVAL_MS = 100


class Reading(NamedTuple):
    watts: float | None = None
    celsius: float | None = None
    gpu_mhz: float | None = None


class Meter(Protocol):
    def read(self) -> Reading:
        """Return the means since the last reading."""


class TegraMeter:
    def __init__(self) -> None:
        command = ["tegrastats", "--interval", str(INTERVAL_MS)]
        # Into a pipe, a C program's lines arrive only when its buffer fills.
        line_by_line = ["stdbuf", "-oL"] if shutil.which("stdbuf") else []
        self._child = subprocess.Popen([*line_by_line, *command], stdout=subprocess.PIPE, text=True)
        self._lines: SimpleQueue[str] = SimpleQueue()
        self._reader = threading.Thread(target=self._collect, daemon=True)
        self._reader.start()

    def _collect(self) -> None:
        for line in self._child.stdout or ():
            self._lines.put(line)

    def read(self) -> Reading:
        lines = [self._lines.get() for _ in range(self._lines.qsize())]

        def mean(field: Callable[[str], float | None]) -> float | None:
            values = [value for value in map(field, lines) if value is not None]
            return fmean(values) if values else None

        return Reading(mean(tegrastats.total_watts), mean(tegrastats.hottest_celsius), mean(tegrastats.gpu_mhz))

    def close(self) -> None:
        with self._child:  # Only our own child: `tegrastats --stop` would end other people's too.
            self._child.terminate()
            self._reader.join()


class NvmlMeter:
    def __init__(self, nvml: ModuleType, handle: Any) -> None:
        self._nvml, self._handle = nvml, handle
        self._last = self.ask("TotalEnergyConsumption"), time.monotonic()

    def ask(self, what: str, *arguments: int) -> Any:
        """Return `nvmlDeviceGet<what>`, or None on a GPU that does not report it."""
        try:
            return getattr(self._nvml, f"nvmlDeviceGet{what}")(self._handle, *arguments)
        except self._nvml.NVMLError:
            return None

    def clock(self, which: str) -> float | None:
        return self.ask("ClockInfo", getattr(self._nvml, f"NVML_CLOCK_{which}"))

    def read(self) -> Reading:
        (before, then), self._last = self._last, (self.ask("TotalEnergyConsumption"), time.monotonic())
        after, now = self._last
        # The energy counter, where there is one: the power reading lags by up to a second.
        milliwatts = self.ask("PowerUsage") if None in (before, after) else (after - before) / max(now - then, 1e-9)
        celsius = self.ask("Temperature", self._nvml.NVML_TEMPERATURE_GPU)
        return Reading(None if milliwatts is None else milliwatts / 1000, celsius, self.clock("SM"))


@contextmanager
def nvml_meter() -> Iterator[NvmlMeter | None]:
    """Yield the meter of the GPU that CUDA uses, or None without one."""
    if not find_spec("pynvml") or not cuda_installed() or not find_gpu():
        yield None
        return
    nvml = import_module("pynvml")
    try:
        nvml.nvmlInit()
    except nvml.NVMLError:
        yield None
        return
    try:
        # By bus address, because NVML and CUDA number GPUs differently.
        yield NvmlMeter(nvml, nvml.nvmlDeviceGetHandleByPciBusId(Cuda().bus_id()))
    finally:
        nvml.nvmlShutdown()


@contextmanager
def power_meter(on_gpu: bool) -> Iterator[Meter | None]:
    """Yield a meter for the hardware that does the work, or None. A PC has one only for its GPU."""
    if shutil.which("tegrastats"):
        with closing(TegraMeter()) as meter:
            yield meter
    else:
        with nvml_meter() if on_gpu else nullcontext() as nvml:
            yield nvml

"""A benchmark's rows, as saved in JSON. Each names its device, so that files from several can be merged."""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from edgekit.core.errors import reading
from edgekit.core.files import read_text


class Device(BaseModel):
    name: str
    cpu: str
    cores: int
    gpu: str | None = None
    l4t: str | None = None
    power_mode: str | None = None
    clocks_mhz: dict[str, float] = {}
    clocks_pinned: bool | None = None
    versions: dict[str, str] = {}


class Latency(BaseModel):
    """Of one call, which is a whole batch."""

    p50_ms: float
    p99_ms: float
    pre_ms: float
    network_ms: float
    post_ms: float
    calls: int


class Window(BaseModel):
    seconds: float  # Since the sustained load began, at this window's end.
    calls: int
    p50_ms: float
    watts: float | None = None
    celsius: float | None = None
    gpu_mhz: float | None = None


class Row(Latency):
    model: str
    runtime: str
    precision: str
    params: int
    gflops: float | None
    bytes: int
    fps: float
    batch: int
    shape: tuple[int, ...]
    size: tuple[int, int] | None
    threads: int | None
    cuda_graph: bool | None = None
    peak_mib: float | None = None
    gpu_mib: float | None = None
    watts: float | None = None
    joules_per_image: float | None = None
    slowdown: float | None = None  # Latency at the end of a sustained load over that at its start.
    sustained: list[Window] = []
    device: Device


def read_rows(path: Path) -> list[Row]:
    with reading(f"{path} is not the JSON of edgekit bench"):
        return TypeAdapter(list[Row]).validate_json(read_text(path))

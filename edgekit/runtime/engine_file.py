"""An engine on disk: a magic word, a header's length, the JSON header, and then TensorRT's plan."""

import platform
import struct
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import open_bytes, read_bytes, sha256
from edgekit.core.manifest import Manifest, Precision, Record, Versioned
from edgekit.runtime.cuda import Gpu
from edgekit.runtime.runner import Limits

MAGIC = b"EDGEKIT\0"
PREFIX = struct.Struct("<8sI")


class Profile(Record):
    """The input shapes that an engine accepts. It is tuned for `usual`."""

    smallest: tuple[int, ...]
    usual: tuple[int, ...]
    largest: tuple[int, ...]

    @property
    def limits(self) -> Limits:
        return Limits(self.largest[0], self.smallest[1:3], self.largest[1:3])

    def admits(self, shape: tuple[int, ...]) -> bool:
        limits = zip(self.smallest, shape, self.largest, strict=False)
        return len(shape) == len(self.usual) and all(low <= side <= high for low, side, high in limits)


class Platform(Record):
    """What an engine is tied to."""

    library: str
    version: str
    system: str
    gpu: str | None = None  # None where TensorRT-RTX built with no GPU, for any that it supports.
    compute_capability: str | None = None

    @classmethod
    def of(cls, trt: ModuleType, gpu: Gpu | None) -> "Platform":
        return cls(
            library=trt.__name__,
            version=trt.__version__,
            system=f"{platform.system()} {platform.machine()}",
            gpu=gpu.name if gpu else None,
            compute_capability=gpu.compute_capability if gpu else None,
        )

    def differences(self, here: "Platform") -> list[str]:
        return [
            f"{field.replace('_', ' ')} was {built} and is {getattr(here, field) or 'none'} here"
            for field, built in self
            if built is not None and built != getattr(here, field)
        ]


class Header(Versioned):
    manifest: Manifest | None  # None for a model that edgekit did not make.
    precision: Precision
    profile: Profile
    input_type: str
    platform: Platform
    source_sha256: str
    rebuild: str  # The command that builds it again.
    verified: bool  # Whether it was run against its source, which takes a GPU.
    params: int
    gflops: float  # At the profile's usual shape, for one image.
    plan_sha256: str

    def own_manifest(self, path: Path) -> Manifest:
        if self.manifest is None:
            raise EdgekitError(f"{path} was built from a model that edgekit did not export; only bench can use it")
        return self.manifest


class Engine(NamedTuple):
    header: Header
    plan: bytes

    def to_bytes(self) -> bytes:
        header = self.header.model_dump_json().encode()
        return PREFIX.pack(MAGIC, len(header)) + header + self.plan


def is_engine(path: Path) -> bool:
    with reading(path), open_bytes(path) as file:
        return file.read(len(MAGIC)) == MAGIC or path.suffix in (".engine", ".plan", ".trt")


def read_engine(path: Path) -> Engine:
    with reading(f"{path} is damaged", struct.error):
        content = read_bytes(path)
        if not content.startswith(MAGIC):
            raise EdgekitError(f"{path} was not built by edgekit; use: edgekit export MODEL.onnx --format tensorrt")
        start = PREFIX.size + PREFIX.unpack_from(content)[1]
        engine = Engine(Header.parse(content[PREFIX.size : start].decode(), path), content[start:])
        if sha256(engine.plan) != engine.header.plan_sha256:
            raise ValueError("its contents have changed since it was built; copy or build it again")
    return engine

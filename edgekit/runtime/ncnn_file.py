"""An NCNN model on disk: a ZIP archive of NCNN's two files, and a header that says what they mean."""

import io
import zipfile
from pathlib import Path
from typing import NamedTuple

from pydantic import PositiveInt

from edgekit.core.errors import reading
from edgekit.core.files import open_bytes
from edgekit.core.manifest import Manifest, Versioned

HEADER, LAYERS, WEIGHTS = "header.json", "model.param", "model.bin"
SUFFIX = ".ncnn"


class NcnnHeader(Versioned):
    manifest: Manifest
    strides: tuple[PositiveInt, ...]  # Each has the outputs "offsets8" and "scores8", or the like.
    gflops_per_pixel: float


class NcnnModel(NamedTuple):
    header: NcnnHeader
    layers: bytes
    weights: bytes

    def to_bytes(self) -> bytes:
        content = io.BytesIO()
        members = {HEADER: self.header.model_dump_json().encode(), LAYERS: self.layers, WEIGHTS: self.weights}
        with zipfile.ZipFile(content, "w") as archive:
            for name, member in members.items():
                archive.writestr(zipfile.ZipInfo(name), member)  # With no date, so that one model has one hash.
        return content.getvalue()


def is_ncnn(path: Path) -> bool:
    with reading(path), open_bytes(path) as file:
        start = file.read(30 + len(HEADER))  # A ZIP archive names its first member after 30 bytes.
    return path.suffix == SUFFIX or (start.startswith(b"PK") and start.endswith(HEADER.encode()))


def read_ncnn(path: Path) -> NcnnModel:
    faults = zipfile.BadZipFile, EOFError, RuntimeError
    with reading(f"{path} is damaged", *faults), open_bytes(path) as file, zipfile.ZipFile(file) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):  # It might be vast.
            raise ValueError("it has been packed again; use the file that edgekit export wrote")
        header = NcnnHeader.parse(archive.read(HEADER).decode(), path)
        return NcnnModel(header, archive.read(LAYERS), archive.read(WEIGHTS))

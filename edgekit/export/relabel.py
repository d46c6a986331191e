"""Changing the manifest of an exported file."""

from pathlib import Path
from typing import Any

from edgekit.core.manifest import Manifest
from edgekit.runtime.engine_file import Engine, is_engine, read_engine
from edgekit.runtime.graph import manifest_of, read_onnx, set_manifest
from edgekit.runtime.ncnn_file import is_ncnn, read_ncnn


def with_manifest(path: Path, **fields: Any) -> bytes:
    """Return an exported file with some fields of its manifest replaced. A foreign file needs them all."""
    if is_engine(path):
        header, plan = read_engine(path)
        manifest = header.own_manifest(path).changed(**fields)
        return Engine(header.model_copy(update={"manifest": manifest}), plan).to_bytes()
    if is_ncnn(path):
        ncnn = read_ncnn(path)
        changed = ncnn.header.model_copy(update={"manifest": ncnn.header.manifest.changed(**fields)})
        return ncnn._replace(header=changed).to_bytes()
    model = read_onnx(path)
    own = manifest_of(model, path)
    set_manifest(model, own.changed(**fields) if own else Manifest(**fields))
    return model.SerializeToString()

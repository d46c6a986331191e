"""Refusing ONNX external data, with which a model could make a runtime read any file in the working directory."""

from collections.abc import Iterator
from typing import Any

from edgekit.core.errors import EdgekitError, reading


def refuse_external_data(content: bytes, source: object) -> None:
    if b"location" not in content:  # The key of every such reference. Parsing would double the time to load.
        return
    import onnx
    from google.protobuf.message import DecodeError

    with reading(f"{source} is not a usable ONNX model", DecodeError):
        parts = parts_of(onnx.load_from_string(content))
    if any(isinstance(part, onnx.TensorProto) and part.external_data for part in parts):
        raise EdgekitError(f"{source} keeps its weights in other files; export it as a single file")


def parts_of(message: Any) -> Iterator[Any]:
    """Yield a protobuf message and every message inside it, including subgraphs and functions."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from parts_of(part)

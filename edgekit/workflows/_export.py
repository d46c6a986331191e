"""`export`."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, get_args

from edgekit.core.errors import EdgekitError, unknown
from edgekit.core.files import PathLike, refuse_existing, write_atomically
from edgekit.core.listing import find_images
from edgekit.core.manifest import Precision
from edgekit.export.convert import convert
from edgekit.export.engine import EngineOptions, make_engine
from edgekit.export.source import Source
from edgekit.runtime.ort import OrtRunner

FORMATS = ("onnx", "onnx-tensorrt", "tensorrt")


def export(
    model: PathLike,
    *,
    out: PathLike,
    format: str = "onnx",
    precision: Precision | None = None,
    images: PathLike | Sequence[PathLike] | None = None,
    overwrite: bool = False,
    **engine: Any,
) -> dict[str, Any]:
    """Write a checkpoint or ONNX file in another form, but only if it then answers as its source does.

    precision: by default the source's own, except that a float model makes an FP16 engine.
    images: a file or folder to compare the two on, in place of generated boards.
    engine: `size`, `min_size`, `max_size`, `batch`, `workspace` and `timing_cache`, as on the command line.
    """
    file = Path(out)
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if precision not in (None, *get_args(Precision)):
        raise unknown("precision", str(precision), get_args(Precision))
    options = EngineOptions.checked(**engine)
    if format != "tensorrt" and options != EngineOptions():
        raise EdgekitError("sizes, batch, workspace and timing cache are for engines; an ONNX file takes any size")
    refuse_existing(file, overwrite)
    with closing(Source(Path(model), find_images(images) if images else [])) as source:
        if format == "tensorrt":
            precision = precision or ("int8" if source.precision == "int8" else "fp16")
            content, parity = make_engine(source, precision, options, file)
        else:
            precision = precision or source.precision
            graph = convert(source.graph, precision, model, for_tensorrt=format == "onnx-tensorrt")
            content = graph.SerializeToString()
            parity = source.compare(OrtRunner(content, file), precision, file)
    write_atomically(file, content)
    return {"out": str(file), "format": format, "precision": precision, "bytes": len(content), "parity": parity}

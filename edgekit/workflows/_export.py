"""`export`."""

import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TypedDict, cast, get_args

from edgekit.core.console import ProgressCallback, progress_bar, reporting_to, say
from edgekit.core.errors import EdgekitError, needs_extra, unknown
from edgekit.core.files import PathLike, refuse_existing, write_atomically
from edgekit.core.images import SizeLike
from edgekit.core.listing import find_images
from edgekit.core.manifest import Manifest, Precision
from edgekit.export.convert import convert
from edgekit.export.engine import EngineOptions, make_engine
from edgekit.export.source import Source
from edgekit.export.to_ncnn import to_ncnn
from edgekit.runtime.ort import OrtRunner

FORMATS = ("onnx", "onnx-tensorrt", "tensorrt", "ncnn")


class ExportResult(TypedDict):
    out: str
    format: str
    precision: Precision
    bytes: int
    parity: str | None  # How far it is from its source, in words. None if there was no GPU to run an engine.
    warnings: list[str]


def export(
    model: PathLike,
    *,
    out: PathLike,
    format: str = "onnx",
    precision: str | None = None,
    images: PathLike | Sequence[PathLike] | None = None,
    size: SizeLike | None = None,
    min_size: SizeLike | None = None,
    max_size: SizeLike | None = None,
    batch: int = 1,
    workspace: int | None = None,
    timing_cache: PathLike | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> ExportResult:
    """Write a checkpoint or ONNX file in another form, provided that its outputs still match the source's.

    precision: "fp32", "fp16" or "int8". By default it is the source's, but a float model makes an FP16 engine or
        NCNN model.
    images: a file or folder to compare the two on, in place of generated boards.
    The options from `size` to `timing_cache` are for engines, and mean the same as on the command line.
    """
    file = Path(out)
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if precision not in (None, *get_args(Precision)):
        raise unknown("precision", str(precision), get_args(Precision))
    options = EngineOptions.checked(
        size=size, min_size=min_size, max_size=max_size, batch=batch, workspace=workspace, timing_cache=timing_cache
    )
    if format != "tensorrt" and options != EngineOptions():
        raise EdgekitError(
            "the options for sizes, batch, workspace and timing cache are for engines and need --format tensorrt; "
            "an ONNX file takes images of any size"
        )
    refuse_existing(file, overwrite)
    probes = find_images(images) if images else []
    with reporting_to(progress), progress_bar("exporting"), closing(Source(Path(model), probes)) as source:
        default = "fp16" if format in ("tensorrt", "ncnn") and source.precision != "int8" else source.precision
        chosen = cast(Precision, precision or default)
        if format == "tensorrt":
            content, parity = make_engine(source, chosen, options, file)
        elif format == "ncnn":
            content, parity = _make_ncnn(source, chosen, file)
        else:
            content = convert(source.graph, chosen, model, for_tensorrt=format != "onnx").SerializeToString()
            parity = source.compare(OrtRunner(content, file), chosen, file)
    write_atomically(file, content)
    warnings = _lost_bound(source.manifest, chosen, format != "onnx", file)
    if format != "onnx" and source.manifest and source.manifest.first_look:
        warnings.append(f"only ONNX files keep a first look, so {file} runs its network on the whole of every picture")
    for warning in warnings:
        say(f"warning: {warning}")
    return ExportResult(
        out=str(file), format=format, precision=chosen, bytes=len(content), parity=parity, warnings=warnings
    )


def _make_ncnn(source: Source, precision: Precision, file: Path) -> tuple[bytes, str]:
    with needs_extra("ncnn"):
        from edgekit.runtime.ncnn import NcnnRunner
    model = to_ncnn(source.graph, source.manifest, precision, source.path)
    return model.to_bytes(), source.compare(NcnnRunner(model, file), precision, file)


def _lost_bound(manifest: Manifest | None, precision: Precision, other_runtime: bool, file: Path) -> list[str]:
    """Return a warning if the source promised an escape rate that the exported file does not."""
    if not manifest or manifest.escape_bound is None or (precision == manifest.precision and not other_runtime):
        return []
    name = shlex.quote(str(file))
    return [
        f"this conversion can change scores, so {file} no longer promises that at most {manifest.escape_bound:.2%} of "
        "defects escape. It keeps the old thresholds. To fit new ones and get a promise again, run: "
        f"edgekit threshold {name} DATA --max-escape RATE --out {name} --overwrite"
    ]

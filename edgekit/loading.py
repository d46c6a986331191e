"""Opening any kind of model for prediction."""

from pathlib import Path

from edgekit.core.errors import EdgekitError, needs_extra, reading, unknown
from edgekit.core.files import PathLike
from edgekit.runtime.engine_file import is_engine, read_engine
from edgekit.runtime.predictor import Predictor

KINDS = {"pytorch": "a checkpoint", "onnxruntime": "an ONNX file", "tensorrt": "a TensorRT engine"}


def runtime_for(path: Path, asked: str | None = None) -> str:
    """Return the runtime that opens a model, and refuse to use any other."""
    if asked is not None and asked not in KINDS:
        raise unknown("runtime", asked, KINDS)
    if not path.exists():
        raise EdgekitError(f"{path}: no such model")
    runtime = "pytorch" if path.is_dir() else "tensorrt" if is_engine(path) else "onnxruntime"
    if asked not in (None, runtime):
        raise EdgekitError(f"{path} is {KINDS[runtime]}, which {asked} cannot run; see edgekit export")
    return runtime


def load(model: PathLike, *, threads: int | None = None, runtime: str | None = None) -> Predictor:
    """Open a checkpoint folder, an ONNX file or a TensorRT engine.

    threads: CPU threads for the network; all cores by default.
    """
    path = Path(model)
    if threads is not None and threads < 1:
        raise EdgekitError(f"threads must be at least 1, got {threads}")
    # Each back end is imported on use: a device has one or two of them, and all are slow to import.
    match runtime_for(path, runtime):
        case "pytorch":
            with needs_extra("train"):
                from edgekit.checkpoint import Checkpoint
            return Checkpoint.load(path).predictor(threads)
        case "tensorrt":
            from edgekit.runtime.trt import TensorRtRunner

            engine = read_engine(path)
            return Predictor(TensorRtRunner(engine, path), engine.header.own_manifest(path))
        case _:
            from edgekit.runtime.ort import OrtRunner

            with reading(path):
                runner = OrtRunner(path.read_bytes(), path, threads)
            return Predictor(runner, runner.manifest)

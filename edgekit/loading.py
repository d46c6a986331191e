"""Opening any kind of model for prediction."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from edgekit.core.errors import EdgekitError, needs_extra, reading, unknown
from edgekit.core.files import PathLike, read_bytes
from edgekit.core.manifest import Manifest
from edgekit.runtime.cores import usable_cores
from edgekit.runtime.engine_file import Header, is_engine, read_engine
from edgekit.runtime.first_look import FirstLookRunner
from edgekit.runtime.ncnn_file import NcnnHeader, is_ncnn, read_ncnn
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.runner import SIZES_INPUT, Limits, Runner

if TYPE_CHECKING:
    from edgekit.checkpoint import Checkpoint
    from edgekit.runtime.openvino import OpenVinoRunner
    from edgekit.runtime.ort import OrtRunner

MAX_WORKERS = 4  # Each holds an image and its activations.

# The kind of model that each runtime opens.
KINDS = {
    "pytorch": "a checkpoint",
    "onnxruntime": "an ONNX file",
    "openvino": "an ONNX file",
    "tensorrt": "a TensorRT engine",
    "ncnn": "an NCNN model",
}


class OpenModel(NamedTuple):
    runner: Runner
    manifest: Manifest | None  # None for a model that edgekit did not make.
    content: "Checkpoint | Header | NcnnHeader | bytes"  # A checkpoint, a file's header, or an ONNX file's bytes.


def runtime_for(path: Path, asked: str | None = None) -> str:
    """Return the runtime that is to open a model, and refuse one that cannot."""
    if asked is not None and asked not in KINDS:
        raise unknown("runtime", asked, KINDS)
    if not path.exists():
        raise EdgekitError(f"{path}: no such model")
    usual = "pytorch" if path.is_dir() else _runtime_of_file(path)
    if asked and KINDS[asked] != KINDS[usual]:
        raise EdgekitError(f"{path} is {KINDS[usual]}, which {asked} cannot run; convert it with edgekit export")
    return asked or usual


def _runtime_of_file(path: Path) -> str:
    return "tensorrt" if is_engine(path) else "ncnn" if is_ncnn(path) else "onnxruntime"


def onnx_runner(runtime: str) -> "type[OrtRunner | OpenVinoRunner]":
    if runtime == "openvino":
        with needs_extra("openvino"):
            from edgekit.runtime.openvino import OpenVinoRunner
        return OpenVinoRunner
    from edgekit.runtime.ort import OrtRunner

    return OrtRunner


def load(
    model: PathLike,
    *,
    threads: int | None = None,
    runtime: str | None = None,
    scale: float = 1,
    bit_depth: int | None = None,
) -> Predictor:
    """Open a checkpoint folder, an NCNN model, a TensorRT engine or an ONNX file, which may be another tool's.

    threads: CPU threads for the network; all cores by default.
    runtime: "openvino" to run an ONNX file in that, not in ONNX Runtime.
    scale: how many times as large things appear in new images as in the training images.
    bit_depth: the camera's, for 16-bit files and arrays. By default, the one stored with the model.
    """
    if threads is not None and threads < 1:
        raise EdgekitError(f"threads must be at least 1, got {threads}")
    return _open(Path(model), threads, runtime).for_camera(scale, bit_depth)


def _open(path: Path, threads: int | None, runtime: str | None) -> Predictor:
    runner, manifest, content = open_model(path, threads, runtime)
    if manifest:
        limits = content.profile.limits if isinstance(content, Header) else Limits()
        return Predictor(with_first_look(runner, manifest, path, threads), manifest, limits)
    if not isinstance(content, bytes):
        runner.close()
        raise EdgekitError(f"{path} is an engine of another tool's model, which only bench can use. Give its ONNX file")
    from edgekit.foreign.describe import manifest_for
    from edgekit.foreign.runner import foreign_predictor
    from edgekit.runtime.graph import parse_onnx

    return foreign_predictor(runner, manifest_for(parse_onnx(content, path), runner, path), path)


def with_first_look(runner: Runner, manifest: Manifest | None, source: object, threads: int | None) -> Runner:
    """Return a model's network behind its scout, if it has one."""
    if not (manifest and (look := manifest.first_look)):
        return runner
    with reading(name := f"the scout in {source}"):
        scout = onnx_runner(runner.runtime)(base64.b64decode(look.scout), name, threads)
    return FirstLookRunner(runner, scout, look.threshold, manifest.preprocessing.multiple)


def open_model(
    path: Path, threads: int | None = None, runtime: str | None = None, *, on_cpu: bool = False
) -> OpenModel:
    """Open any model in its runtime. `on_cpu` keeps a checkpoint off the GPU."""
    # Each back end is imported on use: a device has one or two of them, and all are slow to import.
    match runtime_for(path, runtime):
        case "pytorch":
            with needs_extra("train"):
                import torch

                from edgekit.checkpoint import Checkpoint
            checkpoint = Checkpoint.load(path)
            predictor = checkpoint.predictor(threads or min(torch.get_num_threads(), usable_cores()), on_cpu=on_cpu)
            return OpenModel(predictor.runner, checkpoint.manifest, checkpoint)
        case "tensorrt":
            from edgekit.runtime.trt import TensorRtRunner

            engine = read_engine(path)
            return OpenModel(TensorRtRunner(engine, path), engine.header.manifest, engine.header)
        case "ncnn":
            with needs_extra("ncnn"):
                from edgekit.runtime.ncnn import NcnnRunner
            model = read_ncnn(path)
            return OpenModel(NcnnRunner(model, path, threads), model.header.manifest, model.header)
        case chosen:
            content = read_bytes(path)
            if SIZES_INPUT.encode() in content:
                from edgekit.foreign.describe import with_one_input
                from edgekit.runtime.graph import parse_onnx

                content = with_one_input(parse_onnx(content, path), path).SerializeToString()
            with reading(path):
                runner = onnx_runner(chosen)(content, path, threads)
            return OpenModel(runner, runner.manifest, content)


def load_for_many(
    model: PathLike, images: int = MAX_WORKERS, *, threads: int | None = None, runtime: str | None = None
) -> Predictor:
    """Open a model for many images. ONNX Runtime is faster with an image on each core than with all cores on one."""
    cores = usable_cores() if threads is None else threads
    workers = min(MAX_WORKERS, images, cores)
    if workers < 2 or runtime_for(Path(model), runtime) != "onnxruntime":
        return load(model, threads=threads, runtime=runtime)
    predictor = load(model, threads=cores - workers + 1)  # ONNX Runtime counts one worker among its threads.
    predictor.workers = workers
    return predictor

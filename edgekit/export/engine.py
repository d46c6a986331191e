"""An engine file: the plan built, checked on the GPU if there is one, and labelled with where it came from."""

import shlex
from contextlib import closing
from pathlib import Path

from pydantic import PositiveInt

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import sha256
from edgekit.core.images import SizeLike, as_size, round_up
from edgekit.core.manifest import Precision, Record
from edgekit.export.builder import BuildOptions, build_plan
from edgekit.export.size import count_gflops, count_params
from edgekit.export.source import Source
from edgekit.runtime.cuda import cuda_installed, find_gpu
from edgekit.runtime.engine_file import Engine, Header, Platform, Profile
from edgekit.runtime.graph import concrete_shape, random_input
from edgekit.runtime.runner import DEFAULT_SIZE
from edgekit.runtime.trt import TensorRtRunner
from edgekit.runtime.trt_library import import_tensorrt


class EngineOptions(Record):
    size: SizeLike | None = None
    min_size: SizeLike | None = None
    max_size: SizeLike | None = None
    batch: PositiveInt = 1
    workspace: PositiveInt | None = None  # MiB
    timing_cache: Path | None = None


def make_engine(source: Source, precision: Precision, options: EngineOptions, out: Path) -> tuple[bytes, str | None]:
    """Return the file's contents, and how far the engine is from its source if there is a GPU to run it."""
    trt = import_tensorrt()
    gpu = find_gpu() if cuda_installed() else None
    sizes = _sizes(source, options)
    batches = (1, options.batch, options.batch)
    smallest, usual, largest = (concrete_shape(source.axes, *each) for each in zip(batches, sizes, strict=True))
    profile = Profile(smallest=smallest, usual=usual, largest=largest)
    say(f"building the {precision} engine with {trt.__name__} {trt.__version__}; on a Jetson this takes minutes")
    plan = build_plan(
        trt, source.graph, precision, BuildOptions(profile, options.workspace, options.timing_cache, gpu), source.path
    )
    header = Header(
        manifest=source.manifest and source.manifest.for_other_runtime(precision),
        precision=precision,
        profile=profile,
        input_type=source.dtype.name,
        platform=Platform.of(trt, gpu),
        source_sha256=source.sha256,
        rebuild=_rebuild_command(source, precision, options, out),
        verified=gpu is not None,
        params=count_params(source.graph, source.path),
        gflops=count_gflops(
            source.graph, random_input(concrete_shape(source.axes, 1, sizes[1]), source.dtype), source.path
        ),
        plan_sha256=sha256(plan),
    )
    engine = Engine(header, plan)
    if gpu is None:
        cause = "there is no GPU here" if cuda_installed() else "the 'tensorrt' extra is not installed"
        say(f"warning: {out} cannot be run or compared with {source.path}, because {cause}")
        return engine.to_bytes(), None
    with closing(TensorRtRunner(engine, out)) as runner:
        return engine.to_bytes(), source.compare(runner, precision, out, sizes[1])


def _sizes(source: Source, options: EngineOptions) -> list[tuple[int, int]]:
    """Return the smallest, usual and largest image. By default: anything up to the largest one trained on."""
    trained = source.manifest.preprocessing if source.manifest else None
    multiple = trained.multiple if trained else 1

    def padded(size: SizeLike) -> tuple[int, int]:
        width, height = (round_up(side, multiple) for side in as_size(size))
        return width, height

    usual = padded(options.size or (trained.usual_size if trained else DEFAULT_SIZE))
    seen = padded(trained.largest_size) if trained else usual
    smallest = padded(options.min_size or (multiple if trained else usual))
    largest = padded(options.max_size or (max(usual[0], seen[0]), max(usual[1], seen[1])))
    if not all(low <= side <= high for low, side, high in zip(smallest, usual, largest, strict=True)):
        raise EdgekitError(
            f"--min-size {smallest}, --size {usual} and --max-size {largest} must rise from the smallest to the largest"
        )
    return [smallest, usual, largest]


def _rebuild_command(source: Source, precision: Precision, options: EngineOptions, out: Path) -> str:
    """Return the command that rebuilds the engine. It names no folders, since engines are passed on to others."""
    words = ["edgekit", "export", source.path.name, "--format", "tensorrt", "--precision", precision]
    for name, value in options.model_dump(exclude_defaults=True, exclude={"timing_cache"}).items():
        words += [f"--{name.replace('_', '-')}", "x".join(map(str, value)) if isinstance(value, tuple) else str(value)]
    return shlex.join([*words, "--out", out.name, "--overwrite"])

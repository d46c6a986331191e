"""`bench`."""

from collections.abc import Sequence
from typing import TypedDict, cast

from edgekit.bench.measure import Plan, measure
from edgekit.bench.results import read_rows
from edgekit.core.console import ProgressCallback, reporting_to
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, as_paths, refuse_existing, write_atomically
from edgekit.core.images import SizeLike, as_size
from edgekit.report.bench_report import WRITERS


class BenchRow(TypedDict):
    """The JSON of a `bench.results.Row`. Times are for one batch."""

    model: str
    runtime: str
    precision: str
    params: int
    gflops: float | None
    bytes: int
    batch: int
    shape: list[int]
    size: list[int] | None
    threads: int | None
    calls: int
    p50_ms: float
    p99_ms: float
    pre_ms: float
    network_ms: float
    post_ms: float
    fps: float
    cuda_graph: bool | None
    peak_mib: float | None
    gpu_mib: float | None
    watts: float | None
    joules_per_image: float | None
    slowdown: float | None
    sustained: list[dict[str, float | None]]
    device: dict[str, object]


def bench(
    models: PathLike | Sequence[PathLike],
    *,
    size: SizeLike | list[SizeLike] | None = None,
    batch: int | Sequence[int | str] = 1,
    threads: int | None = None,
    runtime: str | None = None,
    seconds: float = 2.0,
    sustain: float = 0.0,
    image: PathLike | None = None,
    memory: bool = True,
    out: PathLike | Sequence[PathLike] = (),
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> list[BenchRow]:
    """Return a row per model, size and batch. The rows of a `.json` from an earlier `bench` are merged in.

    seconds, sustain: how long to time each row, and how long to then run it without a break to show throttling.
    out: files to write, each in the format that its extension names.
    """
    paths, files = as_paths(models), as_paths(out)
    for file in files:
        if file.suffix.lower() not in WRITERS:
            raise EdgekitError(f"{file} has an unknown format; end its name in one of {', '.join(WRITERS)}")
        refuse_existing(file, overwrite)
    sizes = [] if size is None else [as_size(each) for each in (size if isinstance(size, list) else [size])]
    batches = [batch] if isinstance(batch, int) else batch
    plan = Plan.checked(
        sizes=sizes,
        batches=batches,
        threads=threads,
        runtime=runtime,
        seconds=seconds,
        sustain=sustain,
        image=image,
        memory=memory,
    )

    saved = {path: read_rows(path) for path in paths if path.suffix.lower() == ".json"}
    fresh = [path for path in paths if path not in saved]
    with reporting_to(progress):
        measured = iter(measure(fresh, plan) if fresh else [])
    rows = [row for path in paths for row in (saved[path] if path in saved else next(measured))]
    if not rows:
        raise EdgekitError("there is nothing to benchmark; name a model")
    for file in files:
        write_atomically(file, WRITERS[file.suffix.lower()](rows))
    return [cast(BenchRow, row.model_dump(mode="json")) for row in rows]

"""Benchmarking several models side by side."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import fmean

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from edgekit.bench.device import describe_device
from edgekit.bench.memory import peak_memory
from edgekit.bench.power import power_meter
from edgekit.bench.results import Row
from edgekit.bench.subjects import Subject, Workload
from edgekit.bench.timing import interleaved, sustained
from edgekit.core.images import read_image
from edgekit.core.manifest import Record
from edgekit.synth.generate import example_board

POWER_SECONDS = 3.0
GPU_RUNTIMES = ("tensorrt", "pytorch-cuda")


class Plan(Record):
    sizes: tuple[tuple[PositiveInt, PositiveInt], ...] = ()
    batches: tuple[PositiveInt, ...] = (1,)
    threads: PositiveInt | None = None
    runtime: str | None = None
    seconds: PositiveFloat = 2.0  # Per row.
    sustain: NonNegativeFloat = 0.0
    memory: bool = True
    image: Path | None = None


def measure(paths: Sequence[Path], plan: Plan) -> list[list[Row]]:
    """Return each model's rows: one per size and batch that it can take."""
    image = read_image(plan.image) if plan.image else example_board()
    with ExitStack() as runners:
        cases: list[tuple[int, Subject, Workload]] = []
        for number, path in enumerate(paths):
            subject = Subject(path, plan.threads, plan.runtime)
            runners.callback(subject.runner.close)
            sweep = (subject.workload(image, *each) for each in product(plan.sizes or [None], plan.batches))
            # One row per shape, so a third-party model with a fixed input has one whatever the sweep.
            cases += [(number, subject, load) for load in {w.shape: w for w in sweep}.values()]
        latencies = interleaved([workload.call for *_, workload in cases], plan.seconds)
        device = describe_device()  # Straight after the load, while clocks are as they were under it.
        rows: list[list[Row]] = [[] for _ in paths]
        for (number, subject, workload), latency in zip(cases, latencies, strict=True):
            batch = workload.shape[0]
            row = Row(
                model=str(subject.path),
                runtime=subject.runner.runtime,
                precision=subject.precision,
                params=subject.params,
                gflops=subject.gflops(workload.shape),
                bytes=subject.bytes,
                fps=1000 * batch / latency.p50_ms,
                batch=batch,
                shape=workload.shape,
                size=workload.size if subject.manifest else None,
                threads=plan.threads,
                cuda_graph=getattr(subject.runner, "uses_graph", None),
                device=device,
                **latency.model_dump(),
            )
            _measure_under_load(row, workload, plan.sustain)
            if plan.memory:
                peaks = peak_memory(subject.path, plan.threads, plan.runtime, workload.size, batch)
                row = row.model_copy(update=peaks)
            rows[number].append(row)
    return rows


def _measure_under_load(row: Row, workload: Workload, sustain: float) -> None:
    """Fill in a row's power and throttling. For those the model must run alone, not in turns with others."""
    with power_meter(on_gpu=row.runtime in GPU_RUNTIMES) as meter:
        if not (sustain or meter):
            return
        windows = sustained(workload.call, sustain or POWER_SECONDS, meter)
    if watts := [window.watts for window in windows if window.watts is not None]:
        images = row.batch * sum(window.calls for window in windows)
        row.watts, row.joules_per_image = fmean(watts), fmean(watts) * windows[-1].seconds / images
    if sustain:
        quarter = max(1, len(windows) // 4)
        first, last = (fmean(window.p50_ms for window in part) for part in (windows[:quarter], windows[-quarter:]))
        row.sustained, row.slowdown = windows, last / first

"""Latency, measured so that ratios hold on a noisy machine."""

import time
from collections.abc import Sequence

import numpy as np

from edgekit.bench.power import Meter, Reading
from edgekit.bench.results import Latency, Window
from edgekit.bench.subjects import Timed
from edgekit.core.console import progress_bar

TURN_SECONDS = 0.05
FEWEST_ROUNDS = 5
WINDOWS = 20
SHORTEST_WINDOW_SECONDS = 1.0  # Power readings are averaged over about this long.


def interleaved(calls: Sequence[Timed], seconds: float) -> list[Latency]:
    """Time each call for about `seconds`, in short turns, so that all of them meet the same disturbances."""
    samples: list[list[tuple[float, float, float]]] = [[] for _ in calls]
    rounds, started, budget = 0, time.perf_counter(), seconds * len(calls)
    with progress_bar("timing") as show:
        while (spent := time.perf_counter() - started) < budget or rounds < FEWEST_ROUNDS:
            show(min(1.0, spent / budget), "")
            for call, kept in zip(calls, samples, strict=True):
                call()  # Not counted: it refills the caches, and resizes an engine that two sizes share.
                kept += _repeat(call, TURN_SECONDS)
            rounds += 1
    return [_summary(np.array(kept) * 1000) for kept in samples]


def sustained(call: Timed, seconds: float, meter: Meter | None) -> list[Window]:
    """Run one call without a break, and return how its latency, power and heat went over time."""
    count = int(np.clip(seconds // SHORTEST_WINDOW_SECONDS, 1, WINDOWS))
    windows = []
    call()
    if meter:
        meter.read()  # Drops what it gathered before this call began.
    started = time.perf_counter()
    with progress_bar("sustained load") as show:
        for done in range(count):
            show(done / count, "")
            totals = np.sum(_repeat(call, seconds / count), axis=1) * 1000
            reading = meter.read() if meter else Reading()
            at = time.perf_counter() - started
            windows.append(Window(seconds=at, calls=len(totals), p50_ms=np.median(totals), **reading._asdict()))
    return windows


def _repeat(call: Timed, seconds: float) -> list[tuple[float, float, float]]:
    until = time.perf_counter() + seconds
    samples = [call()]
    while time.perf_counter() < until:
        samples.append(call())
    return samples


def _summary(parts: np.ndarray) -> Latency:
    p50, p99 = np.percentile(parts.sum(axis=1), [50, 99])
    pre, network, post = np.median(parts, axis=0)
    return Latency(p50_ms=p50, p99_ms=p99, pre_ms=pre, network_ms=network, post_ms=post, calls=len(parts))

"""How far to prune for a speed-up."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field

from edgekit.bench.subjects import Timed, bare
from edgekit.bench.timing import interleaved
from edgekit.checkpoint import Checkpoint
from edgekit.compress.prune import Pruner
from edgekit.core.errors import GateError
from edgekit.core.images import round_up
from edgekit.core.manifest import Record
from edgekit.export.to_onnx import to_onnx, with_kernels
from edgekit.loading import onnx_runner

TIMING_SECONDS = 0.4  # Of each model, in each of about six comparisons.
LARGEST_SIDE = 640  # Latency follows the area, so larger images would give the same ratio, more slowly.

Target = Literal["cpu", "gpu", "jetson"]


class Goal(Record):
    """On a CPU the speed-up is timed. That clock says nothing of a GPU, so there it is in FLOPs."""

    speedup: float = Field(gt=1)
    target: Target = "cpu"
    runtime: Literal["onnxruntime", "openvino"] = "onnxruntime"


class Depth(Record):
    cuts: int
    speedup: float
    measure: str  # A runtime, or "FLOPs".


def depth_for(goal: Goal, checkpoint: Checkpoint, pruner: Pruner) -> Depth:
    """Return the fewest cuts that reach the goal."""
    timed, most = goal.target == "cpu", len(pruner.flops) - 1
    measure = goal.runtime if timed else "FLOPs"
    speedup = cache(_clock(checkpoint, pruner, measure) if timed else lambda cuts: pruner.flops[0] / pruner.flops[cuts])
    if not most or speedup(most) < goal.speedup:
        raise GateError(
            f"this model can be pruned {speedup(most):.2f}× at most in {measure}, not {goal.speedup:g}×; "
            "ask for less or start from a smaller student"
        )
    cuts = bisect_left(range(most), goal.speedup, lo=1, key=speedup)
    return Depth(cuts=cuts, speedup=speedup(cuts), measure=measure)


def _clock(checkpoint: Checkpoint, pruner: Pruner, runtime: str) -> Callable[[int], float]:
    """Return a function that times the exported network after so many cuts beside the whole one, on one thread."""
    graph, wanted = to_onnx(checkpoint), checkpoint.manifest.preprocessing
    width, height = (round_up(min(side, LARGEST_SIDE), wanted.multiple) for side in wanted.usual_size)
    pixels = np.zeros((1, height, width, wanted.planes), np.uint8)

    def after(cuts: int) -> Timed:
        content = with_kernels(graph, pruner.kernels[cuts]).SerializeToString()
        return bare(onnx_runner(runtime)(content, "the pruned model", 1), pixels)

    def speedup(cuts: int) -> float:
        before, pruned = interleaved([whole, after(cuts)], TIMING_SECONDS)
        return before.p50_ms / pruned.p50_ms

    whole = after(0)
    return speedup

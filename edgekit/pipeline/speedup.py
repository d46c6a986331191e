"""Finding how far to prune for a wanted speed-up."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from edgekit.bench.subjects import Timed, bare
from edgekit.bench.timing import interleaved
from edgekit.checkpoint import Checkpoint
from edgekit.compress.int8 import add_quantizers
from edgekit.compress.prune import TENSOR_CORES, TOLERANCE, VECTOR, Plan, Pruner
from edgekit.core.errors import GateError
from edgekit.core.images import round_up
from edgekit.core.manifest import Record
from edgekit.export.to_onnx import to_onnx
from edgekit.export.weights import with_kernels
from edgekit.loading import onnx_runner

TIMING_SECONDS = 0.4  # Of each model, in each try.
TRIES = 6
EVERYTHING = 1e6  # A factor so large that every possible cut is made.
LARGEST_SIDE = 640  # Latency follows the area, so larger images would give the same ratio, more slowly.

Target = Literal["cpu", "arm", "gpu", "jetson"]


class Goal(Record):
    """For this CPU the speed-up is timed. That timing says nothing of a GPU or an ARM board, so FLOPs are counted."""

    speedup: float = Field(gt=1)
    target: Target = "cpu"
    runtime: Literal["onnxruntime", "openvino"] = "onnxruntime"
    # The INT8 form is then timed, as pruning gains less there. A goal that is out of reach gets the deepest pruning.
    for_cycle_time: bool = False

    @property
    def multiple(self) -> int:
        return VECTOR if self.target in ("cpu", "arm") else TENSOR_CORES


class Depth(Record):
    factor: float  # What the FLOPs are to be divided by.
    speedup: float
    measure: str  # A runtime, or "FLOPs".


def depth_for(goal: Goal, checkpoint: Checkpoint, pruner: Pruner) -> Depth:
    """Return the pruning that comes nearest to the goal without falling far short."""
    timed, factor = goal.target == "cpu", goal.speedup
    measure = goal.runtime if timed else "FLOPs"
    speedup_of = _timer(checkpoint, pruner, goal) if timed else lambda plan: pruner.whole.flops / plan.flops
    enough: list[Depth] = []
    best = 1.0
    for left in reversed(range(TRIES)):
        if not left and not enough:
            factor = EVERYTHING
        speedup = speedup_of(pruner.plan(factor))
        best, miss = max(best, speedup), speedup / goal.speedup - 1
        if miss >= -TOLERANCE:
            enough.append(Depth(factor=factor, speedup=speedup, measure=measure))
        if abs(miss) <= TOLERANCE:
            break
        factor /= 1 + miss
    if not enough and goal.for_cycle_time:
        return Depth(factor=EVERYTHING, speedup=speedup, measure=measure)
    if not enough:
        raise GateError(
            f"pruning can make this model at most {best:.2f} times as fast in {measure}, not {goal.speedup:g} times. "
            "Ask for a lower --speedup, or start from a smaller student"
        )
    return min(enough, key=lambda depth: depth.speedup)


def highest_int8_speedup(checkpoint: Checkpoint) -> float:
    """Return what the deepest pruning gains on this CPU. That is the same whichever channels matter."""
    pruner = Pruner(checkpoint.model, [], checkpoint.blank_input())
    return _timer(checkpoint, pruner, Goal(speedup=EVERYTHING, for_cycle_time=True))(pruner.plan(EVERYTHING))


def int8_form(checkpoint: Checkpoint) -> Checkpoint:
    """Return a copy that is not calibrated, and so is fit only to be timed."""
    add_quantizers((copy := checkpoint.copy()).model)
    return copy


def _timer(checkpoint: Checkpoint, pruner: Pruner, goal: Goal) -> Callable[[Plan], float]:
    """Return a function that gives a plan's speed-up, by timing the exported network with and without its cuts."""
    graph = to_onnx(int8_form(checkpoint) if goal.for_cycle_time else checkpoint)
    wanted = checkpoint.manifest.preprocessing
    width, height = (round_up(min(side, LARGEST_SIDE), wanted.multiple) for side in wanted.usual_size)
    pixels = np.zeros((1, height, width, wanted.planes), np.uint8)

    def after(plan: Plan) -> Timed:
        content = with_kernels(graph, plan.kernels).SerializeToString()
        return bare(onnx_runner(goal.runtime)(content, "the pruned model", 1), pixels)

    def speedup(plan: Plan) -> float:
        before, pruned = interleaved([whole, after(plan)], TIMING_SECONDS)
        return before.p50_ms / pruned.p50_ms

    whole = after(pruner.whole)
    return speedup

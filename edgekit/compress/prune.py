"""Structured pruning: remove the channels that matter least for what they cost."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgekit.compress.groups import Group, find_groups, remove_channels
from edgekit.nn.detector import Detector
from edgekit.nn.flops import count_flops
from edgekit.nn.losses import total
from edgekit.train.data.views import Batch
from edgekit.train.objective import Objective

VECTOR = 16  # Kernels work on this many channels at once, so removing fewer gains nothing.
TENSOR_CORES = 32  # TensorRT lays INT8 channels out in groups of this many.
TOLERANCE = 0.04  # The share by which a speed-up may miss.


Kernels = dict[str, tuple[int, int]]  # The first two axes of each convolution's weights, by the layer's name.


class Plan(NamedTuple):
    removed: dict[Group, int]
    kernels: Kernels
    flops: float


class Pruner:
    """Plans cuts in a model without touching it, and makes those of one plan.

    multiple: the widths to leave are multiples of this, until no such cut is left.
    """

    def __init__(self, model: Detector, batches: Iterable[Batch], pixels: Tensor, multiple: int = VECTOR) -> None:
        self._model, self._pixels, self._multiple = model, pixels, multiple
        self._ranked = {g: s.sort() for g, s in importance(model, find_groups(model, pixels), batches).items()}
        self._names = {layer: name for name, layer in model.named_modules() if isinstance(layer, nn.Conv2d)}
        kernels = {name: (len(layer.weight), layer.weight.shape[1]) for layer, name in self._names.items()}
        flops = count_flops(model, pixels)
        self._flops_per_pair = {name: flops[name] / math.prod(kernel) for name, kernel in kernels.items()}
        self.whole = Plan(dict.fromkeys(self._ranked, 0), kernels, flops[""])

    def plan(self, factor: float) -> Plan:
        """Return the least important cuts that divide the FLOPs by about `factor`, or else all that can be made."""
        plan, wanted = self.whole, self.whole.flops / factor
        # `high` is below the whole model's FLOPs, so that something is always cut.
        low, high = wanted / (1 + TOLERANCE), min(wanted * (1 + TOLERANCE), self.whole.flops - 1)
        while plan.flops > high and (steps := self._cuts(plan, self._multiple) or self._cuts(plan, VECTOR)):
            # In a small model one cut can be a fifth of the whole, so the best may go too far.
            fitting = {group: step for group, step in steps.items() if step.flops >= low}
            plan = steps[min(fitting or steps, key=lambda group: self._importance_per_flop(group, plan, steps[group]))]
        # If the last cut went too far, smaller ones that came before it are taken back.
        while plan.flops < low and (steps := {g: s for g, s in self._restorations(plan).items() if s.flops <= high}):
            plan = steps[max(steps, key=lambda group: self._importance_per_flop(group, steps[group], plan))]
        return plan

    def cut(self, plan: Plan) -> None:
        for group, count in plan.removed.items():
            if count:
                remove_channels(self._model, self._pixels, group, self._ranked[group].indices[:count].tolist())

    def _cuts(self, plan: Plan, step: int) -> dict[Group, Plan]:
        left = {group: len(self._ranked[group].values) - count for group, count in plan.removed.items()}
        return {g: self._changed(plan, g, width % step or step) for g, width in left.items() if width > step}

    def _restorations(self, plan: Plan) -> dict[Group, Plan]:
        return {
            group: self._changed(plan, group, -min(count, self._multiple))
            for group, count in plan.removed.items()
            if count
        }

    def _changed(self, plan: Plan, group: Group, count: int) -> Plan:
        """Return the plan with `count` more of the group's channels removed."""
        kernels, flops = plan.kernels.copy(), plan.flops
        for layer in group.writers | group.readers:
            name = self._names[layer]
            outputs, inputs = kernels[name]
            kernels[name] = (
                outputs - count * group.writers.get(layer, 0),
                inputs - count * group.readers.get(layer, 0),
            )
            flops -= self._flops_per_pair[name] * (outputs * inputs - math.prod(kernels[name]))
        return Plan(plan.removed | {group: plan.removed[group] + count}, kernels, flops)

    def _importance_per_flop(self, group: Group, before: Plan, after: Plan) -> float:
        lost = self._ranked[group].values[before.removed[group] : after.removed[group]].sum().item()
        return lost / (before.flops - after.flops)


def importance(model: Detector, groups: list[Group], batches: Iterable[Batch]) -> dict[Group, Tensor]:
    """Return, per root channel, its Taylor importance: the squared first-order change in the loss without it."""
    objective = Objective(model).eval()
    scores = {group: torch.zeros(group.root.out_channels) for group in groups}
    for batch in batches:
        total(objective(batch)).backward()
        for group in groups:
            for norm, channels, roots in group.norms:
                change = torch.stack([p.detach() * p.grad for p in norm.parameters() if p.grad is not None]).sum(0)
                scores[group].index_add_(0, roots, change[channels].square())
        model.zero_grad()
    return scores

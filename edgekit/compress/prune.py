"""Structured pruning: remove the channels that matter least for what they cost."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from edgekit.compress.groups import Group, find_groups, remove_channels
from edgekit.core.errors import GateError
from edgekit.nn.detector import Detector
from edgekit.nn.flops import count_flops
from edgekit.train.objective import Objective
from edgekit.train.views import Batch

VECTOR = 16  # Kernels work on this many channels at once, so removing fewer gains nothing.


def prune(model: Detector, batches: Iterable[Batch], speedup: float, pixels: Tensor) -> float:
    """Cut the model's FLOPs on `pixels` by at least `speedup`, in place. Return the factor reached."""
    groups = find_groups(model, pixels)
    ranked = {group: scores.sort() for group, scores in importance(model, groups, batches).items()}
    flops = count_flops(model, pixels)
    costs = {layer: flops[name] for name, layer in model.named_modules() if isinstance(layer, nn.Conv2d)}
    removed = dict.fromkeys(groups, 0)

    def after_next_cut(group: Group) -> int:
        left = group.root.out_channels - removed[group]
        return removed[group] + (left % VECTOR or VECTOR)

    def harm_per_flop(group: Group) -> float:
        harm = ranked[group].values[removed[group] : after_next_cut(group)].sum().item()
        return harm / (cost - _cost(costs, removed | {group: after_next_cut(group)}))

    while (cost := _cost(costs, removed)) * speedup > flops[""]:
        cuttable = [group for group in groups if after_next_cut(group) < group.root.out_channels]
        if not cuttable:
            raise GateError(
                f"this model can be pruned {flops[''] / cost:.2f}× at most, not {speedup:g}×; "
                "ask for less or start from a smaller student"
            )
        cheapest = min(cuttable, key=harm_per_flop)
        removed[cheapest] = after_next_cut(cheapest)
    for group, count in removed.items():
        if count:
            remove_channels(model, pixels, group, ranked[group].indices[:count].tolist())
    return flops[""] / count_flops(model, pixels)[""]


def importance(model: Detector, groups: list[Group], batches: Iterable[Batch]) -> dict[Group, Tensor]:
    """Return, per root channel, the squared first-order change in the loss if it were silenced."""
    objective = Objective(model).eval()
    scores = {group: torch.zeros(group.root.out_channels) for group in groups}
    for batch in batches:
        torch.stack(list(objective(batch).values())).sum().backward()
        for group in groups:
            for norm, channels, roots in group.norms:
                change = torch.stack([p.detach() * p.grad for p in norm.parameters() if p.grad is not None]).sum(0)
                scores[group].index_add_(0, roots, change[channels].square())
        model.zero_grad()
    return scores


def _cost(costs: dict[nn.Conv2d, int], removed: dict[Group, int]) -> float:
    outputs, inputs = dict.fromkeys(costs, 1.0), dict.fromkeys(costs, 1.0)
    for group, count in removed.items():
        for layer, each in group.writers.items():
            outputs[layer] -= count * each / layer.out_channels
        for layer, each in group.readers.items():
            inputs[layer] -= count * each / layer.in_channels
    return sum(flops * outputs[layer] * inputs[layer] for layer, flops in costs.items())

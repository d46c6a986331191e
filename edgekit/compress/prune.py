"""Structured pruning: remove the channels that matter least for what they cost."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from edgekit.compress.groups import Group, find_groups, remove_channels
from edgekit.nn.detector import Detector
from edgekit.nn.flops import count_flops
from edgekit.nn.losses import total
from edgekit.train.objective import Objective
from edgekit.train.views import Batch

VECTOR = 16  # Kernels work on this many channels at once, so removing fewer gains nothing.


Kernels = dict[str, tuple[int, int]]  # The first two axes of each convolution's weights, by the layer's name.


class Pruner:
    """Ranks every cut that can be made in a model. `kernels[n]` and `flops[n]` are the model's after the first n."""

    def __init__(self, model: Detector, batches: Iterable[Batch], pixels: Tensor) -> None:
        self._model, self._pixels = model, pixels
        self._ranked = {g: s.sort() for g, s in importance(model, find_groups(model, pixels), batches).items()}
        self._names = {layer: name for name, layer in model.named_modules() if isinstance(layer, nn.Conv2d)}
        self.kernels: list[Kernels] = [{name: (len(c.weight), c.weight.shape[1]) for c, name in self._names.items()}]
        flops = count_flops(model, pixels)
        self._flops_per_pair = {name: flops[name] / math.prod(kernel) for name, kernel in self.kernels[0].items()}
        self._removed = [dict.fromkeys(self._ranked, 0)]
        while cuttable := [group for group in self._ranked if self._left(group) > VECTOR]:
            group = min(cuttable, key=self._harm_per_flop)
            self.kernels.append(self.kernels[-1] | self._after_cut(group))
            self._removed.append(self._removed[-1] | {group: self._removed[-1][group] + self._next_cut(group)})
        self.flops = [self._flops(kernels) for kernels in self.kernels]

    def cut(self, cuts: int) -> None:
        """Make the first so many cuts, in place."""
        for group, count in self._removed[cuts].items():
            if count:
                remove_channels(self._model, self._pixels, group, self._ranked[group].indices[:count].tolist())

    def _left(self, group: Group) -> int:
        return len(self._ranked[group].values) - self._removed[-1][group]

    def _next_cut(self, group: Group) -> int:
        return self._left(group) % VECTOR or VECTOR

    def _after_cut(self, group: Group) -> Kernels:
        """Return the kernels that the group's next cut changes."""
        count, changed = self._next_cut(group), {}
        for layer in group.writers | group.readers:
            outputs, inputs = self.kernels[-1][self._names[layer]]
            outputs, inputs = (
                outputs - count * group.writers.get(layer, 0),
                inputs - count * group.readers.get(layer, 0),
            )
            changed[self._names[layer]] = (outputs, inputs)
        return changed

    def _harm_per_flop(self, group: Group) -> float:
        harm = self._ranked[group].values[self._removed[-1][group] :][: self._next_cut(group)].sum().item()
        after = self._after_cut(group)
        return harm / (self._flops({name: self.kernels[-1][name] for name in after}) - self._flops(after))

    def _flops(self, kernels: Kernels) -> float:
        return sum(self._flops_per_pair[name] * math.prod(kernel) for name, kernel in kernels.items())


def importance(model: Detector, groups: list[Group], batches: Iterable[Batch]) -> dict[Group, Tensor]:
    """Return, per root channel, the squared first-order change in the loss if it were silenced."""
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

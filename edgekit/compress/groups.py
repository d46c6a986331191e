"""Which channels can only be removed together, as traced by torch-pruning."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
import torch_pruning as tp
from torch import Tensor, nn

from edgekit.nn.detector import Detector


@dataclass(eq=False)
class Group:
    """Everything tied to the output channels of `root`, each of which can be removed on its own."""

    root: nn.Conv2d
    norms: list[tuple[nn.BatchNorm2d, Tensor, Tensor]] = field(default_factory=list)  # With channels and their roots.
    writers: dict[nn.Conv2d, int] = field(default_factory=dict)  # Output channels lost per root channel.
    readers: dict[nn.Conv2d, int] = field(default_factory=dict)  # Input channels lost per root channel.


def find_groups(model: Detector, pixels: Tensor) -> list[Group]:
    graph = _trace(model, pixels)
    dense = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d) and layer.groups == 1]
    groups: list[Group] = []
    # Narrowest first: a Ghost block's channel i takes i + C/2 with it, so only its dense half is free to choose.
    for root in sorted(dense, key=lambda layer: layer.out_channels):
        if any(root in group.writers for group in groups):
            continue
        group = Group(root)
        for item in graph.get_pruning_group(root, tp.prune_conv_out_channels, list(range(root.out_channels))):
            layer = item.dep.target.module
            if isinstance(layer, nn.BatchNorm2d):
                group.norms.append((layer, torch.tensor(item.idxs), torch.tensor(item.root_idxs)))
            elif isinstance(layer, nn.Conv2d):
                writes = layer.groups > 1 or graph.is_out_channel_pruning_fn(item.dep.handler)
                (group.writers if writes else group.readers)[layer] = len(item.idxs) // root.out_channels
        groups.append(group)
    return [group for group in groups if group.norms]  # Predictors have none, and must keep every output.


def remove_channels(model: Detector, pixels: Tensor, group: Group, channels: Sequence[int]) -> None:
    # Traced afresh: torch-pruning remembers each concatenation's offsets, which an earlier removal has moved.
    _trace(model, pixels).get_pruning_group(group.root, tp.prune_conv_out_channels, list(channels)).prune()


def _trace(model: Detector, pixels: Tensor) -> tp.DependencyGraph:
    def outputs(model: Detector, pixels: Tensor) -> list[Tensor]:
        # Not the features: torch-pruning forgets that a tensor is a concatenation if it is also an output.
        prediction = model(pixels)._replace(features={})
        return [level for maps in prediction for level in maps.values()]

    return tp.DependencyGraph().build_dependency(model.eval(), pixels, forward_fn=outputs)

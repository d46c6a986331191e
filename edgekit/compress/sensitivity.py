"""Finding the layers that INT8 harms most, to keep them in float."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from edgekit.compress.int8 import Int8Conv, Quantized, keep_in_float
from edgekit.nn.blocks import Patches
from edgekit.nn.detector import Detector
from edgekit.nn.losses import total
from edgekit.train.objective import Objective
from edgekit.train.views import Batch

TOLERANCE = 0.01  # The share by which rounding may raise the loss.
MOST_IN_FLOAT = 0.25  # Of the layers. With more, the model would be no faster than in float.


def spare_sensitive(model: Detector, batches: Sequence[Batch]) -> tuple[str, ...]:
    """Keep a calibrated model's most sensitive layers in float until its loss is near the float one. Return them."""
    objective = Objective(model).eval()
    points = {name: layer for name, layer in model.named_modules() if isinstance(layer, Quantized)}
    points = {name: point for name, point in points.items() if not isinstance(point.layer, Patches)}

    @torch.no_grad()
    def loss_with(floats: Sequence[str]) -> float:
        keep_in_float(model, floats)
        return sum(total(objective(batch)).item() for batch in batches)

    allowed = (1 + TOLERANCE) * loss_with(list(points))
    if loss_with(()) <= allowed:
        return ()
    harms = _harms(objective, points, batches)
    ranked, most, count = sorted(harms, key=harms.__getitem__, reverse=True), int(MOST_IN_FLOAT * len(points)), 1
    while loss_with(ranked[:count]) > allowed and count < most:
        count = min(most, count + 1 + count // 2)
    return tuple(ranked[:count])


def _harms(objective: Objective, points: dict[str, Quantized], batches: Sequence[Batch]) -> dict[str, float]:
    """Return how much the rounding of each layer's output and weights disturbs the loss, to first order."""
    keep_in_float(objective.model, list(points))
    harms: dict[str, float] = defaultdict(float)

    def watch(name: str, exact: Tensor, rounded: Tensor) -> None:
        error = (rounded - exact).detach()

        def add(gradient: Tensor) -> None:
            harms[name] += (gradient * error).square().sum().item()

        hooks.append(exact.register_hook(add))

    hooks = [
        point.register_forward_hook(lambda point, _, output, name=name: watch(name, output, point.rounded(output)))
        for name, point in points.items()
    ]
    for name, point in points.items():
        for conv in point.modules():
            if isinstance(conv, Int8Conv):
                watch(name, conv.weight, torch.mul(*conv.integers()))
    for batch in batches:
        total(objective(batch)).backward()
    objective.zero_grad()
    for hook in hooks:
        hook.remove()
    return harms

"""Finding the layers that INT8 harms most, to keep them in float."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from edgekit.compress.int8 import Int8Conv, Quantized, keep_in_float
from edgekit.nn.blocks import Patches
from edgekit.nn.detector import Detector
from edgekit.nn.losses import total
from edgekit.train.data.views import Batch
from edgekit.train.objective import Objective

TOLERANCE = 0.01  # The share by which rounding may raise the loss.
MAX_FLOAT_SHARE = 0.25  # Of the layers. With more, the model would be no faster than in float.


def spare_sensitive(model: Detector, batches: Sequence[Batch]) -> tuple[str, ...]:
    """Keep a calibrated model's most sensitive layers in float until its loss is near the float one. Return them."""
    objective = Objective(model).eval()
    quantizers = {name: layer for name, layer in model.named_modules() if isinstance(layer, Quantized)}
    quantizers = {name: quantizer for name, quantizer in quantizers.items() if not isinstance(quantizer.layer, Patches)}

    @torch.no_grad()
    def loss_with(floats: Sequence[str]) -> float:
        keep_in_float(model, floats)
        return sum(total(objective(batch)).item() for batch in batches)

    allowed = (1 + TOLERANCE) * loss_with(list(quantizers))
    if loss_with(()) <= allowed:
        return ()
    sensitivity = _sensitivities(objective, quantizers, batches)
    ranked = sorted(sensitivity, key=sensitivity.__getitem__, reverse=True)
    most, count = int(MAX_FLOAT_SHARE * len(quantizers)), 1
    while loss_with(ranked[:count]) > allowed and count < most:
        count = min(most, count + 1 + count // 2)
    return tuple(ranked[:count])


def _sensitivities(
    objective: Objective, quantizers: dict[str, Quantized], batches: Sequence[Batch]
) -> dict[str, float]:
    """Return how much the rounding of each layer's output and weights disturbs the loss, to first order."""
    keep_in_float(objective.model, list(quantizers))
    sensitivity: dict[str, float] = defaultdict(float)

    def watch(name: str, exact: Tensor, rounded: Tensor) -> None:
        error = (rounded - exact).detach()

        def add(gradient: Tensor) -> None:
            sensitivity[name] += (gradient * error).square().sum().item()

        hooks.append(exact.register_hook(add))

    hooks = [
        quantizer.register_forward_hook(
            lambda quantizer, _, output, name=name: watch(name, output, quantizer.rounded(output))
        )
        for name, quantizer in quantizers.items()
    ]
    for name, quantizer in quantizers.items():
        for conv in quantizer.modules():
            if isinstance(conv, Int8Conv):
                watch(name, conv.weight, torch.mul(*conv.integers()))
    for batch in batches:
        total(objective(batch)).backward()
    objective.zero_grad()
    for hook in hooks:
        hook.remove()
    return sensitivity

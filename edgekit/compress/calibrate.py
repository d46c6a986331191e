"""Setting each activation's INT8 range from training images."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

import torch
from torch import Tensor, nn

from edgekit.compress.int8 import Quantized
from edgekit.nn.blocks import Concat, Patches, Upsample


@torch.no_grad()
def calibrate(model: nn.Module, batches: Iterable[Tensor]) -> None:
    """Give each activation the mean of its batches' peaks.

    Not a percentile: on a nearly perfect board the rare large values are the defects.
    """
    points = [layer for layer in model.modules() if isinstance(layer, Quantized)]
    peaks: dict[Quantized, list[float]] = defaultdict(list)
    signed: set[Quantized] = set()
    tied = {point: {point} for point in points}
    makers: dict[Tensor, Quantized] = {}

    def observe(point: Quantized, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        makers[output] = point
        peaks[point].append(output.abs().max().item())
        if output.min() < 0:
            signed.add(point)
        if isinstance(point.layer, Concat | Upsample):  # With one scale these are plain copies.
            family = tied[point].union(*(tied[makers[x]] for x in inputs))
            tied.update(dict.fromkeys(family, family))

    hooks = [point.register_forward_hook(observe) for point in points]
    for point in points:
        point.rounding = False
    for pixels in batches:
        model(pixels)
        makers.clear()
    for point, hook in zip(points, hooks, strict=True):
        hook.remove()
        point.rounding = True
        if not isinstance(point.layer, Patches):  # Pixels are whole numbers already.
            point.set_range(max(fmean(peaks[member]) for member in tied[point]), bool(tied[point] & signed))

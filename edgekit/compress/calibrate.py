"""Setting each activation's INT8 range from training images."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor, nn

from edgekit.compress.int8 import COPIES, Int8Conv, Quantized
from edgekit.nn.blocks import Patches


@torch.no_grad()
def calibrate(model: nn.Module, batches: Sequence[Tensor]) -> None:
    """Give each activation the mean of its batches' peaks.

    Not a percentile: on a nearly perfect board the rare large values are the defects.
    """
    quantizers = [layer for layer in model.modules() if isinstance(layer, Quantized)]
    if isinstance(patches := quantizers[0].layer, Patches) and patches.gamma:
        # Whitened filters sum to almost zero. Plain rounding would let brightness drown the detail that they see.
        stem = next(layer for layer in model.modules() if isinstance(layer, Int8Conv))
        stem.round_keeping_sums(fmean(patches(pixels).mean().item() for pixels in batches))
    peaks: dict[Quantized, list[float]] = defaultdict(list)
    signed: set[Quantized] = set()
    tied = {quantizer: {quantizer} for quantizer in quantizers}
    producers: dict[Tensor, Quantized] = {}

    def observe(quantizer: Quantized, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        producers[output] = quantizer
        peaks[quantizer].append(output.abs().max().item())
        if output.min() < 0:
            signed.add(quantizer)
        if isinstance(quantizer.layer, COPIES):
            sharing = tied[quantizer].union(*(tied[producers[x]] for x in inputs))
            tied.update(dict.fromkeys(sharing, sharing))

    hooks = [quantizer.register_forward_hook(observe) for quantizer in quantizers]
    for quantizer in quantizers:
        quantizer.rounding = False
    for pixels in batches:
        model(pixels)
        producers.clear()
    for quantizer, hook in zip(quantizers, hooks, strict=True):
        hook.remove()
        quantizer.rounding = True
        if not isinstance(quantizer.layer, Patches):  # Pixels fill the range from 0 to 1 already.
            quantizer.set_range(max(fmean(peaks[member]) for member in tied[quantizer]), bool(tied[quantizer] & signed))

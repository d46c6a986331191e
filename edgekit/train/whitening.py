"""Patch whitening, which lets a student learn faint texture in grey photographs as quickly as brightness.

In such a patch, brightness varies about a hundred times as much as fine detail does. A filter sees the detail only
if its weights sum to almost exactly zero, and every ordinary update upsets that sum. So the first convolution starts
and moves as if its input had been whitened. Its weights stay ordinary ones, and inference costs no more.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from edgekit.nn.blocks import Conv, Patches
from edgekit.nn.detector import Detector

VARIANCE_FLOOR = 1e-4  # As a share of the largest variance. Whatever varies less is noise.

Whitening = dict[Tensor, Tensor]  # For a 1×1 kernel, the symmetric matrix that whitens its input.


@torch.no_grad()
def whiten_stem(model: Detector, batches: Iterable[Tensor], fresh: bool) -> Whitening:
    """Return what the optimiser needs, which is nothing unless the model is a float one for grey photographs.

    fresh: whether its weights are still random. They are then made random in the whitened space.
    """
    match list(getattr(model.backbone, "stem", ())):
        case [Patches(gamma=True) as patches, Conv(conv=conv), *_]:
            matrix = _zca(torch.cat([patches(pixels.cpu()).transpose(0, 1).flatten(1) for pixels in batches], dim=1))
            if fresh:
                conv.weight.copy_((conv.weight.flatten(1) @ matrix).view_as(conv.weight))
            return {conv.weight: matrix}
    return {}


def _zca(samples: Tensor) -> Tensor:
    """Return the whitening matrix for (C, N) samples, scaled so that its gains lie between 0.1 and 10."""
    variances, directions = torch.linalg.eigh(samples.double().cov())
    shares = (variances / variances.max()).nan_to_num(1).clamp(min=0)
    gains = (shares + VARIANCE_FLOOR).rsqrt() * VARIANCE_FLOOR**0.25
    return (directions * gains @ directions.T).float()

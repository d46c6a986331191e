"""Views that have no labels: two crops blended, or a part of one pasted into another. Only a teacher can score them."""

import numpy as np
import torch

from edgekit.nn.assign import IGNORE, Targets
from edgekit.nn.frozen import TOKEN_STRIDE
from edgekit.train.data.views import Batch

BLEND = 0.2, 0.5  # The range of the other crop's weight.


def mixed(rng: np.random.Generator, batch: Batch, share: float) -> Batch:
    """Return the batch with about that share of its crops mixed with their neighbours, and any tokens with them."""
    count, side = batch.pixels.shape[:2]
    cells = side // TOKEN_STRIDE
    chosen = rng.random(count) < share
    weights = np.zeros((count, cells, cells, 1), np.float32)
    for own in (weights[index] for index in np.flatnonzero(chosen)):
        if rng.random() < 0.5:
            own[:] = rng.uniform(*BLEND)
        else:  # Along the edges of tokens, so that each token still describes the pixels under it.
            size = rng.integers(1, cells, 2, endpoint=True)
            top, left = rng.integers(cells - size, endpoint=True)
            own[top : top + size[0], left : left + size[1]] = 1

    def mix(grid: torch.Tensor) -> torch.Tensor:
        places = np.arange(grid.shape[1]) * cells // grid.shape[1]
        weight = torch.from_numpy(weights[:, places][:, :, places]).to(grid.device)
        return grid.float().lerp(grid.roll(1, dims=0).float(), weight)

    boxes, labels, masks = batch.targets
    unlabelled = torch.from_numpy(chosen).to(boxes.device)
    whole = boxes.new_tensor([0, 0, side, side])
    targets = Targets(
        torch.where(unlabelled[:, None, None], whole, boxes), labels.masked_fill(unlabelled[:, None], IGNORE), masks
    )
    tokens = None if batch.tokens is None else mix(batch.tokens)
    return Batch(mix(batch.pixels).round().byte(), targets, tokens=tokens)

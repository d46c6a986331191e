"""The batch for each training step."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from edgekit.train.crops import Crops
from edgekit.train.mining import FalseAlarms
from edgekit.train.objective import Objective
from edgekit.train.views import Batch

POOL = 32
SEARCH_SHARE = 0.3  # Pixels searched for false alarms per pixel trained on: about a tenth of the time.


class Feed(nn.Module):
    """Batches come in pools. Each is used `uses` times, in a new view every time, so that cropping and a
    teacher's forward pass are paid for once. Between pools, the model's false alarms are looked up.
    """

    searched: Tensor  # The pool that the last search was for.

    def __init__(self, crops: Crops, objective: Objective, uses: int) -> None:
        super().__init__()
        self.alarms = FalseAlarms(crops)
        self.register_buffer("searched", torch.tensor(0))
        self._crops, self._uses = crops, uses
        self._pool: dict[int, Batch] = {}
        # Functions, so that the model does not become a submodule and get saved twice.
        self._prepare: Callable[[Batch], Batch] = objective.prepare
        pixels = SEARCH_SHARE * POOL * uses * crops.batch_size * crops.side**2
        self._search = lambda: self.alarms.search(objective.model, pixels) if objective.has_false_alarms else None

    def forward(self, step: int) -> Batch:
        lap, slot = divmod(step, POOL)
        pool, use = divmod(lap, self._uses)
        if pool > self.searched:
            self._pool.clear()
            self._search()
            self.searched.fill_(pool)
        if slot not in self._pool:
            self._pool[slot] = self._prepare(self._crops(pool * POOL + slot, self.alarms.spots.numpy()))
        return self._pool[slot].seen(self._crops.views[use % len(self._crops.views)])

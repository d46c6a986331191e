"""The batch for each training step."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from edgekit.core.manifest import NO_SHIFT, Shift
from edgekit.train.crops import Crops
from edgekit.train.cutting import Framing
from edgekit.train.objective import Objective
from edgekit.train.survey import Survey
from edgekit.train.team import team
from edgekit.train.views import Batch

POOL = 32
SEARCH_SHARE = 0.3  # Pixels searched for false alarms per pixel trained on: about a tenth of the time.
ZOOM_FADE = 0.6  # Over this last share of training. Zoom helps to find objects, but blurs how wide a margin boxes have.


class Feed(nn.Module):
    """Batches come in pools. Each is used `uses` times, in a new view every time, so that cropping and a
    teacher's forward pass are paid for once. Between pools, the survey goes on.
    """

    searched: Tensor  # The pool that the last search was for.
    zoom: Tensor

    def __init__(
        self, crops: Crops, objective: Objective, uses: int, shift: Shift = NO_SHIFT, fade: bool = True
    ) -> None:
        super().__init__()
        self.survey = Survey(crops, shift)
        self.register_buffer("searched", torch.tensor(0))
        self.register_buffer("zoom", torch.tensor(1.0))
        self._crops, self._uses, self._fade = crops, uses, fade
        self._pool: dict[int, Batch] = {}
        # Functions, so that the model does not become a submodule and get saved twice.
        self._prepare: Callable[[Batch], Batch] = objective.prepare
        pixels = SEARCH_SHARE * POOL * uses * crops.batch_size * crops.side**2
        self._search = lambda: self.survey.search(objective.model, pixels) if objective.has_false_alarms else None

    def forward(self, step: int, used: float) -> Batch:
        """used: the share of the budget that is spent."""
        lap, slot = divmod(step, POOL)
        pool, use = divmod(lap, self._uses)
        if pool > self.searched:
            self._pool.clear()
            self._search()
            self.searched.fill_(pool)
            if self._fade:
                self.zoom.fill_(min(1, (1 - used) / ZOOM_FADE))
        if slot not in self._pool:
            framing = Framing(self.zoom.item(), self.survey.shift)
            number = (pool * POOL + slot) * team().size + team().rank
            self._pool[slot] = self._prepare(self._crops(number, self.survey.spots.numpy(), framing))
        return self._pool[slot].seen(self._crops.views[use % len(self._crops.views)])

"""The batch for each training step."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from edgekit.core.manifest import NO_SHIFT, Shift
from edgekit.train.data.augment import CropSettings
from edgekit.train.data.hard_negatives import HardNegativeMiner
from edgekit.train.data.mixing import mixed
from edgekit.train.data.sampler import CropSampler
from edgekit.train.data.views import Batch
from edgekit.train.distributed import process_group
from edgekit.train.objective import Objective

POOL_SIZE = 32  # Batches.
MINING_SHARE = 0.3  # Pixels searched for hard negatives per pixel trained on. That takes about a tenth of the time.
ZOOM_FADE = 0.6  # Zoom fades out over this last share of training, since it blurs the margin that the labels leave.


class BatchLoader(nn.Module):
    """Makes a pool of batches and goes through it `reuse` times, each time in another flipped or turned view.

    Cropping and the teacher's forward pass are thus paid for once. Hard negatives are mined between two pools.
    It is a module so that its buffers are saved with the resume state, where its attributes' names are keys.
    """

    searched: Tensor  # The number of the pool for which hard negatives were last mined.
    zoom: Tensor

    def __init__(
        self,
        sampler: CropSampler,
        objective: Objective,
        reuse: int,
        shift: Shift = NO_SHIFT,
        fade_zoom: bool = True,
        mixed_views: float = 0,
    ) -> None:
        super().__init__()
        self.survey = HardNegativeMiner(sampler, shift)
        self.register_buffer("searched", torch.tensor(0))
        self.register_buffer("zoom", torch.tensor(1.0))
        self._sampler, self._reuse, self._fade_zoom = sampler, reuse, fade_zoom
        self._mixed_views = mixed_views
        self._pool: dict[int, Batch] = {}
        # Functions, so that the model does not become a submodule and get saved twice.
        self._prepare: Callable[[Batch], Batch] = objective.prepare
        pixels = MINING_SHARE * POOL_SIZE * reuse * sampler.batch_size * sampler.side**2
        self._mine = lambda: self.survey.mine(objective.model, pixels) if objective.mines_hard_negatives else None

    @property
    def label_shift(self) -> Shift:
        return self.survey.label_shift

    def forward(self, step: int, used: float) -> Batch:
        """Return the batch for a step, given the share of the budget that is used."""
        passes, slot = divmod(step, POOL_SIZE)
        pool, repeat = divmod(passes, self._reuse)
        if pool > self.searched:
            self._pool.clear()
            self._mine()
            self.searched.fill_(pool)
            if self._fade_zoom:
                self.zoom.fill_(min(1, (1 - used) / ZOOM_FADE))
        if slot not in self._pool:
            settings, group = CropSettings(self.zoom.item(), self.label_shift), process_group()
            number = (pool * POOL_SIZE + slot) * group.world_size + group.rank
            batch = self._sampler(number, self.survey.spots.numpy(), settings)
            if share := self._mixed_views * settings.zoom:  # They fade out with the zoom.
                batch = mixed(np.random.default_rng([number, *self._sampler.seed]), batch, share)
            self._pool[slot] = self._prepare(batch)
        return self._pool[slot].transformed(self._sampler.views[repeat % len(self._sampler.views)])

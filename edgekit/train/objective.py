"""What `fit` minimises."""

from torch import nn

from edgekit.nn.detector import Detector
from edgekit.nn.losses import Losses
from edgekit.train.data.views import Batch
from edgekit.train.whitening import Whitening


class Objective(nn.Module):
    """A batch in, named losses out. This one is the detector's own loss; distillation adds to it."""

    mines_hard_negatives = True  # False where a detection without a label may still be right.

    def __init__(self, model: Detector) -> None:
        super().__init__()
        self.model = model
        self.whitening: Whitening = {}
        self.teacher_weight = 1.0  # On all that a teacher adds. `fit` sets it by the schedule.

    def prepare(self, batch: Batch) -> Batch:
        """Add what is computed once for a batch that is used several times, such as a teacher's outputs."""
        return batch

    def forward(self, batch: Batch) -> Losses:
        return self.model.criterion(self.model(*batch.inputs), batch.targets)

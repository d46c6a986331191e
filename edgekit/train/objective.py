"""What `fit` minimises."""

from torch import nn

from edgekit.nn.detector import Detector
from edgekit.nn.losses import Losses
from edgekit.train.views import Batch


class Objective(nn.Module):
    """A batch in, named losses out. This one is the detector's own loss; distillation adds to it."""

    has_false_alarms = True  # Whether a detection with no label can be taken for one.

    def __init__(self, model: Detector) -> None:
        super().__init__()
        self.model = model

    def prepare(self, batch: Batch) -> Batch:
        """Add whatever needs working out only once for a batch, however often it is then used."""
        return batch

    def forward(self, batch: Batch) -> Losses:
        return self.model.criterion(self.model(batch.pixels), batch.targets)

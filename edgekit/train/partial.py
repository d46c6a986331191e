"""Learning from images in which only some objects have a box."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgekit.nn.assign import IGNORE, Targets
from edgekit.nn.detector import Detector
from edgekit.nn.losses import Losses
from edgekit.nn.overlap import iou
from edgekit.train.objective import Objective
from edgekit.train.views import Batch

SUSPECTS = 4  # Of each class in a batch, however low they score.
SURE = 0.5  # From this score, any number of places are suspects.
KNOWN = 0.3  # The IoU from which a detection is of a labelled object.


class PartlyLabelled(Objective):
    """Leaves out of the loss whatever the model suspects of being an unlabelled object of these classes.

    A harmless shape recurs, so it falls outside the few best suspects and is unlearned. A defect is rare, and stays in.
    """

    has_false_alarms = False

    def __init__(self, model: Detector, classes: Sequence[int]) -> None:
        super().__init__(model)
        self.classes = list(classes)

    def forward(self, batch: Batch) -> Losses:
        prediction = self.model(batch.pixels)
        # Without the cache, or the criterion would be given weights that were cast with no gradient.
        device = batch.pixels.device.type
        with torch.no_grad(), torch.autocast(device, enabled=torch.is_autocast_enabled(device), cache_enabled=False):
            boxes, scores = self.model.decode(prediction)
        return self.model.criterion(prediction, sparing(batch.targets, boxes, scores[..., self.classes]))


def sparing(targets: Targets, boxes: Tensor, scores: Tensor) -> Targets:
    """Return the targets, with the suspects among (B, N, 4) detections added as boxes to ignore."""
    unknown = iou(boxes[:, :, None], targets.boxes[:, None]).amax(dim=2) < KNOWN
    scores = scores * unknown[..., None]
    ranked = scores.flatten(0, 1).sort(dim=0, descending=True).values
    suspect = unknown & (scores >= ranked[:SUSPECTS][-1].clamp(max=SURE)).any(dim=2)
    labels = torch.full_like(suspect, IGNORE, dtype=torch.long)
    return Targets(torch.cat([targets.boxes, boxes * suspect[..., None]], 1), torch.cat([targets.labels, labels], 1))

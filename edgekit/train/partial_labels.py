"""Learning from images in which only some objects have a box."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgekit.nn.assign import IGNORE, Targets
from edgekit.nn.detector import Detector
from edgekit.nn.iou import iou
from edgekit.nn.losses import Losses
from edgekit.train.data.views import Batch
from edgekit.train.objective import Objective

TOP_K = 4  # So many unlabelled detections of each class in a batch are ignored, however low they score.
MIN_SCORE = 0.5  # From this score, any number of them are ignored.
LABELLED_IOU = 0.3  # The IoU from which a detection is of a labelled object.


class PartlyLabelled(Objective):
    """Ignores the model's best unlabelled detections of these classes in every other crop, since they may be real.

    If they were always ignored, a harmless shape that once scored well could never be learned as background.
    """

    mines_hard_negatives = False

    def __init__(self, model: Detector, classes: Sequence[int]) -> None:
        super().__init__(model)
        self.classes = list(classes)

    def forward(self, batch: Batch) -> Losses:
        prediction = self.model(batch.pixels)
        # Without the cache, or the criterion would be given weights that were cast with no gradient.
        device = batch.pixels.device.type
        with torch.no_grad(), torch.autocast(device, enabled=torch.is_autocast_enabled(device), cache_enabled=False):
            boxes, scores = self.model.decode(prediction)
        return self.model.criterion(prediction, ignore_suspects(batch.targets, boxes, scores[..., self.classes]))


def ignore_suspects(targets: Targets, boxes: Tensor, scores: Tensor) -> Targets:
    """Return the targets, with the best unlabelled of the (B, N, 4) detections ignored in every other image."""
    unknown = iou(boxes[:, :, None], targets.boxes[:, None]).amax(dim=2) < LABELLED_IOU
    scores = scores * unknown[..., None]
    ranked = scores.flatten(0, 1).sort(dim=0, descending=True).values
    suspect = unknown & (scores >= ranked[:TOP_K][-1].clamp(max=MIN_SCORE)).any(dim=2)
    suspect[1::2] = False
    labels = torch.full_like(suspect, IGNORE, dtype=torch.long)
    return Targets(torch.cat([targets.boxes, boxes * suspect[..., None]], 1), torch.cat([targets.labels, labels], 1))

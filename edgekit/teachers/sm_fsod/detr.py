"""One backbone, with a branch for the base classes and one more for each set that was added."""

import copy
from collections.abc import Collection, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgekit.core.boxes import SAME_OBJECT
from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Maps
from edgekit.nn.detector import Detector, Knowledge
from edgekit.nn.iou import iou
from edgekit.nn.losses import Losses
from edgekit.nn.render import rendered
from edgekit.teachers.sm_fsod.branch import Branch


class MetaDetr(Detector):
    """Its prediction is a pyramid for each branch. Only the last branch learns, so no class is ever forgotten."""

    neck: nn.ModuleList

    def __init__(self, backbone: nn.Module, neck: nn.Module, branch: Branch, multiple: int, context: int) -> None:
        super().__init__(backbone, nn.ModuleList([neck]), multiple, context)
        self.branches = cast(list[Branch], nn.ModuleList([branch]))

    def grow(self, count: int, confused: Collection[int] = ()) -> None:
        """Freeze what there is, and add a branch for `count` more classes. It starts as the base classes' branch."""
        known = len(self.branches[-1].supports.stored)
        yields_to = torch.tensor([label not in confused for label in range(known)])
        self.requires_grad_(False)
        self.neck.append(copy.deepcopy(self.neck[0]).requires_grad_())
        self.branches.append(self.branches[0].grown(yields_to, count).requires_grad_())

    def train(self, mode: bool = True) -> "MetaDetr":
        super().train(mode)
        if len(self.branches) > 1:
            self.backbone.eval()  # Otherwise its batch statistics would drift towards the few new images.
        return self

    def forward(self, pixels: Tensor) -> list[Maps]:
        maps = self.backbone(pixels)
        return [dict(sorted(neck(maps).items())) for neck in (self.neck[-1:] if self.training else self.neck)]

    def criterion(self, pyramids: Sequence[Maps], targets: Targets) -> Losses:
        return self.branches[-1].criterion(pyramids[-1], targets)

    def decode(self, pyramids: Sequence[Maps]) -> tuple[Tensor, Tensor]:
        first, *later = self.branches[-len(pyramids) :]
        boxes, scores = first(pyramids[0])
        scores = F.pad(scores, (len(first.yields_to), 0))
        for branch, features in zip(later, pyramids[1:], strict=True):
            new_boxes, new_scores = branch(features)
            # If the shots show no old class, this branch finds those objects too. The old detections suppress it.
            old_scores = (scores * branch.yields_to).amax(dim=2)[:, None]
            suppression = (old_scores * (iou(new_boxes[:, :, None], boxes[:, None]) > SAME_OBJECT)).amax(
                dim=2, keepdim=True
            )
            old, new = (
                F.pad(scores, (0, new_scores.shape[2])),
                F.pad(new_scores * (1 - suppression), (scores.shape[2], 0)),
            )
            boxes, scores = torch.cat([boxes, new_boxes], dim=1), torch.cat([old, new], dim=1)
        return boxes, scores

    def knowledge(self, pixels: Tensor) -> Knowledge:
        pyramids = self(pixels)
        features = {stride: torch.cat([each[stride] for each in pyramids], dim=1) for stride in pyramids[0]}
        return rendered(features, self.branches[0].encoder.levels, *self.decode(pyramids))

"""Cascade Mask R-CNN: each stage tightens the boxes of the one before, and is stricter about what counts."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torchvision.ops import clip_boxes_to_image

from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Stages
from edgekit.nn.detector import Detector, Knowledge
from edgekit.nn.losses import Losses
from edgekit.nn.render import rendered
from edgekit.teachers.swin_cascade.heads import BOX_GRID, MASK_SIDE, BoxStage, MaskHead, RoiPool
from edgekit.teachers.swin_cascade.matching import match
from edgekit.teachers.swin_cascade.proposals import ProposalNetwork, RpnOutput

# Each stage's IoU threshold, how finely it moves a box, and the weight of its losses.
STAGES = ((0.5, 10, 1.0), (0.6, 20, 0.5), (0.7, 30, 0.25))
USUAL_IOU = 0.85  # Scales its scores to a student's, which learns the IoU of its box as the score.
MIN_MASK_SCORE = 0.01  # A region that scores less is given its whole box.


class Cascade(Detector):
    """levels: the strides at which its detections are offered to students."""

    def __init__(
        self,
        backbone: Stages,
        neck: nn.Module,
        rpn: ProposalNetwork,
        stages: Sequence[BoxStage],
        mask_head: MaskHead | None,
        levels: Sequence[int],
        context: int,
    ) -> None:
        super().__init__(backbone, neck, max(backbone.widths), context)
        self.rpn = rpn
        self.pool = RoiPool(list(backbone.widths), BOX_GRID)
        self.stages = cast(Sequence[BoxStage], nn.ModuleList(stages))
        self.mask_head = mask_head
        self.mask_side = 2 * MASK_SIDE if mask_head else 0
        self.levels = levels

    def forward(self, pixels: Tensor) -> RpnOutput:
        return self.rpn(self.neck(self.backbone(pixels)), pixels.shape[1:3])

    def criterion(self, proposed: RpnOutput, targets: Targets) -> Losses:
        losses = self.rpn.criterion(proposed, targets)
        regions = self.rpn.propose(proposed)
        # The true boxes join in, so that every stage has positives from the first step.
        regions = torch.cat([targets.packed().boxes, regions], dim=1)
        for stage, (threshold, _, weight) in zip(self.stages, STAGES, strict=True):
            last_regions, matched = regions, match(regions, targets, threshold, threshold)
            logits, boxes = stage(self.pool(proposed, regions), regions)
            for name, loss in stage.criterion(logits, boxes, matched, targets).items():
                losses[name] = losses.get(name, 0) + weight * loss
            regions = clip_boxes_to_image(boxes.detach(), proposed.size)
        if self.mask_head:
            losses["mask"] = self.mask_head.criterion(proposed, last_regions, matched, targets)
        return losses

    def decode(self, proposed: RpnOutput) -> tuple[Tensor, Tensor]:
        """Return the last stage's boxes, with the mean of all stages' scores."""
        regions, scores = self.rpn.propose(proposed), []
        for stage in self.stages:
            logits, boxes = stage(self.pool(proposed, regions), regions)
            regions = clip_boxes_to_image(boxes, proposed.size)
            scores.append(logits.softmax(dim=-1)[..., :-1])
        return regions, torch.stack(scores).mean(dim=0)

    def masks(self, proposed: RpnOutput, boxes: Tensor, scores: Tensor) -> Tensor | None:
        if self.mask_head is None:
            return None
        masks, chosen = boxes.new_ones(*boxes.shape[:2], MASK_SIDE, MASK_SIDE), scores.amax(dim=-1) >= MIN_MASK_SCORE
        masks[chosen] = self.mask_head(proposed, boxes, chosen).sigmoid()
        return masks

    def knowledge(self, pixels: Tensor) -> Knowledge:
        proposed = self(pixels)
        boxes, scores = self.decode(proposed)
        return rendered(proposed.features, self.levels, boxes, USUAL_IOU * scores)

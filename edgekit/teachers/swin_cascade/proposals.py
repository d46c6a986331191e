"""The region proposal network.

torchvision's own returns losses or proposals by its mode, knows no ignored boxes and proposes a fixed number of
regions whatever the image's area, so this joins its parts anew.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.rpn import RPNHead, concat_box_prediction_layers
from torchvision.ops import clip_boxes_to_image, nms, sigmoid_focal_loss

from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Maps
from edgekit.nn.head import PRIOR_LOGIT
from edgekit.nn.iou import giou
from edgekit.nn.levels import MAX_CELLS
from edgekit.nn.losses import Losses
from edgekit.teachers.swin_cascade.matching import match

ASPECTS = (0.5, 1.0, 2.0)
POSITIVE, NEGATIVE = 0.6, 0.3
PIXELS_PER_PROPOSAL, MIN_PROPOSALS = 32**2, 16
PRE_NMS = 8  # Anchors that enter NMS for each proposal.
NMS_IOU = 0.7


class RpnOutput(NamedTuple):
    features: Maps
    size: tuple[int, int]  # Height and width of the input.
    anchors: Tensor  # (A, 4)
    logits: Tensor  # (B, A)
    deltas: Tensor  # (B, A, 4)


class ProposalNetwork(nn.Module):
    def __init__(self, strides: Sequence[int], width: int) -> None:
        super().__init__()
        self.anchors = AnchorGenerator([(MAX_CELLS * stride,) for stride in strides], [ASPECTS] * len(strides))
        self.head = RPNHead(width, len(ASPECTS))
        nn.init.constant_(self.head.cls_logits.bias, PRIOR_LOGIT)
        self.coder = BoxCoder((1.0, 1.0, 1.0, 1.0))

    def forward(self, features: Maps, size: tuple[int, int]) -> RpnOutput:
        logits, deltas = concat_box_prediction_layers(*self.head(list(features.values())))
        self.anchors.set_cell_anchors(torch.float32, logits.device)
        grids = [level.shape[2:] for level in features.values()]
        corners = self.anchors.grid_anchors(grids, [(stride, stride) for stride in features])
        # torchvision centres an anchor on its cell's corner.
        anchors = torch.cat([level + stride / 2 for level, stride in zip(corners, features, strict=True)])
        count = len(anchors)
        return RpnOutput(features, size, anchors, logits.float().view(-1, count), deltas.float().view(-1, count, 4))

    def criterion(self, proposed: RpnOutput, targets: Targets) -> Losses:
        matched = match(proposed.anchors[None], targets, POSITIVE, NEGATIVE, allow_low_quality=True)
        chosen, count = matched.positive, max(len(matched.matches[0]), 1)
        boxes = self.coder.decode_single(proposed.deltas[chosen], proposed.anchors[chosen.nonzero()[:, 1]])
        return {
            "rpn-class": (sigmoid_focal_loss(proposed.logits, chosen.float()) * matched.counted).sum() / count,
            "rpn-box": (1 - giou(boxes, targets.boxes[matched.matches])).sum() / count,
        }

    @torch.no_grad()
    def propose(self, proposed: RpnOutput) -> Tensor:
        """Return the (B, K, 4) likeliest regions. K follows the area, so that crops and boards are treated alike."""
        count = max(MIN_PROPOSALS, proposed.size[0] * proposed.size[1] // PIXELS_PER_PROPOSAL)
        logits, index = proposed.logits.topk(min(PRE_NMS * count, len(proposed.anchors)))
        deltas = proposed.deltas.take_along_dim(index[..., None], dim=1)
        boxes = self.coder.decode_single(deltas.flatten(0, 1), proposed.anchors[index.flatten()])
        boxes = clip_boxes_to_image(boxes.view_as(deltas), proposed.size)
        rank = logits.sigmoid()
        for image_boxes, image_rank in zip(boxes, rank, strict=True):
            image_rank[nms(image_boxes, image_rank, NMS_IOU)] += 1  # Survivors of NMS rank above all others.
        return boxes.take_along_dim(rank.topk(count).indices[..., None], dim=1)

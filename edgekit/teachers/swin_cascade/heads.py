"""The heads that look at one region at a time: a stage of the cascade, and the masks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.faster_rcnn import FastRCNNConvFCHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign, roi_align

from edgekit.nn.assign import Targets
from edgekit.nn.iou import giou
from edgekit.nn.losses import BOX_WEIGHT, Losses
from edgekit.teachers.swin_cascade.matching import Match
from edgekit.teachers.swin_cascade.proposals import RpnOutput

BOX_GRID, MASK_GRID = 7, 14
MASK_SIDE = 2 * MASK_GRID
MASK_LAYERS = 4


class RoiPool(nn.Module):
    """Cut each image's (K, 4) regions out of the pyramid, as (regions, C, grid, grid)."""

    def __init__(self, strides: Sequence[int], grid: int) -> None:
        super().__init__()
        self.align = MultiScaleRoIAlign(list(strides), grid, sampling_ratio=1)

    def forward(self, proposed: RpnOutput, regions: Sequence[Tensor]) -> Tensor:
        return self.align(proposed.features, list(regions), [proposed.size])


class BoxStage(nn.Module):
    """Classifies regions and tightens them. The higher `precision`, the finer its moves."""

    def __init__(self, width: int, convs: int, hidden: int, classes: int, precision: int) -> None:
        super().__init__()
        self.trunk = FastRCNNConvFCHead((width, BOX_GRID, BOX_GRID), [width] * convs, [hidden] * 2, nn.BatchNorm2d)
        self.classify = nn.Linear(hidden, classes + 1)  # Background comes last.
        self.locate = nn.Linear(hidden, 4)
        self.coder = BoxCoder((precision, precision, precision / 2, precision / 2))

    def forward(self, pooled: Tensor, regions: Tensor) -> tuple[Tensor, Tensor]:
        """Return (B, K, classes + 1) logits and (B, K, 4) boxes."""
        x = self.trunk(pooled)
        with torch.autocast(x.device.type, enabled=False):
            logits, deltas = self.classify(x.float()), self.locate(x.float())
        boxes = self.coder.decode_single(deltas, regions.flatten(0, 1))
        return logits.unflatten(0, regions.shape[:2]), boxes.view_as(regions)

    def criterion(self, logits: Tensor, boxes: Tensor, matched: Match, targets: Targets) -> Losses:
        target = torch.full_like(matched.positive, logits.shape[-1] - 1, dtype=torch.long)
        target[matched.positive] = targets.labels[matched.matches]
        per_region = F.cross_entropy(logits.mT, target, reduction="none")
        box_losses = 1 - giou(boxes[matched.positive], targets.boxes[matched.matches])
        return {
            "class": (per_region * matched.counted).sum() / matched.counted.sum().clamp(min=1),
            "box": BOX_WEIGHT * box_losses.sum() / max(len(box_losses), 1),
        }


class MaskHead(nn.Module):
    """One mask for a region, whatever its class."""

    def __init__(self, strides: Sequence[int], width: int) -> None:
        super().__init__()
        self.pool = RoiPool(strides, MASK_GRID)
        self.layers = nn.Sequential(MaskRCNNHeads(width, [width] * MASK_LAYERS, 1), MaskRCNNPredictor(width, width, 1))

    def forward(self, proposed: RpnOutput, regions: Tensor, chosen: Tensor) -> Tensor:
        """Return (P, side, side) logits for those of the (B, K, 4) regions that are chosen."""
        pooled = self.pool(proposed, [boxes[among] for boxes, among in zip(regions, chosen, strict=True)])
        return self.layers(pooled)[:, 0].float()

    def criterion(self, proposed: RpnOutput, regions: Tensor, matched: Match, targets: Targets) -> Tensor:
        assert targets.masks is not None
        logits, grids = self(proposed, regions, matched.positive), targets.masks[matched.matches]
        # Each grid spans its box, so measure the region from that box's corner, in the grid's cells.
        low, high = targets.boxes[matched.matches].chunk(2, dim=1)
        frames = (regions[matched.positive] - low.repeat(1, 2)) * (grids.shape[-1] / (high - low)).repeat(1, 2)
        numbered = torch.cat([torch.arange(len(frames), device=frames.device)[:, None], frames], dim=1)
        target = roi_align(grids[:, None].float(), numbered, MASK_SIDE, sampling_ratio=1, aligned=True)[:, 0]
        per_mask = F.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(dim=(1, 2))
        outlined = grids.any(dim=(1, 2))
        return (per_mask * outlined).sum() / outlined.sum().clamp(min=1)

"""Distillation losses. Maps are (B, C, H, W) float32, the student's first."""

import torch
from torch import Tensor
from torch.nn import functional as F

from edgekit.nn.blocks import Maps
from edgekit.nn.iou import giou
from edgekit.nn.losses import quality_focal

OBJECT_WEIGHT = 20  # Objects cover only a few cells in a hundred.


def centre_of(features: Tensor) -> Tensor:
    return features.mean(dim=(2, 3), keepdim=True)


def feature_centre(student: Tensor, teacher: Tensor) -> Tensor:
    """Return the mean squared distance between the maps' average feature vectors."""
    return F.mse_loss(centre_of(student), centre_of(teacher))


def feature_difference(student: Tensor, teacher: Tensor) -> Tensor:
    """Compare each position's cosine similarity to its own map's centre. The widths may differ."""
    ours, theirs = (F.cosine_similarity(maps, centre_of(maps), dim=1) for maps in (student, teacher))
    return F.mse_loss(ours, theirs)


def mimic(student: Tensor, teacher: Tensor, scores: Maps) -> Tensor:
    """Return the squared distance between features, counted most where the teacher's scores show an object."""
    objectness = [
        F.adaptive_max_pool2d(level.amax(dim=1, keepdim=True), teacher.shape[2:]) for level in scores.values()
    ]
    return ((student - teacher).square() * (1 + OBJECT_WEIGHT * torch.stack(objectness).amax(dim=0))).mean()


def channel_kl(student: Tensor, teacher: Tensor, present: Tensor, tau: float) -> Tensor:
    """Return τ² KL(teacher ‖ student) between each class's logits, softened over positions.

    present: (B, C) bool. The softmax of a class that is absent sums to one too, but says nothing.
    """
    ours, theirs = (F.log_softmax(logits[present].flatten(1) / tau, dim=1) for logits in (student, teacher))
    return tau**2 * F.kl_div(ours, theirs, log_target=True, reduction="sum") / max(len(ours), 1)


def soft_scores(logits: Tensor, scores: Tensor) -> Tensor:
    """Return the focal loss of the student's (B, N, C) logits towards the teacher's scores."""
    return quality_focal(logits, scores).sum() / scores.amax(dim=-1).square().sum().clamp(min=1)


def soft_boxes(student: Tensor, teacher: Tensor, confidence: Tensor) -> Tensor:
    """Return the GIoU loss between (B, N, 4) boxes, weighted by the teacher's squared (B, N) confidence."""
    weight = confidence.square()
    confident = weight > 0.01
    losses = 1 - giou(student[confident], teacher[confident])
    return (weight[confident] * losses).sum() / weight[confident].sum().clamp(min=1)


def rescaled(features: Tensor) -> Tensor:
    """Give the features a mean square of one. Unlike `standardised`, this keeps the direction of their centre."""
    return features * (features.square().mean() + 1e-8).rsqrt()


def standardised(features: Tensor) -> Tensor:
    """Give each channel zero mean and unit variance, so that families with different scales can be compared."""
    return F.batch_norm(features, None, None, training=True)

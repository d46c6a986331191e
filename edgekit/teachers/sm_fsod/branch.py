"""All that follows the neck: a deformable DETR whose classes are given by supports."""

import copy

import torch
from torch import Tensor, nn

from edgekit.nn.assign import Targets, assign
from edgekit.nn.blocks import Maps
from edgekit.nn.losses import Losses, dense_loss
from edgekit.teachers.sm_fsod.decoder import Decoder, DecoderOutput
from edgekit.teachers.sm_fsod.encoder import Encoder
from edgekit.teachers.sm_fsod.hungarian import denoising_loss, hungarian_loss
from edgekit.teachers.sm_fsod.prototypes import Supports
from edgekit.teachers.sm_fsod.queries import denoising_queries, select_queries


class Branch(nn.Module):
    """Takes a pyramid. It learns with an episode's supports, and predicts with the stored ones."""

    yields_to: Tensor  # For each earlier class, whether its detections suppress this branch's.

    def __init__(self, supports: Supports, encoder: Encoder, decoder: Decoder) -> None:
        super().__init__()
        self.supports = supports
        self.encoder = encoder
        self.decoder = decoder
        self.register_buffer("yields_to", torch.zeros(0, dtype=torch.bool))

    def grown(self, yields_to: Tensor, count: int) -> "Branch":
        """Return a copy that reports `count` more classes."""
        branch = copy.deepcopy(self)
        branch.supports.widen(len(yields_to) + count)
        branch.yields_to = yields_to
        return branch

    def criterion(self, features: Maps, targets: Targets) -> Losses:
        real = targets.packed()
        encoded = self.encoder(features, self.supports.episode(features, real))
        starts = select_queries(encoded.proposals)
        count, layers = starts.shape[1], []
        for boxes, logits in self.decoder(encoded, [starts, *denoising_queries(real)]):
            matched, denoised = (
                DecoderOutput(boxes[:, :count], logits[:, :count]),
                DecoderOutput(boxes[:, count:], logits[:, count:]),
            )
            layers.append(hungarian_loss(matched, targets) | {"denoise": denoising_loss(denoised, real)})
        proposing = dense_loss(encoded.proposals, assign(encoded.proposals.logits, targets))
        losses = {name: torch.stack([layer[name] for layer in layers]).mean() for name in layers[0]}
        return losses | {f"proposal-{name}": loss for name, loss in proposing.items()}

    def forward(self, features: Maps) -> tuple[Tensor, Tensor]:
        """Return boxes, and the scores of its own classes."""
        images = len(next(iter(features.values())))
        encoded = self.encoder(features, self.supports.stored.expand(images, -1, -1, -1))
        boxes, logits = self.decoder(encoded, [select_queries(encoded.proposals)])[-1]
        return boxes, logits[..., len(self.yields_to) :].sigmoid()

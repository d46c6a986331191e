"""The deformable encoder, which ends by proposing a box at every cell."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgekit.nn.blocks import Maps
from edgekit.nn.head import CELLS_PER_UNIT, PRIOR_LOGIT, Prediction, flatten, to_boxes, unflatten
from edgekit.teachers.sm_fsod.attention import DeformableAttention, feed_forward
from edgekit.teachers.sm_fsod.prototypes import DPGT, MOMP, Matcher, classify


class Encoded(NamedTuple):
    proposals: Prediction  # Its features are the memory that the decoder reads.
    classifier: Tensor


class EncoderLayer(nn.Module):
    def __init__(self, attention: DeformableAttention, guide: DPGT | None, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = attention
        self.guide = guide
        self.feed_forward = feed_forward(width, hidden)

    def forward(self, tokens: Tensor, supports: Tensor, reach: Tensor, like: Maps) -> tuple[Tensor, Tensor]:
        normed = self.norm(tokens)
        tokens = tokens + self.attention(normed, reach, unflatten(normed, like))
        if self.guide:
            supports, guidance = self.guide(supports, normed)
            tokens = tokens + guidance
        return tokens + self.feed_forward(tokens), supports


class Encoder(nn.Module):
    """levels: the strides whose cells propose boxes."""

    def __init__(self, momp: MOMP | None, layers: Sequence[EncoderLayer], width: int, levels: Sequence[int]) -> None:
        super().__init__()
        self.momp = momp
        self.layers = nn.ModuleList(layers)
        self.norm = nn.LayerNorm(width)
        self.matcher = Matcher(width)
        self.locate = nn.Linear(width, 4)
        nn.init.normal_(self.locate.weight, std=0.01)
        nn.init.ones_(self.locate.bias)
        self.levels = levels

    def forward(self, features: Maps, supports: Tensor) -> Encoded:
        tokens = flatten(features)
        if self.momp:
            supports = self.momp(supports, tokens.mean(dim=1))
        units = {s: torch.full_like(level[:, :4], CELLS_PER_UNIT * s).float() for s, level in features.items()}
        reach = flatten(to_boxes(units))
        for layer in self.layers:
            tokens, supports = layer(tokens, supports, reach, features)
        tokens, classifier = self.norm(tokens), self.matcher(supports)
        logits, edges = (unflatten(each, features) for each in (classify(tokens, classifier), self.locate(tokens)))
        distances = {stride: edges[stride] * units[stride] for stride in self.levels}
        logits = {stride: logits[stride] + PRIOR_LOGIT for stride in self.levels}
        return Encoded(Prediction(unflatten(tokens, features), logits, distances, {}), classifier)

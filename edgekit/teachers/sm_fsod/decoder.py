"""The deformable decoder: each layer moves every query's box, and scores it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgekit.nn.blocks import Maps
from edgekit.nn.iou import intersection, sides
from edgekit.teachers.sm_fsod.attention import DeformableAttention, feed_forward, sample_around
from edgekit.teachers.sm_fsod.encoder import Encoded
from edgekit.teachers.sm_fsod.prototypes import classify

USUAL_SIDE = 32
STEP_SIZE = 0.1  # How far an output of 1 moves an edge, as a share of the box's side.


class DecoderOutput(NamedTuple):
    boxes: Tensor  # (B, Q, 4)
    logits: Tensor  # (B, Q, classes)


class DecoderLayer(nn.Module):
    def __init__(self, attention: DeformableAttention, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.of_size = nn.Linear(2, width)  # Embeds a box's width and height.
        self.rivals = nn.MultiheadAttention(width, heads, batch_first=True)  # Self-attention among the queries.
        self.attention = attention
        self.feed_forward = feed_forward(width, hidden)
        self.move = feed_forward(width, width)
        self.move[-1] = nn.Linear(width, 4)
        for parameter in (*self.move[-1].parameters(), *self.norms[2].parameters()):
            nn.init.zeros_(parameter)

    def forward(
        self, queries: Tensor, boxes: Tensor, group_mask: Tensor, memory: Maps
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new queries, the same normalised, and their boxes. group_mask: (Q, Q), true between groups."""
        extent = sides(boxes).clamp(min=1)
        queries = queries + self.of_size((extent / USUAL_SIDE).log())
        # Only overlapping queries can compete for one object. Blocking the others makes the image's size irrelevant.
        blocked = group_mask | (intersection(boxes[:, :, None], boxes[:, None]) == 0)
        blocked.diagonal(dim1=1, dim2=2).fill_(False)
        normed, mask = self.norms[0](queries), blocked.repeat_interleave(self.rivals.num_heads, dim=0)
        queries = queries + self.rivals(normed, normed, normed, attn_mask=mask)[0]
        queries = queries + self.attention(self.norms[1](queries), boxes, memory)
        queries = queries + self.feed_forward(queries)
        return queries, self.norms[2](queries), boxes + STEP_SIZE * self.move(queries) * extent.repeat(1, 1, 2)


class Decoder(nn.Module):
    def __init__(self, layers: Sequence[DecoderLayer]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, encoded: Encoded, groups: Sequence[Tensor]) -> list[DecoderOutput]:
        """Return each layer's output for groups of (B, Q, 4) boxes, joined. No group sees another."""
        proposals, boxes = encoded.proposals, torch.cat(list(groups), dim=1)
        group = torch.cat([boxes.new_full(each.shape[1:2], number) for number, each in enumerate(groups)])
        proposing, centre = {s: proposals.features[s] for s in proposals.logits}, boxes.new_zeros(1, 2)
        queries = sample_around(proposing, boxes, centre)[:, :, 0]
        # The layers correct the proposals' scores, which learn from far more cells than there are matches.
        proposed = torch.stack(
            [sample_around({s: level}, boxes, centre)[:, :, 0] for s, level in proposals.logits.items()]
        )
        logits, outputs = proposed.amax(dim=0).detach(), []
        for layer in self.layers:
            queries, normed, boxes = layer(queries, boxes.detach(), group[:, None] != group, proposals.features)
            outputs.append(DecoderOutput(boxes, logits + classify(normed, encoded.classifier)))
        return outputs

"""Class prototypes. Supports are (B, classes, GRID², C): a grid of features over a box and its surroundings."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Maps
from edgekit.teachers.sm_fsod.attention import sample_around

GRID = 4  # Over twice the box's sides, so that the inner points lie in the box.
MEMORY = 200  # A stored support is the running mean of about so many boxes.


def foreground(supports: Tensor) -> Tensor:
    """Return the (B, classes, C) mean of the points inside the box."""
    return supports.unflatten(2, (GRID, GRID))[:, :, 1:-1, 1:-1].mean(dim=(2, 3))


class Supports(nn.Module):
    """The supports that are saved with the model, and those of each episode of training."""

    stored: Tensor
    seen: Tensor  # Boxes of each class.

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("stored", torch.zeros(classes, GRID**2, width))
        self.register_buffer("seen", torch.zeros(classes))

    def widen(self, classes: int) -> None:
        more = classes - len(self.seen)
        self.stored, self.seen = F.pad(self.stored, (0, 0, 0, 0, 0, more)), F.pad(self.seen, (0, more))

    def episode(self, features: Maps, targets: Targets) -> Tensor:
        """Give each image the boxes of the batch's other images as its shots, and remember them all.

        The stored support counts as one more shot, since a batch may have none of a class.
        """
        steps = torch.arange(GRID, device=self.seen.device) - (GRID - 1) / 2
        grids = sample_around(features, targets.boxes, torch.cartesian_prod(steps, steps))
        of_class = targets.labels[..., None] == torch.arange(len(self.seen), device=self.seen.device)
        with torch.autocast(grids.device.type, enabled=False):
            sums = torch.einsum("bmk,bmpc->bkpc", of_class.float(), grids)
        counts = of_class.sum(dim=1)[..., None, None]
        total, count = sums.sum(dim=0), counts.sum(dim=0)
        shots = (total - sums + self.stored) / (count - counts + 1)
        with torch.no_grad():
            self.seen += count.flatten()
            weight = self.seen.clamp(1, MEMORY)[:, None, None].maximum(count)
            self.stored += (total - count * self.stored) / weight
        return shots


class MOMP(nn.Module):
    """The first meta-learner: it strengthens the parts of each support that agree with the query image."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.of_query = nn.Linear(width, width)
        self.of_support = nn.Linear(width, width)

    def forward(self, supports: Tensor, query: Tensor) -> Tensor:
        """query: the image's (B, C) mean feature."""
        query = query[:, None, None]
        mask = (self.of_query(query) * self.of_support(supports)).softmax(dim=2)
        condition = F.cosine_similarity(supports, query, dim=3)[..., None]
        return supports + GRID * mask * condition


class DPGT(nn.Module):
    """The second meta-learner: supports attend to themselves, then the image attends to their prototypes."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.within = nn.MultiheadAttention(width, heads, batch_first=True)
        self.background = nn.Parameter(torch.zeros(width))  # So that a token may match no class.
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)

    def forward(self, supports: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new supports, and what to add to the (B, N, C) tokens."""
        normed = self.norm(supports).flatten(0, 1)
        supports = supports + self.within(normed, normed, normed)[0].view_as(supports)
        prototypes = torch.cat([foreground(supports), self.background.expand(len(tokens), 1, -1)], dim=1).sigmoid()
        # The tokens' own projection is folded into the keys', of which there are far fewer.
        attention = (self.key(prototypes) @ tokens.mT / math.sqrt(tokens.shape[2])).softmax(dim=1)
        return supports, attention.mT @ self.value(prototypes)


class Matcher(nn.Module):
    """Turns supports into a classifier, so that no weight belongs to any one class."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))

    def forward(self, supports: Tensor) -> Tensor:
        return self.project(foreground(supports)).mT / math.sqrt(supports.shape[3])


def classify(features: Tensor, classifier: Tensor) -> Tensor:
    """Return the logits of (B, N, C) features under a matcher's (B, C, classes) output."""
    with torch.autocast(features.device.type, enabled=False):  # In bfloat16, neighbouring cells would tie.
        return features.float() @ classifier.float()

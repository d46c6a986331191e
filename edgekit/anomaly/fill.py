"""Filling a memory's bank from the descriptors of good pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgekit.anomaly.limit import steady_limit
from edgekit.anomaly.memory import PLACE, Bank, nearest_distances

MAX_POINTS = 200_000  # The descriptors from which entries are chosen.
SKETCH = 32  # The width to which they are projected for that.
CHUNK = 4096
PLACE_WEIGHT = 1.5  # Of a step of one cell, where each other coordinate has a standard deviation of about 1.
RIDGE = 0.05  # Added to each variance, as a share of their mean, so that no faint direction is blown up.
SCORED_VIEWS = 200
EXPECTED_SPREAD = 0.1  # Of the logarithm of a good picture's largest distance.
LOGITS_PER_SPREAD = 1.5


class Described(NamedTuple):
    picture: int  # Views of one picture share this number.
    descriptors: Tensor  # (rows, columns, C)


class Clusters:
    """Points grouped around a coreset. Its means can also be had as if one picture had never been seen."""

    def __init__(self, points: Tensor, pictures: Tensor, count: int) -> None:
        self._points, self._pictures = points, pictures
        self._owners, self._count = _nearest(points, _coreset(points, count)), count
        self._totals = self._sums_of(torch.ones_like(pictures, dtype=torch.bool))

    def means(self, without: int | None = None) -> Tensor:
        totals = self._totals if without is None else self._totals - self._sums_of(self._pictures == without)
        totals = totals[totals[:, -1] > 0.5]
        return totals[:, :-1] / totals[:, -1:]

    def residuals(self) -> Tensor:
        """Return how each point differs from the nearest mean of the other pictures."""
        pairs = ((self._points[self._pictures == each], self.means(each)) for each in self._pictures.unique().tolist())
        return torch.cat([points - means[_nearest(points, means)] for points, means in pairs])

    def _sums_of(self, chosen: Tensor) -> Tensor:
        """The last column counts the points."""
        rows = torch.nn.functional.pad(self._points[chosen], (0, 1), value=1)
        return rows.new_zeros(self._count, rows.shape[1]).index_add_(0, self._owners[chosen], rows)


@torch.no_grad()
def fill(bank: Bank, views: Sequence[Described]) -> Tensor:
    """Fill a bank, and return the highest logit in each of the first views, as if its picture had been left out."""
    samples = [_some_rows(view.descriptors.flatten(0, 1), MAX_POINTS // len(views)) for view in views]
    pictures = torch.cat([torch.full([len(rows)], view.picture) for view, rows in zip(views, samples, strict=True)])
    descriptors = torch.cat(samples).float()
    mean = descriptors.mean(dim=0)
    reduction = _reduction(descriptors - mean, bank.project.out_features, PLACE * bank.knows_places)
    clusters = Clusters((descriptors - mean) @ reduction, pictures, len(bank.entries))

    # The ways in which good patches often differ from their entries are to count for less than new ones.
    variances, axes = _principal_axes(clusters.residuals())
    whitening = axes / variances.sqrt()
    bank.project.weight.copy_((reduction @ whitening).T)
    bank.project.bias.copy_(-mean @ reduction @ whitening)
    means = clusters.means() @ whitening
    bank.entries.copy_(means[torch.arange(len(bank.entries)) % len(means)])

    def highest(view: Described) -> float:
        points, others = bank.project(view.descriptors[None].float()), clusters.means(view.picture) @ whitening
        return bank.log_distances(nearest_distances(points, others)).max().item()

    scores = [highest(view) for view in views[:SCORED_VIEWS]]
    limit = steady_limit(scores, len(pictures.unique()), EXPECTED_SPREAD)
    bank.limit.fill_(limit.score)
    bank.slope.fill_(LOGITS_PER_SPREAD / limit.spread)
    return (torch.tensor(scores) - bank.limit) * bank.slope


def _some_rows(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randperm(len(rows))[:count]]


def _principal_axes(centred: Tensor) -> tuple[Tensor, Tensor]:
    """Return the variances and the axes as columns, largest first."""
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
    return (variances + RIDGE * variances.mean() + 1e-9).flip(0), axes.flip(1)


def _reduction(centred: Tensor, width: int, places: int) -> Tensor:
    """Return the matrix that keeps the main axes of the features, half whitened, and the last `places` columns."""
    variances, axes = _principal_axes(centred[:, : centred.shape[1] - places])
    deviations = variances[: width - places].sqrt()
    features = axes[:, : width - places] / (deviations * deviations.mean()).sqrt()
    return torch.block_diag(features, PLACE_WEIGHT * torch.eye(places))


def _coreset(points: Tensor, count: int) -> Tensor:
    """Choose points one by one, each as far as possible from those before, so that rare good patches are kept too."""
    sketch = points @ torch.linalg.qr(torch.randn(points.shape[1], SKETCH)).Q
    lengths, gaps, chosen = sketch.square().sum(dim=1), torch.full([len(points)], torch.inf), [0]
    for _ in range(min(count, len(points)) - 1):
        torch.minimum(gaps, torch.addmv(lengths + lengths[chosen[-1]], sketch, sketch[chosen[-1]], alpha=-2), out=gaps)
        chosen.append(int(gaps.argmax()))
    return points[chosen]


def _nearest(points: Tensor, entries: Tensor) -> Tensor:
    lengths = entries.square().sum(dim=1)
    return torch.cat([torch.addmm(lengths, some, entries.T, alpha=-2).argmin(dim=1) for some in points.split(CHUNK)])

"""Tinynomaly, of *Adversarial semi-supervised learning method for printed circuit board unknown defect detection*.

A patch is encoded, redrawn and encoded again. Its score is the distance between the two codes.
"""

from itertools import pairwise
from typing import ClassVar, NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from edgekit.anomaly.discriminator import Discriminator
from edgekit.anomaly.grid import CHANGED, GridDetector
from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Conv, Patches, Upsample
from edgekit.nn.losses import Losses
from edgekit.nn.spec import Spec
from edgekit.train.objective import Objective
from edgekit.train.views import Batch

WINDOW, STEP = 64, 32  # In pixels of the image.
SHRINK = 2  # A window is resized to a patch.
PATCH = WINDOW // SHRINK
CONTESTED = 16  # Patches of a batch that the discriminator sees, as many as in the paper's batches.


class Redrawn(NamedTuple):
    patches: Tensor
    distances: Tensor  # (N,), the mean squared difference between the codes.


def encoder(planes: int, widths: tuple[int, ...], latent: int) -> nn.Sequential:
    stages = (nn.Sequential(Conv(a, b, 3, 2), Conv(b, b, 3)) for a, b in pairwise((planes, *widths)))
    return nn.Sequential(*stages, nn.Conv2d(widths[-1], latent, PATCH >> len(widths)))


class Enlarging(nn.Module):
    """The decoder's residual block."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(Conv(inputs, outputs, 3), Upsample(), Conv(outputs, outputs, 3, linear=True))
        self.shortcut = nn.Sequential(Conv(inputs, outputs, linear=True), Upsample())

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


def decoder(planes: int, widths: tuple[int, ...], latent: int) -> nn.Sequential:
    side, narrowing = PATCH >> len(widths), [width * 2 // 3 for width in reversed(widths)]
    spread = nn.Sequential(nn.Conv2d(latent, narrowing[0] * side**2, 1), nn.PixelShuffle(side), nn.ReLU())
    last = nn.Sequential(nn.Conv2d(narrowing[-1], 4 * planes, 3, padding=1), nn.PixelShuffle(2), nn.Tanh())
    return nn.Sequential(spread, *(Enlarging(a, b) for a, b in pairwise(narrowing)), last)


class Tinynomaly(GridDetector):
    """The generator is `backbone` and then `neck`. Each cell is scored by the window around it."""

    def __init__(self, spec: "TinynomalySpec", planes: int) -> None:
        sizes = planes, spec.widths, spec.latent
        super().__init__(encoder(*sizes), decoder(*sizes), multiple=STEP, cell=STEP)
        self.second_encoder = encoder(*sizes)
        self.floats = Patches()
        self.spec, self.planes = spec, planes

    def forward(self, pixels: Tensor) -> Tensor:
        step = STEP // SHRINK
        padded = F.pad(self.shrunk(pixels), (step // 2,) * 4, mode="replicate")
        blocks = _blocks(padded, step)
        blocks = torch.cat([blocks[:, :-1], blocks[:, 1:]], dim=4)
        windows = torch.cat([blocks[:, :, :-1], blocks[:, :, 1:]], dim=5)
        distances = self.redraw(windows.flatten(0, 2)).distances
        return (distances + 1e-9).log().reshape(windows.shape[:3])[:, None]

    def shrunk(self, pixels: Tensor) -> Tensor:
        return 2 * F.avg_pool2d(self.floats(pixels), SHRINK) - 1

    def redraw(self, patches: Tensor) -> Redrawn:
        code = self.backbone(patches)
        drawn = self.neck(code)
        return Redrawn(drawn, (code.float() - self.second_encoder(drawn).float()).square().mean(dim=(1, 2, 3)))

    def criterion(self, prediction: Tensor, targets: Targets) -> Losses:
        raise TypeError("Tinynomaly's losses need its discriminator: see `objective`")

    def objective(self) -> Objective:
        return Contest(self)


class Contest(Objective):
    """The generator's and the discriminator's losses at once. Each reaches only its own side's weights."""

    has_false_alarms = False
    model: Tinynomaly

    def __init__(self, model: Tinynomaly) -> None:
        super().__init__(model)
        self.discriminator = Discriminator(model.planes)

    def forward(self, batch: Batch) -> Losses:
        assert batch.targets.masks is not None
        patches = _blocks(self.model.shrunk(batch.pixels), PATCH).flatten(0, 2)
        changed = F.avg_pool2d(batch.targets.masks.float(), WINDOW, divisor_override=1).flatten()
        drawn, distances = self.model.redraw(patches.contiguous(memory_format=torch.channels_last))
        good, blemished = changed == 0, changed >= 4 * CHANGED
        real, fake = patches[good][:CONTESTED], drawn[good][:CONTESTED]

        verdicts, features = self.discriminator(torch.cat([real, fake.detach()]))
        on_real, on_fake = verdicts.float().chunk(2)
        self.discriminator.requires_grad_(False)
        _, fake_features = self.discriminator(fake)
        self.discriminator.requires_grad_(True)
        losses = {
            "latent": distances[good].mean(),
            "matching": F.mse_loss(fake_features.float(), features[: len(real)].detach().float()),
            "discriminator": F.softplus(-on_real).mean() + F.softplus(on_fake).mean(),
        }
        if weight := self.model.spec.pixel_loss:
            losses["pixel"] = weight * F.l1_loss(drawn[good].float(), patches[good])
        if "blemishes" not in self.model.spec.without:
            apart = -torch.log(-torch.expm1(-distances[blemished] - 1e-6))
            losses["blemish"] = apart.sum() / blemished.sum().clamp(min=1)
        return losses


class TinynomalySpec(Spec):
    family: ClassVar[str] = "tinynomaly"
    learning_rate: ClassVar[float] = 6e-3
    parts: ClassVar[tuple[str, ...]] = ("blemishes",)

    widths: tuple[PositiveInt, ...]
    latent: PositiveInt
    pixel_loss: NonNegativeFloat = 0
    without: tuple[str, ...] = ()

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> Tinynomaly:
        return Tinynomaly(self, planes)


def _blocks(maps: Tensor, side: int) -> Tensor:
    """Cut (B, C, H, W) into (B, rows, columns, C, side, side)."""
    return maps.unflatten(3, (-1, side)).unflatten(2, (-1, side)).permute(0, 2, 4, 1, 3, 5)

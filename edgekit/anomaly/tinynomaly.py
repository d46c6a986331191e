"""Tinynomaly, of *Adversarial semi-supervised learning method for printed circuit board unknown defect detection*.

A patch is encoded, reconstructed and encoded again. Its score is the distance between the two codes.
"""

from itertools import pairwise
from typing import ClassVar, NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from edgekit.anomaly.discriminator import Discriminator
from edgekit.anomaly.grid import MIN_BLEMISH_PIXELS, GridDetector, cell_loss
from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Conv, Patches, Upsample
from edgekit.nn.head import PRIOR_LOGIT
from edgekit.nn.losses import Losses
from edgekit.nn.spec import Spec
from edgekit.train.data.views import Batch
from edgekit.train.objective import Objective
from edgekit.train.schedule import Schedule

WINDOW, STEP = 64, 32  # In pixels of the image.
SHRINK = 2  # A window is resized to a patch.
PATCH = WINDOW // SHRINK
DECODED_PATCHES, DISCRIMINATED_PATCHES = 32, 8  # In each batch.
LOCALISATION_WEIGHT = 15
PAPER_SCHEDULE = Schedule(optimiser="adam", learning_rate=1e-4, beta2=0.999, weight_decay=0)


class Reconstruction(NamedTuple):
    patches: Tensor
    distances: Tensor  # (N,), the mean squared difference between the codes.


class Encoder(nn.Module):
    def __init__(self, planes: int, widths: tuple[int, ...], latent: int) -> None:
        super().__init__()
        stages = (nn.Sequential(Conv(a, b, 3, 2), Conv(b, b, 3)) for a, b in pairwise((planes, *widths)))
        self.maps = nn.Sequential(*stages)
        self.code = nn.Conv2d(widths[-1], latent, PATCH >> len(widths))

    def forward(self, patches: Tensor) -> Tensor:
        return self.code(self.maps(patches))


class UpBlock(nn.Module):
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
    return nn.Sequential(spread, *(UpBlock(a, b) for a, b in pairwise(narrowing)), last)


class Tinynomaly(GridDetector):
    """The generator is `backbone` and then `neck`. Each cell is scored by the window around it."""

    backbone: Encoder

    def __init__(self, spec: "TinynomalySpec", planes: int) -> None:
        sizes = planes, spec.widths, spec.latent
        super().__init__(Encoder(*sizes), decoder(*sizes), multiple=STEP, cell=STEP)
        self.second_encoder = Encoder(*sizes)
        self.floats = Patches()
        self.spec, self.planes = spec, planes
        self.learns_blemishes = "blemishes" not in spec.without
        self.schedule = None if self.learns_blemishes else PAPER_SCHEDULE

    def forward(self, pixels: Tensor) -> Tensor:
        """Return the log distances. Each overlapping window is joined from 2×2 blocks, which exports well."""
        step = STEP // SHRINK
        padded = F.pad(self.shrunk(pixels), (step // 2,) * 4, mode="replicate")
        blocks = _blocks(padded, step)
        blocks = torch.cat([blocks[:, :-1], blocks[:, 1:]], dim=4)
        windows = torch.cat([blocks[:, :, :-1], blocks[:, :, 1:]], dim=5)
        distances = self.reconstruct(self.backbone(windows.flatten(0, 2))).distances
        return (distances + 1e-9).log().reshape(windows.shape[:3])[:, None]

    def shrunk(self, pixels: Tensor) -> Tensor:
        return 2 * F.avg_pool2d(self.floats(pixels), SHRINK) - 1

    def reconstruct(self, code: Tensor) -> Reconstruction:
        reconstructed = self.neck(code)
        return Reconstruction(
            reconstructed, (code.float() - self.second_encoder(reconstructed).float()).square().mean(dim=(1, 2, 3))
        )

    def criterion(self, prediction: Tensor, targets: Targets) -> Losses:
        raise TypeError("Tinynomaly's losses need its discriminator: see `objective`")

    def objective(self) -> Objective:
        return AdversarialLoss(self)


class AdversarialLoss(Objective):
    """The generator's and the discriminator's losses at once. Each changes only its own network's weights."""

    mines_hard_negatives = False
    model: Tinynomaly

    def __init__(self, model: Tinynomaly) -> None:
        super().__init__(model)
        self.discriminator = Discriminator(model.planes)
        # An auxiliary head that locates blemishes. From one distance per patch, the encoder would learn that slowly.
        self.pointer = nn.Conv2d(model.spec.widths[-1], 1, 1)
        nn.init.constant_(self.pointer.bias, PRIOR_LOGIT)  # type: ignore[arg-type]

    def forward(self, batch: Batch) -> Losses:
        assert batch.targets.masks is not None
        model, masks = self.model, _blocks(batch.targets.masks, WINDOW).flatten(0, 2)
        patches = _blocks(model.shrunk(batch.pixels), PATCH).flatten(0, 2).contiguous(memory_format=torch.channels_last)
        maps = model.backbone.maps(patches)

        chosen = torch.randperm(len(patches))[:DECODED_PATCHES].to(patches.device)
        changed, order = masks[chosen].sum(dim=(1, 2, 3)).sort(stable=True)  # The good ones first.
        reconstructed, distances = model.reconstruct(model.backbone.code(maps[chosen[order]]))
        real, fake = patches[chosen[order[:DISCRIMINATED_PATCHES]]], reconstructed[:DISCRIMINATED_PATCHES]
        losses = {"latent": _mean(distances[changed == 0])} | self._adversarial(real, fake)
        if weight := model.spec.pixel_loss:
            losses["pixel"] = weight * F.l1_loss(fake.float(), real)
        if model.learns_blemishes:
            losses["blemish"] = _mean(-torch.log(-torch.expm1(-distances[changed >= 4 * MIN_BLEMISH_PIXELS] - 1e-6)))
            losses["pointing"] = LOCALISATION_WEIGHT * cell_loss(self.pointer(maps), masks)
        return losses

    def _adversarial(self, real: Tensor, fake: Tensor) -> Losses:
        logits, features = self.discriminator(torch.cat([real, fake.detach()]))
        on_real, on_fake = logits.float().chunk(2)
        self.discriminator.requires_grad_(False)
        _, fake_features = self.discriminator(fake)
        self.discriminator.requires_grad_(True)
        return {
            "matching": F.mse_loss(fake_features.float(), features[: len(real)].detach().float()),
            "discriminator": F.softplus(-on_real).mean() + F.softplus(on_fake).mean(),
        }


class TinynomalySpec(Spec):
    family: ClassVar[str] = "tinynomaly"
    learning_rate: ClassVar[float] = 1.2e-2
    parts: ClassVar[tuple[str, ...]] = ("blemishes",)

    widths: tuple[PositiveInt, ...]
    latent: PositiveInt
    pixel_loss: NonNegativeFloat = 0
    without: tuple[str, ...] = ()

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> Tinynomaly:
        return Tinynomaly(self, planes)


def _mean(values: Tensor) -> Tensor:
    """Return 0 for no values, since a batch may have no patch of a kind."""
    return values.sum() / max(1, len(values))


def _blocks(maps: Tensor, side: int) -> Tensor:
    """Cut (B, C, H, W) into (B, rows, columns, C, side, side)."""
    return maps.unflatten(3, (-1, side)).unflatten(2, (-1, side)).permute(0, 2, 4, 1, 3, 5)

"""Tinynomaly's discriminator: residual, dilated, and spectrally normalised throughout."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

WIDTHS = (16, 32, 48)


class DownBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.plain = spectral_norm(nn.Conv2d(inputs, outputs, 3, padding=1))
        self.dilated = spectral_norm(nn.Conv2d(outputs, outputs, 3, padding=2, dilation=2))
        self.shortcut = spectral_norm(nn.Conv2d(inputs, outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(self.dilated(self.plain(x).relu()) + self.shortcut(x), 2).relu()


class Discriminator(nn.Module):
    def __init__(self, planes: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(DownBlock(a, b) for a, b in pairwise((planes, *WIDTHS))))
        self.verdict = spectral_norm(nn.Linear(WIDTHS[-1], 1))

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Return each patch's logit of being real, and the features that it rests on."""
        features = self.blocks(patches)
        return self.verdict(features.mean(dim=(2, 3))), features

"""timm's Swin-T as a backbone, under torchvision's feature pyramid."""

from collections.abc import Sequence

from torch import Tensor, nn
from torchvision.ops import FeaturePyramidNetwork

from edgekit.nn.blocks import Maps, Patches, Stages
from edgekit.teachers.pretrained import Standardise, timm_network

WEIGHTS = "swin_tiny_patch4_window7_224.ms_in1k"
DEPTHS, WIDTH, HEAD_WIDTH = (2, 2, 6, 2), 96, 32
PATCH = 4


def swin(planes: int, depths: Sequence[int], width: int, window: int, pretrained: bool) -> Stages:
    """Return the first `depths` blocks of each stage. Its maps are (B, H, W, C)."""
    network = timm_network(
        WEIGHTS,
        planes,
        pretrained,
        depths=DEPTHS if pretrained else depths,
        embed_dim=width,
        num_heads=[width // HEAD_WIDTH * 2**index for index in range(len(DEPTHS))],
        window_size=window,
        drop_path_rate=0.0,
        strict_img_size=False,
        always_partition=True,  # Or the last stage, as small as a window at ImageNet's size, would never shift.
    )
    stages: dict[int, nn.Module] = {}
    for index, (stage, depth) in enumerate(zip(network.layers, depths, strict=False)):
        stage.blocks = stage.blocks[:depth]
        stages[PATCH * 2**index] = stage
    stem = nn.Sequential(Patches(), Standardise(network), network.patch_embed)
    return Stages(stem, stages, {stride: width * stride // PATCH for stride in stages})


class Pyramid(nn.Module):
    """Normalises Swin's tokens and hands them to torchvision's FPN."""

    def __init__(self, widths: dict[int, int], width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(each) for each in widths.values())
        self.fpn = FeaturePyramidNetwork(list(widths.values()), width)

    def forward(self, tokens: dict[int, Tensor]) -> Maps:
        normed = (norm(level).permute(0, 3, 1, 2) for norm, level in zip(self.norms, tokens.values(), strict=True))
        return dict(self.fpn(dict(zip(tokens, normed, strict=True))))

"""A frozen DINOv2, which tells what is in an image, and a few trained convolutions, which tell exactly where."""

import math
from typing import ClassVar, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from edgekit.nn.blocks import Conv, Maps, Patches
from edgekit.nn.detector import DenseDetector, Knowledge
from edgekit.nn.frozen import TOKEN_STRIDE, FrozenEncoder
from edgekit.nn.head import DenseHead, Prediction
from edgekit.nn.spec import Spec
from edgekit.teachers.fpn import FPN
from edgekit.teachers.pretrained import Standardise, timm_network

PATCH, VIT_PATCH = 4, 14
WINDOW = 32  # In tokens. Attention over more would take longer than all the rest of the network.
COARSEST_TOKEN = 32


class DinoEncoder(FrozenEncoder):
    def __init__(self, name: str, layers: tuple[int, ...], token_side: int, pretrained: bool) -> None:
        super().__init__()
        self.vit = timm_network(name, 3, pretrained, depth=max(layers), dynamic_img_size=True).requires_grad_(False)
        self.prepare = nn.Sequential(Patches(), Standardise(self.vit))
        self.blocks, self.token_side = [layer - 1 for layer in layers], token_side

    def forward(self, pixels: Tensor) -> Tensor:
        # Any golden board's planes come second. Only the trained convolutions see those.
        image = self.prepare(pixels[..., : 1 if pixels.shape[3] % 3 else 3])
        size = [VIT_PATCH * max(1, round(side / self.token_side)) for side in image.shape[2:]]
        image = F.interpolate(image, size, mode="bilinear", antialias=True).expand(-1, 3, -1, -1)
        rows = [[self._encode(window) for window in _windows(strip, 3)] for strip in _windows(image, 2)]
        return torch.cat([torch.cat(row, dim=3) for row in rows], dim=2).permute(0, 2, 3, 1)

    def _encode(self, window: Tensor) -> Tensor:
        layers = self.vit.forward_intermediates(window, self.blocks, norm=True, intermediates_only=True)
        return torch.stack(layers).mean(dim=0)


def _windows(image: Tensor, axis: int) -> tuple[Tensor, ...]:
    tokens = image.shape[axis] // VIT_PATCH
    return image.split(VIT_PATCH * math.ceil(tokens / math.ceil(tokens / WINDOW)), dim=axis)


class DinoBackbone(nn.Module):
    """Convolutions on the pixels, which the encoder's tokens join at stride 16."""

    def __init__(self, encoder: DinoEncoder, planes: int, width: int, gamma: bool) -> None:
        super().__init__()
        self.encoder = encoder
        self.widths = {8: width, 16: 3 * width // 2, 32: 2 * width}
        fine, middle, coarse = self.widths.values()
        self.stem = nn.Sequential(
            Patches(PATCH, gamma), Conv(planes * PATCH**2, fine // 2), Conv(fine // 2, fine, 3, 2)
        )
        self.of_pixels = Conv(fine, middle, 3, 2)
        self.of_tokens = Conv(encoder.vit.embed_dim, middle)
        self.fuse = Conv(middle, middle, 3)
        self.top = nn.Sequential(Conv(middle, coarse, 3, 2), Conv(coarse, coarse, 3))

    def forward(self, pixels: Tensor, tokens: Tensor | None) -> Maps:
        if tokens is None:
            grid = [side // TOKEN_STRIDE for side in pixels.shape[1:3]]
            tokens = F.interpolate(self.encoder(pixels).movedim(3, 1), grid, mode="bilinear").movedim(1, 3)
        # Interpolation shortens a token by an amount that depends on where the grid happens to fall.
        tokens = F.layer_norm(tokens, tokens.shape[3:]).movedim(3, 1)
        fine = self.stem(pixels)
        middle = self.fuse(self.of_pixels(fine) + self.of_tokens(tokens))
        return {8: fine, 16: middle, 32: self.top(middle)}


class DinoDetector(DenseDetector):
    """`tokens` are the encoder's output at stride 16, where the caller has it already."""

    backbone: DinoBackbone

    @property
    def frozen(self) -> FrozenEncoder:
        return self.backbone.encoder

    def forward(self, pixels: Tensor, tokens: Tensor | None = None) -> Prediction:
        return self.head(self.neck(self.backbone(pixels, tokens)))

    def knowledge(self, pixels: Tensor, tokens: Tensor | None = None) -> Knowledge:
        return Knowledge.of(self(pixels, tokens))


class DinoV2(Spec):
    family: ClassVar[str] = "dinov2"
    has_pretrained_backbone: ClassVar[bool] = True
    learning_rate: ClassVar[float] = 8e-3

    backbone: Literal["vit_small_patch14_dinov2.lvd142m"]
    layers: tuple[PositiveInt, ...]  # Those whose tokens are averaged, counted from 1.
    width: PositiveInt
    token_side: int = Field(default=TOKEN_STRIDE, ge=TOKEN_STRIDE, le=COARSEST_TOKEN)
    gamma: bool = False

    def for_grey_photographs(self) -> "DinoV2":
        return self.model_copy(update={"gamma": True})

    def with_token_side(self, side: int) -> "DinoV2":
        return self.model_copy(update={"token_side": min(max(side, TOKEN_STRIDE), COARSEST_TOKEN)})

    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> DinoDetector:
        encoder = DinoEncoder(self.backbone, self.layers, self.token_side, pretrained)
        backbone = DinoBackbone(encoder, planes, self.width, self.gamma)
        neck = FPN(backbone.widths, self.levels, self.width)
        head = DenseHead(dict.fromkeys(self.levels, self.width), classes, shared=1)
        return DinoDetector(backbone, neck, head, multiple=max(backbone.widths))


SIZES = {"dinov2-s": DinoV2(backbone="vit_small_patch14_dinov2.lvd142m", layers=(6, 9, 12), width=64)}

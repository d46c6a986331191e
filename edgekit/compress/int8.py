"""INT8 as a change to a model: weights and activations are rounded, with straight-through gradients."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from edgekit.nn.blocks import Add, Concat, Conv, Multiply, Patches, Upsample

# Seven bits: on x86 CPUs without VNNI, sums of two full-range products overflow 16 bits.
WEIGHT_LIMIT = 63
SMALLEST_RANGE = 1e-3  # Keeps a dead channel's bias inside int32.
SIGNED_ZERO = 128

COPIES = (Concat, Upsample, nn.MaxPool2d)  # If these share their inputs' scale, they need no arithmetic.
QUANTIZED_OUTPUTS = (*COPIES, Patches, Conv, Add, Multiply, nn.AvgPool2d, nn.Sigmoid, nn.Hardsigmoid)


class Quantized(nn.Module):
    """A layer whose output is rounded to uint8: from zero up, or around 128 if it can be negative."""

    scale: Tensor
    zero_point: Tensor

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer
        self.rounding = True
        self.register_buffer("scale", torch.tensor(1 / 255))
        self.register_buffer("zero_point", torch.tensor(0, dtype=torch.int32))

    def set_range(self, peak: float, signed: bool) -> None:
        self.scale.fill_(max(peak, SMALLEST_RANGE) / (127 if signed else 255))
        self.zero_point.fill_(SIGNED_ZERO if signed else 0)

    def forward(self, *inputs: Tensor) -> Tensor:
        x = self.layer(*inputs)
        return self.rounded(x) if self.rounding else x

    def rounded(self, x: Tensor) -> Tensor:
        return torch.fake_quantize_per_tensor_affine(x, self.scale, self.zero_point, 0, 255)


class Int8Conv(nn.Module):
    """A convolution with its batch norm folded in, and one weight scale per output channel."""

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        assert norm.running_mean is not None and norm.running_var is not None
        self.weight, self.bias = fuse_conv_bn_weights(
            conv.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        self.geometry = {key: getattr(conv, key) for key in ("stride", "padding", "groups")}
        self.rounding = True

    def integers(self) -> tuple[Tensor, Tensor]:
        """Return the weights as whole numbers, and the (C, 1, 1, 1) scales that they count in."""
        weight = self.weight.detach()
        scale = weight.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=SMALLEST_RANGE) / WEIGHT_LIMIT
        return (weight / scale).round(), scale

    @torch.no_grad()
    def round_keeping_sums(self, mean_input: float) -> None:
        """Round the weights now, with error diffusion, so that each filter's response to flat input hardly changes."""
        _, scale = self.integers()
        totals = (self.weight / scale).flatten(1).cumsum(dim=1).round()
        rounded = totals.diff(prepend=torch.zeros_like(totals[:, :1])).view_as(self.weight) * scale
        self.bias.add_((self.weight - rounded).sum(dim=(1, 2, 3)), alpha=mean_input)
        self.weight.copy_(rounded)

    def forward(self, x: Tensor) -> Tensor:
        weight: Tensor = self.weight
        if self.rounding:
            weight = torch.mul(*self.integers()) + (weight - weight.detach())
        return nn.functional.conv2d(x, weight, self.bias, **self.geometry)


def add_quantizers(model: nn.Module) -> None:
    """Turn a student into its INT8 form, in place and not yet calibrated.

    The predictors stay in float, so that boxes and scores are never rounded, nor share a scale.
    """
    for name, layer in list(model.named_modules()):
        if isinstance(layer, Conv):
            layer.set_submodule("conv", Int8Conv(layer.conv, layer.norm))
            layer.set_submodule("norm", nn.Identity())
        if isinstance(layer, QUANTIZED_OUTPUTS):
            model.set_submodule(name, Quantized(layer))


def keep_in_float(model: nn.Module, names: Iterable[str]) -> None:
    """Switch rounding off for the named layers, and on for all others."""
    spared = {part for name in names for part in model.get_submodule(name).modules()}
    for layer in model.modules():
        if isinstance(layer, Quantized | Int8Conv):
            layer.rounding = layer not in spared

"""The channel counts that pruning changes, as a manifest records them."""

from torch import nn

Widths = dict[str, tuple[int, int]]


def widths_of(model: nn.Module) -> Widths:
    widths = {}
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Conv2d):
            widths[name] = (layer.in_channels, layer.out_channels)
        elif isinstance(layer, nn.BatchNorm2d):
            widths[name] = (layer.num_features, layer.num_features)
    return widths


def set_widths(model: nn.Module, widths: Widths) -> None:
    """Replace the named layers with fresh ones of those widths, ready for pruned weights."""
    for name, (inputs, outputs) in widths.items():
        old = model.get_submodule(name)
        new: nn.Module = nn.BatchNorm2d(outputs)
        if isinstance(old, nn.Conv2d):
            geometry = {key: getattr(old, key) for key in ("kernel_size", "stride", "padding")}
            groups = inputs if old.groups > 1 else 1
            new = nn.Conv2d(inputs, outputs, **geometry, groups=groups, bias=old.bias is not None)
        model.set_submodule(name, new)

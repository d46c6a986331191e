"""The blocks of GhostNetV2."""

from torch import Tensor, nn

from edgekit.nn.blocks import Add, Concat, Conv, Multiply, Upsample, depthwise


class Ghost(nn.Module):
    """Half the channels from a dense convolution, the other half cheaply from those."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, *, linear: bool = False) -> None:
        super().__init__()
        self.primary = Conv(inputs, outputs // 2, kernel, linear=linear)
        self.cheap = depthwise(outputs // 2, 3, linear=linear)
        self.join = Concat()

    def forward(self, x: Tensor) -> Tensor:
        primary = self.primary(x)
        return self.join(primary, self.cheap(primary))


class Gated(nn.Module):
    """A branch whose output is scaled by a gate computed from the same input."""

    def __init__(self, branch: nn.Module, gate: nn.Module) -> None:
        super().__init__()
        self.branch = branch
        self.gate = gate
        self.scale = Multiply()

    def forward(self, x: Tensor) -> Tensor:
        return self.scale(self.branch(x), self.gate(x))


class Residual(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch = branch
        self.shortcut = shortcut or nn.Identity()
        self.add = Add()

    def forward(self, x: Tensor) -> Tensor:
        return self.add(self.shortcut(x), self.branch(x))


def with_dfc(branch: nn.Module, inputs: int, outputs: int) -> Gated:
    """Add DFC attention: at half resolution, mix along rows and then along columns."""
    gate = nn.Sequential(
        nn.AvgPool2d(2),
        Conv(inputs, outputs, linear=True),
        depthwise(outputs, (1, 5), linear=True),
        depthwise(outputs, (5, 1), linear=True),
        nn.Sigmoid(),
        Upsample(),
    )
    return Gated(branch, gate)


def squeeze_excite(width: int) -> Gated:
    squeezed = max(8, width // 32 * 8)
    gate = nn.Sequential(
        nn.AdaptiveAvgPool2d(1),
        nn.Conv2d(width, squeezed, 1),
        nn.ReLU(),
        nn.Conv2d(squeezed, width, 1),
        nn.Hardsigmoid(),
    )
    return Gated(nn.Identity(), gate)


def bottleneck(
    inputs: int,
    hidden: int,
    outputs: int,
    kernel: int = 3,
    stride: int = 1,
    *,
    attention: bool = False,
    excite: bool = False,
) -> Residual:
    """Return a Ghost bottleneck: widen, optionally downsample, and project."""
    widen: nn.Module = Ghost(inputs, hidden)
    layers = [with_dfc(widen, inputs, hidden) if attention else widen]
    if stride > 1:
        layers.append(depthwise(hidden, kernel, stride, linear=True))
    if excite:
        layers.append(squeeze_excite(hidden))
    project = Ghost(hidden, outputs, linear=True)
    for half in (project.primary, project.cheap):  # A deep stack learns sooner if it starts as its shortcuts.
        nn.init.constant_(half.norm.weight, 0.1)
    branch = nn.Sequential(*layers, project)
    if stride == 1 and inputs == outputs:
        return Residual(branch)
    shortcut = nn.Sequential(depthwise(inputs, kernel, stride, linear=True), Conv(inputs, outputs, linear=True))
    return Residual(branch, shortcut)

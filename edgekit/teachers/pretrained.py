"""Backbones from timm, and the input that their weights expect."""

import os
import warnings
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from edgekit.core.errors import EdgekitError

BACKBONES = "EDGEKIT_BACKBONES"  # The environment variable that names a folder of weights to use offline.


class Standardise(nn.Module):
    """The mean and deviation that `network` was trained with, averaged so as to suit any number of planes."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: Any) -> None:
        super().__init__()
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(sum(network.pretrained_cfg[name]) / 3))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


def timm_network(name: str, planes: int, pretrained: bool, **settings: Any) -> Any:
    if pretrained and (folder := os.environ.get(BACKBONES)):
        if not (file := Path(folder, f"{name}.safetensors")).is_file():
            raise EdgekitError(f"{BACKBONES} is set, but {file} is missing. Save timm/{name}'s model.safetensors there")
        settings["pretrained_cfg_overlay"] = {"file": str(file)}
    try:
        with warnings.catch_warnings():
            # timm causes a PyTorch warning when it resizes a window's position biases.
            warnings.filterwarnings("ignore", module="timm.layers.interpolate")
            return timm.create_model(name, pretrained=pretrained, in_chans=planes, **settings)
    except (OSError, RuntimeError, SafetensorError) as error:
        if not pretrained:
            raise
        if folder:
            raise EdgekitError(f"{file} does not hold the weights of timm/{name}") from error
        raise EdgekitError(
            f"cannot download the weights of timm/{name} from huggingface.co "
            f"({type(error).__name__}). Connect to the internet once, or set {BACKBONES} to a folder that holds them. "
            "To train a teacher without them, pass --no-pretrained"
        ) from error

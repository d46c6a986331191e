"""ControlNet's conditioning image: the edges or the depth of the source."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from torch.nn import functional as F
from transformers import pipeline

ConditionName = Literal["canny", "depth", "hed"]
Condition = Callable[[np.ndarray], np.ndarray]  # From (H, W, 3) to (H, W), both uint8.

ANNOTATORS = {"depth": "Intel/dpt-hybrid-midas", "hed": "lllyasviel/Annotators"}
HED_FILE = "ControlNetHED.pth"
HED_DEPTHS = (2, 2, 3, 3, 3)  # VGG-16's convolutions at each scale.


def condition_named(name: ConditionName, annotator: str | None, device: str) -> Condition:
    """annotator: the hub name or folder of the network that finds depth or HED edges."""
    if name == "canny":
        return lambda pixels: cv2.Canny(pixels, 100, 200)
    return (_depth if name == "depth" else _hed)(annotator or ANNOTATORS[name], device)


def _depth(model: str, device: str) -> Condition:
    estimate = pipeline("depth-estimation", model, device=device)
    return lambda pixels: np.asarray(estimate(Image.fromarray(pixels))["depth"])


def _hed(model: str, device: str) -> Condition:
    file = Path(model, HED_FILE) if Path(model).is_dir() else hf_hub_download(model, HED_FILE)
    weights = torch.load(file, device, weights_only=True)

    def convolve(x: torch.Tensor, layer: str) -> torch.Tensor:
        return F.conv2d(x, weights[f"{layer}.weight"], weights[f"{layer}.bias"], padding="same")

    @torch.inference_mode()
    def edges(pixels: np.ndarray) -> np.ndarray:
        # Inverted, as in the paper, where that made solder joints on green boards easier to find.
        x = torch.tensor(pixels.max() - pixels, device=device).permute(2, 0, 1)[None] - weights["norm"]
        logits: list[torch.Tensor] = []
        for block, depth in enumerate(HED_DEPTHS, start=1):
            x = F.max_pool2d(x, 2) if logits else x
            for layer in range(depth):
                x = convolve(x, f"block{block}.convs.{layer}").relu()
            logits.append(F.interpolate(convolve(x, f"block{block}.projection"), pixels.shape[:2], mode="bilinear"))
        return (255 * torch.cat(logits).mean(dim=0)[0].sigmoid()).byte().cpu().numpy()

    return edges

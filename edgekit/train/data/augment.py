"""Geometric augmentation: a zoomed random crop with its labels, and a tilt, a blend or a mosaic of such crops."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from edgekit.core.boxes import area, centres, clip, sides
from edgekit.core.images import is_thresholded, round_up
from edgekit.core.manifest import NO_SHIFT, Shift
from edgekit.core.masks import grid_over
from edgekit.data import Sample
from edgekit.nn.assign import IGNORE
from edgekit.train.data.views import View

SEAM = 8  # Pixels on either side of a join between crops, where cut traces would pass for defects.
# The most that a crop is scaled by, along both axes and along each, as natural logarithms.
ZOOM, STRETCH = 0.3, 0.1
WIDE_ZOOM, WIDE_STRETCH = 0.6, 0.35
TILT, SHEAR = 20, 10  # The largest angles, in degrees.
BLEND = 0.1, 0.45  # The range of a background's weight in a blend.
MIN_VISIBLE = 0.7  # A box with less of its area in the crop is ignored.

Focus = tuple[Sample, np.ndarray | None]  # An image, and a box that a crop of it must hold.


class CropSettings(NamedTuple):
    """The settings of a crop that change in the course of training."""

    zoom: float = 1.0  # The share of ZOOM and STRETCH that is applied.
    shift: Shift = NO_SHIFT  # The label shift, which is subtracted from the boxes.
    wide: bool = False  # Whether WIDE_ZOOM and WIDE_STRETCH are applied instead, and in full.


class Crop(NamedTuple):
    pixels: torch.Tensor
    boxes: torch.Tensor
    labels: torch.Tensor
    masks: torch.Tensor  # (M, S, S), where S is 0 for a model without masks.
    tokens: torch.Tensor = torch.zeros(0, 0, 0)  # (rows, columns, width); empty unless they are cached.
    to_image: np.ndarray = np.eye(3)  # Takes a point of a crop that is not yet flipped or joined to its image.

    @classmethod
    def of(cls, *arrays: np.ndarray, to_image: np.ndarray) -> "Crop":
        pixels, boxes, labels, masks = map(torch.from_numpy, arrays)
        return cls(pixels, boxes, labels, masks, to_image=to_image)

    def transformed(self, view: View) -> "Crop":
        pixels, tokens = (view.apply_to_grid(grid, 0) for grid in (self.pixels, self.tokens))
        boxes = view.apply_to_boxes(self.boxes, len(pixels))
        return Crop(pixels, boxes, self.labels, view.apply_to_grid(self.masks, 1), tokens)


def random_crop(
    rng: np.random.Generator,
    image: np.ndarray,
    focus: Focus,
    side: int,
    settings: CropSettings,
    *,
    mask_side: int = 0,
    multiple: int = 1,
) -> Crop:
    """Return a square crop that holds the focus, at a random place, zoom and aspect ratio.

    multiple: that to which the runtime pads an image. Crops show the padding too, or it would pass for a defect.
    """
    share, both, each = (1, WIDE_ZOOM, WIDE_STRETCH) if settings.wide else (settings.zoom, ZOOM, STRETCH)
    zoom = np.exp(share * (rng.triangular(-1, 0, 1) * both + rng.triangular(-1, 0, 1, size=2) * each))
    window = np.rint(side / zoom)
    sample, corner, zoom = focus[0], np.rint(_corner(rng, focus, window, multiple)), side / window
    pixels = _resized(image, corner, window, side)

    origin = np.tile(corner + settings.shift, 2)
    whole = (sample.boxes - origin) * np.tile(zoom, 2)
    boxes = clip(whole, side, side)
    visible = area(boxes) / np.minimum(area(whole), side**2)
    labels = np.where(visible >= MIN_VISIBLE, sample.labels, IGNORE)
    shown = np.flatnonzero(visible > 0)
    # One more, empty box, so that a batch of good boards still has a box axis to reduce over.
    masks = np.zeros((len(shown) + 1, mask_side, mask_side), bool)
    if mask_side and sample.outlines:
        for place, frame in enumerate(boxes[shown] / np.tile(zoom, 2) + origin):
            masks[place] = grid_over(sample.outlines[shown[place]], frame, mask_side)
    boxes = np.vstack([boxes[shown], np.zeros(4)]).astype(np.float32)
    labels = np.append(labels[shown], IGNORE)

    return Crop.of(pixels, boxes, labels, masks, to_image=affine(np.diag(1 / zoom), corner))


def tilt(rng: np.random.Generator, crop: Crop) -> Crop:
    """Rotate and shear a crop without masks. Each new box encloses the ellipse that fills the old one."""
    side, turn = len(crop.pixels), np.radians(TILT * rng.triangular(-1, 0, 1))
    sheared = turn + np.radians(SHEAR * rng.triangular(-1, 0, 1))
    matrix = np.array([[np.cos(turn), -np.sin(sheared)], [np.sin(turn), np.cos(sheared)]])
    middle = np.full(2, (side - 1) / 2)  # OpenCV counts from the centre of the first pixel.
    warp = np.column_stack([matrix, middle - matrix @ middle])
    pixels = cv2.warpAffine(crop.pixels.contiguous().numpy(), warp, (side, side), borderMode=cv2.BORDER_REPLICATE)

    moved = (centres(crop.boxes.numpy()) - side / 2) @ matrix.T + side / 2
    reach = np.sqrt(sides(crop.boxes.numpy()) ** 2 @ matrix.T**2) / 2
    whole = np.hstack([moved - reach, moved + reach]).astype(np.float32)
    boxes = clip(whole, side, side)
    labels = np.where(area(boxes) >= MIN_VISIBLE * area(whole), crop.labels, IGNORE)
    to_image = crop.to_image @ np.linalg.inv(affine(matrix, side / 2 * (1 - matrix.sum(axis=1))))
    return Crop.of(np.atleast_3d(pixels), boxes, labels, crop.masks.numpy(), to_image=to_image)


def blend(rng: np.random.Generator, crop: Crop, background: torch.Tensor) -> Crop:
    """Mix a good board's pixels in at the same brightness, so that a defect appears fainter and on another surface."""
    own, other = crop.pixels.float(), background.float()
    mixed = own.lerp(other * (own.mean() / other.mean().clamp(min=1)), rng.uniform(*BLEND))
    return crop._replace(pixels=mixed.round().clamp(max=255).byte())


def mosaic(crops: Sequence[Crop], across: int) -> Crop:
    """Join crops into a square, `across` to a side. One crop of that size would hold far fewer defects."""
    pixels, boxes, labels, masks, tokens, _ = zip(*crops, strict=True)
    side, whole = len(pixels[0]), across * len(pixels[0])
    moved = [own + side * torch.tensor([place % across, place // across] * 2) for place, own in enumerate(boxes)]
    vertical = torch.tensor([[x - SEAM, 0.0, x + SEAM, whole] for x in range(side, whole, side)])
    seams = torch.cat([vertical, vertical[:, [1, 0, 3, 2]]])
    ignored, blank = torch.full((len(seams),), IGNORE), masks[0].new_zeros(len(seams), *masks[0].shape[1:])
    all_boxes, all_labels, all_masks = map(torch.cat, ([*moved, seams], [*labels, ignored], [*masks, blank]))
    return Crop(_tiled(pixels, across), all_boxes, all_labels, all_masks, _tiled(tokens, across))


def affine(linear: np.ndarray, offset: np.ndarray) -> np.ndarray:
    return np.block([[linear, offset[:, None]], [0, 0, 1]])


def _tiled(grids: Sequence[torch.Tensor], across: int) -> torch.Tensor:
    return torch.cat([torch.cat(list(grids[start : start + across]), dim=1) for start in range(0, len(grids), across)])


def _resized(image: np.ndarray, corner: np.ndarray, window: np.ndarray, side: int) -> np.ndarray:
    """Return a window of the image at `side` pixels, with its border repeated as the runtime does."""
    columns, rows = (
        np.arange(start, start + length, dtype=np.intp) for start, length in zip(corner, window, strict=True)
    )
    pixels = image.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    mode = "nearest-exact" if is_thresholded(pixels) else "bilinear"  # Repeated pixels would spoil a texture.
    return F.interpolate(torch.from_numpy(pixels).permute(2, 0, 1)[None], side, mode=mode)[0].permute(1, 2, 0).numpy()


def _corner(rng: np.random.Generator, focus: Focus, window: np.ndarray, multiple: int) -> np.ndarray:
    """Return the top-left corner of a window that holds the focus."""
    sample, box = focus
    size = np.array([round_up(length, multiple) for length in sample.size])
    # Drawing from beyond the image and then clipping shows its borders as often as its middle.
    first, last = (-window / 2, size - window / 2) if box is None else (box[2:] - window, box[:2])
    return (first + rng.random(2) * (last - first)).clip(0, np.maximum(size - window, 0))

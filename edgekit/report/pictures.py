"""The pictures in reports: whole images with their detections, and close-ups of single boxes."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from edgekit.core.boxes import sides
from edgekit.core.drawing import annotated as annotated
from edgekit.core.images import ImageLike, to_pixels

LABELLED, FOUND = "#00b8ff", "#ff2d55"
CLOSE_UP = 192
GAP, TITLE_HEIGHT = 6, 24


def close_up(image: ImageLike, around: np.ndarray, labelled: np.ndarray, found: np.ndarray) -> Image.Image:
    """Return the surroundings of one box, with the labelled and the found boxes in their two colours."""
    side = max(96.0, 1.6 * float(sides(around).max()))
    corner = np.rint((around[:2] + around[2:] - side) / 2)
    window = Image.fromarray(to_pixels(image, 3)).transform(
        (CLOSE_UP, CLOSE_UP), Image.Transform.EXTENT, (*corner, *(corner + side)), fillcolor="grey"
    )
    pen = ImageDraw.Draw(window)
    for boxes, colour in ((labelled, LABELLED), (found, FOUND)):
        for box in (boxes - np.tile(corner, 2)) * (CLOSE_UP / side):
            pen.rectangle(box.tolist(), outline=colour, width=2)
    return window


def side_by_side(pictures: Sequence[Image.Image], height: int) -> Image.Image:
    scaled = [picture.resize((math.ceil(picture.width * height / picture.height), height)) for picture in pictures]
    sheet = Image.new("RGB", (sum(picture.width + GAP for picture in scaled) - GAP, height), "white")
    left = 0
    for picture in scaled:
        sheet.paste(picture, (left, 0))
        left += picture.width + GAP
    return sheet

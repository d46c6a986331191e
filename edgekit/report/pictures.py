"""Detections drawn on their images."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgekit.core.boxes import Detections, sides
from edgekit.core.images import ImageLike, to_pixels

LABELLED, FOUND = "#00b8ff", "#ff2d55"
MASK_OPACITY = 100
CLOSE_UP = 192
GAP, TITLE_HEIGHT = 6, 24


def annotated(image: ImageLike, found: Detections) -> Image.Image:
    picture = Image.fromarray(to_pixels(image, 3))
    for mask in found.masks or ():
        picture.paste(FOUND, mask=Image.fromarray(mask * np.uint8(MASK_OPACITY)))
    pen = ImageDraw.Draw(picture)
    font = ImageFont.load_default(int(np.clip(max(picture.size) // 60, 11, 28)))
    # The most confident last, so that its label stays on top.
    for box, score, name in reversed(list(zip(found.boxes.tolist(), found.scores, found.names, strict=True))):
        text = f"{name} {score:.2f}"
        *_, width, height = pen.textbbox((0, 0), text, font)
        x, y = (max(0, min(box[0], picture.width - width - 4)), box[1] - height - 2 if box[1] > height else box[3])
        pen.rectangle(box, outline=FOUND, width=2)
        pen.rectangle((x, y, x + width + 3, y + height + 2), FOUND)
        pen.text((x + 2, y), text, "white", font)
    return picture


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
    scaled = [picture.resize((round(picture.width * height / picture.height), height)) for picture in pictures]
    sheet = Image.new("RGB", (sum(picture.width + GAP for picture in scaled) - GAP, height), "white")
    left = 0
    for picture in scaled:
        sheet.paste(picture, (left, 0))
        left += picture.width + GAP
    return sheet

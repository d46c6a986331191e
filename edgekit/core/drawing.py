"""Detections drawn on their image, with a colour for each class and a legend underneath."""

import colorsys
import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from edgekit.core.fonts import font_for, legible_name
from edgekit.core.images import ImageLike, to_pixels

if TYPE_CHECKING:
    from edgekit.core.boxes import Detections

Colour = tuple[int, ...]

# Green comes late, because most boards are green.
PALETTE = "ff2d55 00b8ff ffd400 c04dff ff8a00 00f0c8 ff8ad8 3d6bff a6f000 b5651d ffffff 9c9cff 00a060 ffc8a0"
MAX_SIDE = 60_000  # With the legend, this stays under JPEG's limit of 65,500 pixels.
MAX_LEGEND_ENTRIES = 60
MAX_LABELS = 40  # With more detections than this, labels would crowd the board, so only the legend names them.
MASK_OPACITY = 90


def class_colour(label: int) -> Colour:
    if label < len(palette := PALETTE.split()):
        return tuple(bytes.fromhex(palette[label]))
    hue = label * 0.618 % 1  # Steps of the golden ratio keep neighbouring classes far apart.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9 - 0.25 * (label % 3), 1))


def annotated(image: ImageLike, found: "Detections") -> Image.Image:
    """Return the image with its boxes, masks and legend. It keeps its size unless it is too long for a JPEG."""
    picture = Image.fromarray(to_pixels(image, 3))
    for mask, label in zip(found.masks or (), found.labels, strict=False):
        picture.paste(class_colour(label), mask=Image.fromarray(mask * np.uint8(MASK_OPACITY)))
    full_size = picture.size
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    boxes = found.boxes.reshape(-1, 4) * np.tile(np.divide(picture.size, full_size), 2)

    font_size = text_size(picture.size)
    crowded = len(found) > MAX_LABELS
    line = max(1, round(font_size / (14 if crowded else 7)))
    # The frame lies outside the box, to leave the defect visible, but within the picture.
    frames = np.rint(boxes + np.array([-line, -line, line, line]))
    frames = frames.clip([0, 0, 1, 1], np.tile(picture.size, 2) - [1, 1, 0, 0])
    pen = ImageDraw.Draw(picture)
    if line > 1:  # A dark edge makes a light colour show on a light board, but would swamp a thin line.
        for frame in frames:
            pen.rectangle((frame + np.array([-1, -1, 0, 0])).tolist(), outline="black")
    for frame, label in zip(frames[::-1], found.labels[::-1], strict=True):
        pen.rectangle((frame - np.array([0, 0, 1, 1])).tolist(), outline=class_colour(label), width=line)
    if not crowded:
        _draw_labels(picture, found, frames, font_size)
    return stacked(picture, _legend(found, picture.width, font_size))


def text_size(size: tuple[int, int]) -> int:
    """Return a font size that can be read when the whole picture is on a screen, or a long strip is scrolled."""
    return int(np.clip(min(max(size), 2 * min(size)) / 70, 12, 64))


def stacked(upper: Image.Image, lower: Image.Image) -> Image.Image:
    sheet = Image.new("RGB", (max(upper.width, lower.width), upper.height + lower.height), "white")
    sheet.paste(upper)
    sheet.paste(lower, (0, upper.height))
    return sheet


def _draw_labels(picture: Image.Image, found: "Detections", frames: np.ndarray, font_size: int) -> None:
    """Label each box where that covers no other box or label. The most confident detections choose first."""
    pen, taken = ImageDraw.Draw(picture), frames
    for detection, frame in zip(found, frames, strict=True):
        text = f"{legible_name(detection.name, detection.label)} {detection.score:.2f}"
        font, colour = font_for(text, font_size), class_colour(detection.label)
        size = (math.ceil(font.getlength(text)) + 4, round(1.2 * font_size))
        for place in _places_beside(frame, size, picture.size):
            if not ((place[:2] < taken[:, 2:]) & (place[2:] > taken[:, :2])).all(axis=1).any():
                pen.rectangle((place - np.array([0, 0, 1, 1])).tolist(), colour)
                ink = "black" if np.dot(colour, (0.3, 0.59, 0.11)) > 128 else "white"
                pen.text((place[0] + 2, place[1] + size[1] // 2), text, ink, font, anchor="lm")
                taken = np.vstack([taken, place])
                break


def _places_beside(frame: np.ndarray, size: tuple[int, int], limits: tuple[int, int]) -> Iterator[np.ndarray]:
    """Yield the rectangles of `size` that touch a box and lie in the picture: above it, below it, then at its sides."""
    (left, top, right, bottom), (width, height) = frame, size
    corners = [(x, y) for y in (top - height, bottom) for x in (left, right - width)]
    for x, y in (*corners, (right, top), (left - width, top)):
        if 0 <= x <= limits[0] - width and 0 <= y <= limits[1] - height:
            yield np.array([x, y, x + width, y + height])


def _legend(found: "Detections", width: int, font_size: int) -> Image.Image:
    """Return the colour, name and count of each class that was found, in lines that wrap at `width`."""
    counts = Counter(found.labels.tolist())
    entries: list[tuple[Colour | None, str]] = [
        (class_colour(label), f"{legible_name(found.classes[label], label)[:80]} ({count})")
        for label, count in sorted(counts.most_common(MAX_LEGEND_ENTRIES))
    ]
    if left_out := len(counts) - len(entries):
        entries.append((None, f"and {left_out} more classes"))
    entries = entries or [(None, "Nothing was found.")]

    margin, line_height = font_size // 2, round(1.5 * font_size)
    lengths = [math.ceil(font_for(text, font_size).getlength(text)) + 2 * line_height for _, text in entries]
    width = max(width, *lengths)
    legend = Image.new("RGB", (width, len(entries) * line_height + margin), "white")
    pen, x, y = ImageDraw.Draw(legend), 0, margin
    for (colour, text), length in zip(entries, lengths, strict=True):
        if x + length > width:
            x, y = 0, y + line_height
        if colour:
            pen.rectangle((x + margin, y, x + margin + font_size, y + font_size), colour, "black")
        indent = margin + (line_height if colour else 0)
        pen.text((x + indent, y + font_size // 2), text, "black", font_for(text, font_size), anchor="lm")
        x += length
    return legend.crop((0, 0, width, y + line_height))

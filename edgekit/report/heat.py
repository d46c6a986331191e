"""Where a model sees each class, drawn from its candidates before NMS so that any back end will do."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from edgekit.core.boxes import centres, sides
from edgekit.core.drawing import MAX_SIDE, stacked, text_size
from edgekit.core.fonts import font_for, legible_name
from edgekit.core.images import to_pixels
from edgekit.report.pictures import GAP

MIN_SCORE = 0.03
MAX_CANDIDATES = 5000  # Of one class; the most confident are drawn.
SPREAD = 0.35  # A blob's standard deviation, as a share of its box's sides.
MAX_SHEET_PIXELS = 16_000_000  # Panels shrink to fit.
MAX_OPACITY = 0.5
# From a score of 0 to a score of 1. There is no green or yellow, because boards and copper have those colours.
COLOUR_SCALE = np.array([(0, 170, 255), (70, 70, 255), (220, 40, 255), (255, 20, 130), (255, 0, 0)])


def heat_map(boxes: np.ndarray, scores: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return an (H, W) map from 0 to 1. Each of (N, 4) boxes is a blob as high as its score, and the highest wins."""
    heat = np.zeros(size[::-1], np.float32)
    chosen = np.flatnonzero(scores >= MIN_SCORE)
    chosen = chosen[np.argsort(-scores[chosen])[:MAX_CANDIDATES]]
    min_spread = max(1, min(size) / 110)  # So that a small defect on a large board still catches the eye.
    middles, spreads = centres(boxes[chosen]), np.maximum(SPREAD * sides(boxes[chosen]), min_spread)
    firsts, lasts = (np.clip(middles + reach * spreads, 0, size).astype(int) for reach in (-3, 3))
    for score, (x, y), (across, down), (x1, y1), (x2, y2) in zip(
        scores[chosen], middles, spreads, firsts, lasts, strict=True
    ):
        blob = score * np.outer(_gaussian(y1, y2, y, down), _gaussian(x1, x2, x, across))
        heat[y1:y2, x1:x2] = np.maximum(heat[y1:y2, x1:x2], blob)
    return heat


def heat_sheet(
    pixels: np.ndarray, boxes: np.ndarray, scores: np.ndarray, classes: Sequence[str], cells: bool = False
) -> Image.Image:
    """Return one titled panel per class, with that class's scores tinting the grey or colour image, and a scale.

    cells: whether the boxes are those of a grid. Their blobs are then twice as wide, so that they run together.
    """
    if cells:
        boxes = boxes + np.hstack([-sides(boxes), sides(boxes)]) / 2
    board = Image.fromarray(to_pixels(pixels, 3))
    columns = min(len(classes), math.ceil(math.sqrt(len(classes) * board.height / board.width)))
    rows = math.ceil(len(classes) / columns)
    across, down = columns * board.width, rows * board.height
    shrink = min(1, math.sqrt(MAX_SHEET_PIXELS / (across * down)), MAX_SIDE / max(across, down))
    size = (math.ceil(board.width * shrink), math.ceil(board.height * shrink))
    boxes, board = boxes * np.tile(np.divide(size, board.size), 2), board.resize(size)

    font_size = text_size((columns * board.width, rows * board.height))
    names = [legible_name(name, label)[:40] for label, name in enumerate(classes)]
    titles = [f"{name}: highest score {score:.2f}" for name, score in zip(names, scores.max(axis=0), strict=True)]
    title_width = max(math.ceil(font_for(title, font_size).getlength(title)) for title in titles)
    width, height = max(board.width, title_width + GAP) + GAP, board.height + 2 * font_size
    sheet = Image.new("RGB", (columns * width - GAP, rows * height), "lightgrey")  # White boards stand out.
    pen = ImageDraw.Draw(sheet)
    for label, title in enumerate(titles):
        x, y = label % columns * width, label // columns * height
        pen.text((x + 2, y + font_size), title, "black", font_for(title, font_size), anchor="lm")
        sheet.paste(_tinted(board, heat_map(boxes, scores[:, label], size)), (x, y + 2 * font_size))
    return stacked(sheet, _colour_bar(font_size))


def _tinted(board: Image.Image, heat: np.ndarray) -> Image.Image:
    opacity = np.clip(5 * (heat - MIN_SCORE), 0, 1) * MAX_OPACITY  # It fades in over the lowest scores.
    return Image.composite(_colours(heat), board, Image.fromarray((255 * opacity).astype(np.uint8)))


def _colours(heat: np.ndarray) -> Image.Image:
    stops = np.linspace(0, 255, len(COLOUR_SCALE))
    palette = np.column_stack([np.interp(range(256), stops, channel) for channel in COLOUR_SCALE.T])
    return Image.fromarray(palette.astype(np.uint8)[(255 * heat.clip(0, 1)).astype(np.uint8)])


def _colour_bar(font_size: int) -> Image.Image:
    bar = Image.new("RGB", (15 * font_size, 2 * font_size), "white")
    bar.paste(_colours(np.tile(np.linspace(0, 1, 9 * font_size), (font_size, 1))), (4 * font_size, font_size // 2))
    for x, text in ((2, "score 0"), (13.4 * font_size, "1")):
        ImageDraw.Draw(bar).text((x, font_size), text, "black", font_for(text, font_size), anchor="lm")
    return bar


def _gaussian(first: int, last: int, centre: float, spread: float) -> np.ndarray:
    return np.exp(-(((np.arange(first, last) + 0.5 - centre) / spread) ** 2) / 2)

"""Where a model sees each class, drawn from its candidates before NMS so that any back end will do."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont

from edgekit.core.boxes import sides
from edgekit.report.pictures import GAP, TITLE_HEIGHT

FAINTEST = 0.03
MOST_CANDIDATES = 5000  # Of one class; the most confident are drawn.
SPREAD = 0.35  # A blob's standard deviation, as a share of its box's sides.
SHEET_WIDTH = 4096  # Panels shrink to fit.


def heat_map(boxes: np.ndarray, scores: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return an (H, W) map from 0 to 1. Each of (N, 4) boxes is a blob as high as its score, and the highest wins."""
    heat = np.zeros(size[::-1], np.float32)
    chosen = np.flatnonzero(scores >= FAINTEST)
    chosen = chosen[np.argsort(-scores[chosen])[:MOST_CANDIDATES]]
    centres, spreads = (boxes[chosen, :2] + boxes[chosen, 2:]) / 2, np.maximum(SPREAD * sides(boxes[chosen]), 1)
    firsts, lasts = (np.clip(centres + reach * spreads, 0, size).astype(int) for reach in (-3, 3))
    for score, (x, y), (across, down), (x1, y1), (x2, y2) in zip(
        scores[chosen], centres, spreads, firsts, lasts, strict=True
    ):
        blob = score * np.outer(_bell(y1, y2, y, down), _bell(x1, x2, x, across))
        heat[y1:y2, x1:x2] = np.maximum(heat[y1:y2, x1:x2], blob)
    return heat


def heat_sheet(
    pixels: np.ndarray, boxes: np.ndarray, scores: np.ndarray, classes: Sequence[str], cells: bool = False
) -> Image.Image:
    """Return one titled panel per class: the (H, W, 1) grey image, dimmed, under that class's heat.

    cells: whether the boxes are those of a grid. Their blobs are then twice as wide, so that they run together.
    """
    boxes = boxes + np.hstack([-sides(boxes), sides(boxes)]) / 2 if cells else boxes
    columns = math.ceil(math.sqrt(len(classes)))
    board = Image.fromarray(pixels[..., 0] // 3 + 20)
    board.thumbnail((SHEET_WIDTH // columns,) * 2)
    boxes = boxes * (board.width / pixels.shape[1])
    width, height = max(board.width, 8 * TITLE_HEIGHT) + GAP, board.height + TITLE_HEIGHT
    sheet = Image.new("RGB", (columns * width - GAP, math.ceil(len(classes) / columns) * height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for index, name in enumerate(classes):
        x, y = index % columns * width, index // columns * height
        heat = heat_map(boxes, scores[:, index], board.size)
        colours = Image.fromarray(colormaps["turbo"](heat, bytes=True)[..., :3])
        opacity = Image.fromarray(np.minimum(heat * 800, 170).astype(np.uint8))
        sheet.paste(Image.composite(colours, board.convert("RGB"), opacity), (x, y + TITLE_HEIGHT))
        pen.text((x + 2, y + 2), f"{name}: up to {scores[:, index].max():.2f}", "black", font)
    return sheet


def _bell(first: int, last: int, centre: float, spread: float) -> np.ndarray:
    return np.exp(-(((np.arange(first, last) + 0.5 - centre) / spread) ** 2) / 2)

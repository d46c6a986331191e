"""One picture of what `synth` made: a row for each class, and each defect beside the same place in its source."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from edgekit.core.fonts import can_draw, font_for, legible_name
from edgekit.data import Sample
from edgekit.report.pictures import CLOSE_UP, GAP, TITLE_HEIGHT, close_up

PAIRS = 4
NO_BOXES = np.zeros((0, 4))


def contact_sheet(made: Sequence[tuple[Sample, Path]], classes: Sequence[str]) -> Image.Image:
    """made: each generated sample, with the file that it came from."""
    rows: dict[str, list[tuple[Sample, Path, np.ndarray]]] = {}
    for label, name in enumerate(classes):
        # Painted boxes follow the source's own, so the last of a class is a painted one if there is any.
        row = [(sample, source, box) for sample, source in made for box in sample.boxes[sample.labels == label][-1:]]
        if row:
            rows[legible_name(name, label)] = row
    rows = rows or {"no defects": [(sample, source, np.array([0, 0, *sample.size])) for sample, source in made]}
    width, height = 2 * CLOSE_UP + 3 * GAP, CLOSE_UP + TITLE_HEIGHT
    sheet = Image.new("RGB", (PAIRS * width, len(rows) * height), "white")
    pen = ImageDraw.Draw(sheet)
    for number, (name, row) in enumerate(rows.items()):
        for place, (sample, source, box) in enumerate(row[:: math.ceil(len(row) / PAIRS)]):
            x, y = place * width, number * height + TITLE_HEIGHT
            title = f"{name}, from {source.name}"[:48]
            title = title if can_draw(title) else name
            pen.text((x + 2, y - 18), title, "black", font_for(title, 14))
            sheet.paste(close_up(source, box, NO_BOXES, NO_BOXES), (x, y))
            sheet.paste(close_up(sample.image, box, box[None], NO_BOXES), (x + CLOSE_UP + GAP // 2, y))
    return sheet

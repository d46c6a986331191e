"""One picture of what `synth` made: a row for each class, and each defect beside the same place in its source."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgekit.data import Sample
from edgekit.report.pictures import CLOSE_UP, GAP, TITLE_HEIGHT, close_up

PAIRS = 4
NO_BOXES = np.zeros((0, 4))


def contact_sheet(made: Sequence[tuple[Sample, Path]], classes: Sequence[str]) -> Image.Image:
    """made: each generated sample, with the file that it came from."""
    rows = {
        name: [(sample, source, box) for sample, source in made for box in sample.boxes[sample.labels == label][-1:]]
        for label, name in enumerate(classes)
    }
    whole = [(sample, source, np.array([0, 0, *sample.size])) for sample, source in made]
    rows = {name: row for name, row in rows.items() if row} or {"no defects": whole}
    width, height = 2 * CLOSE_UP + 3 * GAP, CLOSE_UP + TITLE_HEIGHT
    sheet = Image.new("RGB", (PAIRS * width, len(rows) * height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for number, (name, row) in enumerate(rows.items()):
        for place, (sample, source, box) in enumerate(row[:: -(-len(row) // PAIRS)]):
            x, y = place * width, number * height + TITLE_HEIGHT
            pen.text((x + 2, y - 18), f"{name}, from {source.name}"[:48], "black", font)
            sheet.paste(close_up(source, box, NO_BOXES, NO_BOXES), (x, y))
            sheet.paste(close_up(sample.image, box, box[None], NO_BOXES), (x + CLOSE_UP + GAP // 2, y))
    return sheet

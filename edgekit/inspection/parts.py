"""The list of a board's parts: a table that users edit in a spreadsheet."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field, model_validator

from edgekit.core.boxes import SAME_OBJECT, Detections, iou, sides
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import FORMULA_STARTS, as_cell, read_text
from edgekit.core.manifest import Record, Share

MAX_PARTS, MIN_SIDE, MAX_SHIFT = 10_000, 4, 1000
SHIFT_SHARE, MIN_SHIFT = 0.25, 3  # Of a part's shorter side, and in pixels.


class Part(Record):
    """One row. Its box is in the golden board's pixels."""

    name: str = Field(min_length=1)
    label: str = Field(alias="class", min_length=1)
    x1: float
    y1: float
    x2: float
    y2: float
    max_shift: float = Field(gt=0, le=MAX_SHIFT)  # In pixels.
    max_turn: float = Field(default=15, ge=0, le=180)  # In degrees.
    polarised: bool = True  # If not, it may lie either way round.
    min_likeness: Share = 0.8

    @model_validator(mode="after")
    def _has_a_box(self) -> "Part":
        if sides(self.box).min() < MIN_SIDE:
            raise ValueError(f"x2 and y2 must be at least {MIN_SIDE} pixels more than x1 and y1")
        return self

    @property
    def box(self) -> np.ndarray:
        return np.array([self.x1, self.y1, self.x2, self.y2])


COLUMNS = [field.alias or name for name, field in Part.model_fields.items()]


def one_box_each(found: Detections) -> Detections:
    """Keep only the most confident of the boxes on one object, whatever their classes."""
    kept: list[int] = []
    for index in np.argsort(-found.scores, kind="stable").tolist():
        if not (iou(found.boxes[index], found.boxes[kept]) >= SAME_OBJECT).any():
            kept.append(index)
    return found.select(np.array(kept, int))


def parts_of(found: Detections) -> list[Part]:
    """Return a part for each object, numbered within its class from the top of the board."""
    counts, parts = Counter[str](), []
    for each in sorted(one_box_each(found), key=lambda each: (each.box[1], each.box[0])):
        box = np.rint(each.box)
        if (shorter := sides(box).min()) >= MIN_SIDE:
            counts[each.name] += 1
            cells = f"{each.name} {counts[each.name]}", each.name, *box, max(MIN_SHIFT, round(SHIFT_SHARE * shorter))
            parts.append(Part.model_validate(dict(zip(COLUMNS, cells, strict=False))))
    return parts


def as_table(parts: Sequence[Part]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *([_as_text(value) for _, value in part] for part in parts)])
    return text.getvalue().encode("utf-8-sig")  # Excel reads UTF-8 only after a byte-order mark.


def read_parts(file: Path, classes: Sequence[str] = ()) -> list[Part]:
    """classes: a detector's. A class that differs from one of them only in letter case is taken for that one."""
    spellings = {name.casefold(): name for name in classes} | {name: name for name in classes}
    text, parts = read_text(file), dict[str, Part]()
    # Where a comma marks decimals, spreadsheets put semicolons between the cells.
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    with reading(file, csv.Error):
        lines = enumerate(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), start=1)
        rows = [(number, [cell.strip() for cell in cells]) for number, cells in lines if "".join(cells).strip()]
    if not 1 < len(rows) <= MAX_PARTS + 1:
        raise EdgekitError(f"{file} must have a row of headings, and then from 1 to {MAX_PARTS:,} parts")
    headings = [heading.lower() for heading in rows[0][1]]
    if wrong := [column for column in COLUMNS if headings.count(column) != 1]:
        raise EdgekitError(f"{file} must have one column headed {wrong[0]}. Make the list with edgekit parts")
    for number, cells in rows[1:]:
        with reading(f"{file}, row {number}"):
            named = dict(zip(headings, cells, strict=False))
            fields = {column: _from_text(column, named[column]) for column in COLUMNS}
            label = fields["class"]
            part = Part.model_validate(
                fields | {"class": spellings.get(label) or spellings.get(label.casefold(), label)}
            )
            if parts.setdefault(part.name, part) is not part:
                raise ValueError(f"the name {part.name!r} is used twice")
    return list(parts.values())


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else as_cell(value)


def _from_text(column: str, cell: str) -> str:
    if column not in COLUMNS[:2]:
        return cell.replace(",", ".")
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell

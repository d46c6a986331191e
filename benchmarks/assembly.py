"""Check assembled boards under camera jitter: unchanged, and with one part painted out, moved or turned round.

    python benchmarks/assembly.py ONE_BOARD --out runs/assembly

Each picture that the detector was not trained on is a golden board, and its labels give the list of parts.
The same command again keeps the detector.
"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import typer
from jitter import jittered

import edgekit
from edgekit import workflows
from edgekit.cli.common import table
from edgekit.core.boxes import sides
from edgekit.core.images import read_image
from edgekit.data import open_dataset
from edgekit.inspection.parts import Part

VISIBLE = 8  # Grey levels by which a turned part must differ from itself on average, wherever it is put back.
CHANGES = ("missing", "shifted", "turned")


def changed(golden: np.ndarray, part: Part, change: str, rng: np.random.Generator) -> np.ndarray | None:
    """Return None if a turn cannot be seen, or a part has no room to move."""
    x1, y1, x2, y2 = part.box.astype(int)
    body, mask = golden[y1:y2, x1:x2], np.zeros(golden.shape[:2], np.uint8)
    if change == "turned":
        board = golden.copy()
        board[y1:y2, x1:x2] = body[::-1, ::-1]
        middle = np.float32(body[2:-2, 2:-2])
        rolled = (np.roll(body[::-1, ::-1], np.subtract(step, 2), (0, 1))[2:-2, 2:-2] for step in np.ndindex(5, 5))
        return board if middle.size and min(np.abs(each - middle).mean() for each in rolled) >= VISIBLE else None
    mask[y1:y2, x1:x2] = 1
    board = cv2.inpaint(golden, mask, 3, cv2.INPAINT_TELEA)
    if change == "shifted":
        angle, distance = rng.uniform(0, 2 * np.pi), rng.uniform(2, 4) * part.max_shift
        corner = np.rint(part.box[:2] + distance * np.array([np.cos(angle), np.sin(angle)])).astype(int)
        if (corner < 0).any() or (corner + sides(part.box) > golden.shape[1::-1]).any():
            return None
        board[corner[1] :, corner[0] :][: y2 - y1, : x2 - x1] = body
    return board


def trials(golden: np.ndarray, parts: list[Part], each: int) -> Iterator[tuple[str, Part | None, np.ndarray]]:
    rng = np.random.default_rng(0)
    for _ in range(each):
        yield "unchanged", None, jittered(golden, rng)[0]
        for change in CHANGES:
            part = parts[rng.integers(len(parts))]
            if (board := changed(golden, part, change, rng)) is not None:
                yield change, part, jittered(board, rng)[0]


def main(
    data: Path, out: Path = Path("runs/assembly"), minutes: float = 10, each: int = 20, split: str = "val,test"
) -> None:
    dataset, counts, seconds = open_dataset(data), Counter[tuple[str, str]](), []
    with suppress(edgekit.GateError):  # A model that has not learned still has figures.
        workflows.run(dataset, out=out / "detector", minutes=minutes)
    model = edgekit.load(out / "detector/model.onnx", threads=1)
    for sample in (sample for name in split.split(",") for sample in dataset.split(name)):
        workflows.parts(sample.image, labels=dataset, out=out / "parts.csv", overwrite=True)
        inspector = edgekit.Inspector(model, sample.image, scale=1, parts=out / "parts.csv")
        for change, part, board in trials(read_image(sample.image), inspector.parts, each):
            started = time.perf_counter()
            result = inspector.inspect(board)
            seconds.append(time.perf_counter() - started)
            faults = (
                [fault["fault"] for fault in result.parts["faults"] if part and fault["name"] == part.name]
                if result.parts
                else []
            )
            outcomes = {
                "Boards": True,
                "PASS": result.verdict == "PASS",
                "ERROR": result.verdict == "ERROR",
                "Named": faults,
                "Rightly": change in faults,
            }
            counts.update((change, outcome) for outcome, holds in outcomes.items() if holds)
            if result.verdict != "PASS" if part is None else change not in faults:
                print(f"{sample.image.name[:8]} {change} {part.name if part else ''}: {result.verdict} {result.reason}")
    lines = [[change, *(counts[change, outcome] for outcome in outcomes)] for change in ("unchanged", *CHANGES)]
    print(*table([["", *outcomes], *lines]), f"{1000 * np.median(seconds):.0f} ms a board on one thread", sep="\n")


if __name__ == "__main__":
    typer.run(main)

"""Send a dataset's test images down a line in random order: in steady light, and in light that fades.

    python benchmarks/drift.py MODEL.onnx DATA

The light also flickers by 1% from board to board. A defect escapes for the fading if it is reported without it.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import splits
import typer

import edgekit
from edgekit import workflows
from edgekit.core.boxes import Detections
from edgekit.core.images import read_image
from edgekit.data import Sample, open_dataset
from edgekit.data.good import golden_boards_of
from edgekit.inspection.escapes import Evidence

FLICKER, FADE, FADING_BOARDS = 0.01, 0.3, 500


def lit(board: Sample, gain: float) -> np.ndarray:
    return (read_image(board.image) * gain).round().clip(0, 255).astype(np.uint8)


def main(model: Path, data: Path, split: str | None = None, steady: int = 5000, seeds: int = 3) -> None:
    """split: a name from splits.py."""
    dataset, inspector = (
        splits.SPLITS[split](data) if split else open_dataset(data),
        edgekit.Inspector(edgekit.load(model)),
    )
    boards = [*dataset.split("test"), *golden_boards_of(dataset, dataset.split("test"))]

    def line(seed: int, count: int, fade: float) -> Iterator[tuple[Sample, float, dict]]:
        rng = np.random.default_rng(seed)
        order = [boards[index] for index in np.resize(rng.permutation(len(boards)), count)]
        flickers = rng.normal(1, FLICKER, count)
        gains = flickers * (1 - fade * np.arange(1, count + 1) / count)
        yield from zip(order, flickers, workflows.inspect_each(model, map(lit, order, gains)), strict=True)

    alarms = [row["drift"] for *_, row in line(0, steady, 0) if "drift" in row]
    print(f"Steady: an alarm on {len(alarms)} of {steady} boards {sorted({each for own in alarms for each in own})}")
    for seed in range(seeds):
        escapes, passes, alarm = [], [], None
        for number, (board, flicker, row) in enumerate(line(seed, FADING_BOARDS, FADE), start=1):
            alarm = alarm or (row.get("drift") and [number, row["drift"]])
            if len(board.labels) and row["verdict"] != "ERROR":
                unfaded = inspector.inspect(lit(board, flicker))
                found = (
                    Detections.from_json(row["detections"], inspector.classes)
                    if row["detections"]
                    else unfaded.found[:0]
                )
                before, now = (Evidence([board], [each]).escaped(np.array(1e-9)) for each in (unfaded.found, found))
                escapes += [number] * int((now & ~before).sum())
                passes += [number] * (row["verdict"] == "PASS" != unfaded.verdict)
        print(f"Fading, by board: alarm {json.dumps(alarm)}, defects escaped {escapes[:5]}, boards passed {passes[:5]}")


if __name__ == "__main__":
    typer.run(main)

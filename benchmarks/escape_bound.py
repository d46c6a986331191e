"""How often the 95% escape bound fails when the scores of one board's defects are correlated.

python benchmarks/escape_bound.py --correlation 0.6 --max-escape 0.1

Each trial draws boards with 1 to 11 defects, fits thresholds on them, and compares the bound with the true
escape rate of those thresholds. Scores are spread evenly from 0.1 to 0.3, so that rate is known exactly.
"""

from pathlib import Path

import numpy as np
import typer
from scipy.special import ndtr

from edgekit.core.boxes import Detections
from edgekit.data import Sample
from edgekit.inspection.escapes import Evidence
from edgekit.inspection.operating_point import OperatingPoint, choose_thresholds


def board(rng: np.random.Generator, correlation: float, classes: int) -> tuple[Sample, Detections]:
    count = rng.integers(1, 12)
    scores = 0.1 + 0.2 * ndtr(correlation**0.5 * rng.normal() + (1 - correlation) ** 0.5 * rng.normal(size=count))
    boxes = np.float32([0, 0, 20, 20]) + np.float32([30, 0, 30, 0]) * np.arange(count)[:, None]
    labels, names = rng.integers(classes, size=count), tuple(map(str, range(classes)))
    return Sample(Path(), (0, 0), boxes, labels), Detections(boxes, scores.astype(np.float32), labels, names)


def main(correlation: float = 0.6, trials: int = 1000, max_escape: float | None = None) -> None:
    rng = np.random.default_rng(0)
    for boards, classes in ((30, 1), (100, 1), (300, 1), (100, 6), (300, 6)):
        failed = 0
        for _ in range(trials):
            evidence = Evidence(*zip(*(board(rng, correlation, classes) for _ in range(boards)), strict=True))
            thresholds, _, bound = choose_thresholds(evidence, OperatingPoint(max_escape))
            failed += np.mean((thresholds - 0.1) / 0.2) > bound
        print(f"{boards} boards, {classes} classes: the bound failed in {failed / trials:.1%} of {trials} trials")


if __name__ == "__main__":
    typer.run(main)

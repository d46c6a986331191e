"""Train an anomaly model on PKU's golden boards, and score it on its defects. The same command resumes.

    python benchmarks/anomalies.py PKU --out runs/anomaly --boards 09,12
    python benchmarks/anomalies.py PKU --out runs/tinynomaly --method tinynomaly --plain-too

Training images are the golden boards under camera jitter, and with `--plain-too` also as they are.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from jitter import jittered, moved_boxes
from PIL import Image
from scipy.ndimage import maximum_filter
from scipy.stats import mannwhitneyu

import edgekit
from edgekit import workflows
from edgekit.cli.common import names_in, table
from edgekit.core.boxes import area, centres, iou
from edgekit.core.images import read_image
from edgekit.data import Sample, open_dataset
from edgekit.data.golden import with_golden
from edgekit.inspection.regions import within
from edgekit.runtime.predictor import Predictor

PATCH, STEP = 64, 32
LARGEST_REGION = 10  # Times the defect's area.

Board = tuple[np.ndarray, Sample]


def boards(samples: Sequence[Sample], jitter: bool, good: bool = False) -> Iterator[Board]:
    rng = np.random.default_rng([1, good])
    for sample in samples:
        pixels = read_image(sample.golden if good else sample.image)
        pixels, matrix = jittered(pixels, rng) if jitter else (pixels, np.eye(2, 3))
        yield pixels, replace(sample, boxes=moved_boxes(sample.boxes[: 0 if good else None], matrix))


def patch_scores(model: Predictor, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every whole patch and its score: Tinynomaly's own, or else that of its most anomalous cell."""
    cells, scores = model.run(model.read(pixels))
    side = cells[0, 2] - cells[0, 0]
    columns, rows = (centres(cells) // side).astype(int).T
    heat = np.zeros((rows.max() + 1, columns.max() + 1))
    heat[rows, columns] = scores[:, 0]
    if side < STEP:
        each = int(STEP // side)
        heat = maximum_filter(heat, 2 * each)[each // 2 :: each, each // 2 :: each]
    middles = (np.indices(heat.shape)[::-1].reshape(2, -1).T + 0.5) * STEP
    patches = np.hstack([middles - PATCH / 2, middles + PATCH / 2])
    whole = (patches >= 0).all(axis=1) & (patches[:, 2:] <= pixels.shape[1::-1]).all(axis=1)
    return patches[whole], heat.ravel()[whole]


def patch_auc(model: Predictor, faulty: Iterator[Board]) -> dict[int, float]:
    """Each of PKU's images has one class, whose normal patches are those of its own images."""
    abnormal, normal = defaultdict(list), defaultdict(list)
    for pixels, sample in faulty:
        patches, scores = patch_scores(model, pixels)
        holds = np.array([within(centres(sample.boxes), patch[None]).any() for patch in patches])
        abnormal[sample.labels[0]] += scores[holds].tolist()
        normal[sample.labels[0]] += scores[~iou(patches[:, None], sample.boxes).any(axis=1)].tolist()
    pairs = {label: (abnormal[label], normal[label]) for label in sorted(normal)}
    return {label: mannwhitneyu(*two).statistic / len(two[0]) / len(two[1]) for label, two in pairs.items()}


def whole_boards(model: Predictor, given: Iterator[Board]) -> str:
    """A region marks a defect if either holds the other's centre. It is stray if it touches none."""
    marked, strays, seconds = [], [], []
    for pixels, sample in given:
        started = time.perf_counter()
        regions = model.predict(pixels).boxes
        seconds.append(time.perf_counter() - started)
        for box in sample.boxes:
            small = regions[area(regions) <= LARGEST_REGION * area(box)]
            marked.append(within(centres(small), box[None]).any() or within(centres(box[None]), small).any())
        strays.append((~iou(regions[:, None], sample.boxes).any(axis=1)).sum())
    return (
        f"{len(strays)} boards, {sum(marked)} of {len(marked)} defects marked, {np.mean(strays):.2f} stray regions a "
        f"board and {max(strays)} at most, {1000 * np.median(seconds):.0f} ms a board on one thread"
    )


def main(
    pku: Path,
    out: Path = Path("runs/anomaly"),
    boards_named: str = typer.Option("01,04,05,06,08,09,10,12", "--boards"),
    images: int = 20,
    plain_too: bool = False,
    method: str | None = None,
    without: str | None = None,
    minutes: float = 20,
    every: int = typer.Option(1, help="Score only one image in so many."),
) -> None:
    dataset, rng = with_golden(open_dataset(pku)), np.random.default_rng(0)
    samples = [sample for sample in dataset.samples if sample.golden.stem in boards_named.split(",")][::every]
    goldens = sorted({sample.golden for sample in samples})
    (out / "good").mkdir(parents=True, exist_ok=True)
    for number in range(images):
        golden = goldens[number % len(goldens)]
        pixels = read_image(golden) if plain_too and number < len(goldens) else jittered(read_image(golden), rng)[0]
        Image.fromarray(pixels).save(out / "good" / f"{golden.stem}-{number:02}.bmp")
    try:
        parts = names_in(without) or ()
        print(workflows.anomaly(out / "good", out=out / "model", method=method, without=parts, minutes=minutes))
    except edgekit.GateError as error:  # A weak model is still to be scored.
        print(error)

    model = edgekit.load(out / "model/model.onnx", threads=1)
    if plain_too:
        aucs = {name: patch_auc(model, boards(samples, name == "jitter")) for name in ("plain", "jitter")}
        lines = [[name, *each.values(), np.mean([*each.values()])] for name, each in aucs.items()]
        print(*table([["Patch AUC", *(dataset.classes[label] for label in aucs["plain"]), "mean"], *lines]), sep="\n")
    else:
        print("Defective:", whole_boards(model, boards(samples, jitter=True)))
        print("Good:", whole_boards(model, boards(samples, jitter=True, good=True)))


if __name__ == "__main__":
    typer.run(main)

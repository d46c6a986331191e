"""Whether a defective board can pass in a bad picture, and what the picture checks cost.

python benchmarks/bad_pictures.py spoiled MODEL.onnx DATA --steel NEU_DET
python benchmarks/bad_pictures.py untouched MODEL.onnx FOLDER...

`spoiled` takes the defective boards of a split, and a copy of each with only one of its defects. Those that FAIL as
they are get spoiled in every way and degree below, and are inspected with and without a golden board. Where the data
has no golden boards, one is made from each picture by covering its defects with another part of it.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import typer

import edgekit
from edgekit.core.images import tiled, to_pixels
from edgekit.core.listing import find_images
from edgekit.data import Sample, open_dataset
from edgekit.data.golden import with_golden
from edgekit.data.splits import with_validation
from edgekit.inspection.picture_checks import faults_against_training, measure_board

app = typer.Typer()
Spoiler = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]


def smeared(pixels: np.ndarray, length: float, rng: np.random.Generator) -> np.ndarray:
    line = np.eye(int(length)) if rng.random() < 1 / 3 else np.ones((1, int(length)))
    return cv2.filter2D(pixels, -1, np.rot90(line, rng.integers(2)) / int(length))


def covered(by: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Spoiler:
    def spoil(pixels: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
        rows = np.arange(len(pixels))[:: rng.choice([1, -1])] < share * len(pixels)
        return np.where(rows[:, None, None], by(pixels, rng), pixels)

    return spoil


def belt(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    grain = cv2.GaussianBlur(rng.normal(size=pixels.shape[:2]), (0, 0), rng.uniform(1, 3))
    ribs = np.sin(np.arange(pixels.shape[1]) / rng.uniform(1.5, 6))
    return np.atleast_3d(rng.uniform(60, 180) + 15 * grain / grain.std() + 15 * ribs) + np.zeros(pixels.shape)


def conditions(steel: list[Path]) -> dict[str, tuple[Spoiler, tuple[float, ...]]]:
    def sheet(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return tiled(to_pixels(steel[rng.integers(len(steel))], pixels.shape[2]), pixels.shape[1::-1])

    shares = (0.1, 0.3, 0.6, 0.9)
    return {
        "Out of focus, sigma": (lambda p, sigma, _: cv2.GaussianBlur(p, (0, 0), sigma), (0.5, 0.75, 1, 1.5, 2, 3, 4)),
        "Smeared, pixels": (smeared, (3, 5, 7, 9, 15, 25)),
        "Exposed, times": (lambda p, gain, _: p * gain, (0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 1.15, 1.3, 1.6)),
        "Contrast, times": (lambda p, gain, _: (p - p.mean()) * gain + p.mean(), (0.3, 0.5, 0.6, 0.7, 0.85)),
        "Glare, levels": (lambda p, levels, _: p + float(levels), (15, 30, 50, 80, 150)),
        "Covered by grey card, share": (covered(lambda p, rng: rng.normal(rng.uniform(40, 215), 2, p.shape)), shares),
        "Covered by pure black, share": (covered(lambda p, _: 0 * p), shares),
        "Covered by pure white, share": (covered(lambda p, _: 0 * p + 255), shares),
        "An empty belt, share": (covered(belt), (1,)),
        "Steel, share": (covered(sheet), (1,)),
    }


def boards(samples: list[Sample], channels: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each picture and its golden board, and then the same with one defect if it has several."""
    for number, sample in enumerate(samples):
        pixels = to_pixels(sample.image, channels)
        places = [
            np.s_[y1:y2, x1:x2] for x1, y1, x2, y2 in (sample.boxes + np.array([-4, -4, 4, 4])).clip(0).astype(int)
        ]
        golden = to_pixels(sample.golden or sample.image, channels).copy()
        for place in [] if sample.golden else places:
            golden[place] = np.roll(pixels, len(pixels) // 2, axis=0)[place]
        yield pixels, golden
        if len(places) > 1:
            single, place = golden.copy(), places[number % len(places)]
            single[place] = pixels[place]
            yield single, golden


@app.command()
def spoiled(model: Path, data: Path, steel: Path = typer.Option(), split: str = "test", count: int = 50) -> None:  # noqa: B008
    predictor = edgekit.load(model, threads=1)
    dataset = with_validation(open_dataset(data), predictor.manifest.group)
    with suppress(edgekit.EdgekitError):
        dataset = with_golden(dataset)
    defective = [sample for sample in dataset.split(split) if len(sample.labels)]
    kinds, passed, judged, total = conditions(find_images(steel)), Counter(), Counter(), Counter()
    chosen = defective[:: -(-len(defective) // count)]
    for number, (pixels, golden) in enumerate(boards(chosen, predictor.manifest.preprocessing.channels)):
        judges = {"alone": edgekit.Inspector(predictor), "golden": edgekit.Inspector(predictor, golden)}
        judges = {mode: judge for mode, judge in judges.items() if judge.inspect(pixels).verdict == "FAIL"}
        total.update(list(judges))
        for name, (spoil, degrees) in kinds.items():
            for degree in degrees:
                picture = spoil(pixels, degree, np.random.default_rng(number)).round().clip(0, 255).astype(np.uint8)
                for mode, judge in judges.items():
                    result = judge.inspect(picture)
                    passed[name, degree, mode] += result.verdict == "PASS"
                    judged[name, degree, mode] += result.verdict != "ERROR" and not result.doubts
    for mode, boards_seen in total.items():
        print(
            f"\n{mode}, {boards_seen} boards. For each degree: those that passed (and those that the checks accepted)"
        )
        for name, (_, degrees) in kinds.items():
            cells = (f"{degree}: {passed[name, degree, mode]} ({judged[name, degree, mode]})" for degree in degrees)
            print(f"  {name}  {'  '.join(cells)}")


@app.command()
def untouched(model: Path, folders: list[Path], golden: Path | None = None, names: str = "*") -> None:
    predictor = edgekit.load(model, threads=1)
    predictor.manifest = predictor.manifest.changed(not_learned=None, lineage=())  # Only the pictures are on trial.
    judge, known = edgekit.Inspector(predictor, golden, scale=1), predictor.manifest.pictures
    images = [image for folder in folders for image in find_images(folder) if image.match(names)]
    results, checking = [], []
    for image in images:
        results.append(judge.inspect(image))
        pixels, started = predictor.preprocessor.pixels(image), time.perf_counter()
        with suppress(ValueError):
            list(faults_against_training(measure_board(pixels), known))
        checking.append(1000 * (time.perf_counter() - started))
    reasons = Counter(doubt for result in results for doubt in result.doubts)
    errors = Counter(result.reason.rpartition(": ")[2] for result in results if result.verdict == "ERROR")
    print(f"{sum(bool(each.doubts) for each in results)} of {len(images)} were stopped by a check: {dict(reasons)}")
    print(f"Errors: {dict(errors)}")
    print(f"{np.median([each.ms for each in results]):.2f} ms a board, of which {np.median(checking):.2f} are checks")


if __name__ == "__main__":
    app()

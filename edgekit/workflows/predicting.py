"""`predict` and `eval`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, refuse_existing, write_atomically
from edgekit.core.images import encode_image, find_images, to_pixels
from edgekit.core.manifest import Manifest
from edgekit.data import DataLike, Dataset, open_dataset
from edgekit.data.dataset import SPLIT_NAMES
from edgekit.data.golden import GoldenBoards, with_golden
from edgekit.loading import load_for_many
from edgekit.report.mistakes import Rates, hit_rates, log_average_miss_rates
from edgekit.report.pictures import annotated
from edgekit.runtime.scoring import MIN_SCORE, score


def predict(
    model: PathLike,
    images: PathLike | Sequence[PathLike],
    *,
    golden: PathLike | None = None,
    min_score: float | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    draw: PathLike | None = None,
    heat_maps: PathLike | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Return one row per image, in the order given and a folder's files by name.

    draw: a folder for copies of the images with their detections drawn on.
    heat_maps: a folder for pictures of where the model sees each class.
    """
    paths = find_images(images)
    boards = None if golden is None else GoldenBoards(Path(golden))
    if boards:
        paths = [path for path in paths if not boards.holds(path)] or paths
    goldens = {path: boards.match(path) if boards else None for path in paths}
    pictures = _picture_files(paths, Path(draw), ".png", overwrite) if draw else {}
    sheets = _picture_files(paths, Path(heat_maps), ".heat.png", overwrite) if heat_maps else {}

    def row_of(path: Path) -> dict[str, Any]:
        pixels = predictor.read(path, goldens[path])
        outputs = predictor.run(pixels)
        found = predictor.finish(outputs, pixels, min_score=min_score)
        if pictures:
            write_atomically(pictures[path], encode_image(annotated(path, found), compress_level=1))
        if sheets:
            from edgekit.report.heat import heat_sheet  # Matplotlib is slow to import.

            sheet = heat_sheet(to_pixels(path, 1), outputs[0], outputs[1], predictor.classes)
            write_atomically(sheets[path], encode_image(sheet, compress_level=1))
        return {"image": str(path), "detections": found.to_json()}

    with load_for_many(model, len(paths), threads=threads, runtime=runtime) as predictor:
        return predictor.map(row_of, paths, "predicting")


def evaluate(
    model: PathLike,
    data: DataLike,
    *,
    split: str | None = None,
    min_score: float | None = None,
    threads: int | None = None,
    runtime: str | None = None,
) -> dict[str, Any]:
    """Return COCO AP, log-average miss rate, precision, recall and F1 on a split: by default test, or else val.

    min_score: the threshold for the last three, in place of the model's own.
    """
    if min_score is not None and not MIN_SCORE <= min_score <= 1:
        raise EdgekitError(f"the minimum score must be from {MIN_SCORE} to 1, got {min_score}")
    with load_for_many(model, threads=threads, runtime=runtime) as predictor:
        dataset = open_dataset(data).for_classes(predictor.classes, model)
        if predictor.manifest.preprocessing.golden:
            dataset = with_golden(dataset)
        split = split or _default_split(dataset, predictor.manifest)
        if SPLIT_NAMES.get(split) == "val":
            dataset = dataset.with_validation()
        samples = dataset.split(split)
        accuracy, found = score(predictor, samples)
    figures, rates = accuracy.to_json(), hit_rates(samples, found, predictor.thresholds_for(min_score))
    missed = log_average_miss_rates(samples, found)
    for name, of_class in rates.items():
        figures["per_class"][name] |= of_class._asdict() | {"lamr": missed[name]}
    means = Rates(*map(fmean, zip(*rates.values(), strict=True)))
    return figures | means._asdict() | {"lamr": fmean(missed.values()), "split": split, "images": len(samples)}


def _default_split(dataset: Dataset, manifest: Manifest) -> str:
    if named := next((name for name in ("test", "val") if dataset.splits.get(name)), None):
        return named
    # Data with no splits is either what the model learned from, or a set kept aside to be scored whole.
    can_be_split = sum(len(sample.labels) > 0 for sample in dataset.samples) > 1
    if can_be_split and dataset.with_validation().fingerprint() in {step.data for step in manifest.lineage}:
        return "val"
    say(f"{dataset.root} has no test or validation split, so all of its images are scored")
    return "train"


def _picture_files(images: Sequence[Path], folder: Path, suffix: str, overwrite: bool) -> dict[Path, Path]:
    files = {image: folder / f"{image.name}{suffix}" for image in images}
    for file, count in Counter(files.values()).items():
        if count > 1:
            raise EdgekitError(f"{count} images would be drawn to {file}; predict their folders one at a time")
        refuse_existing(file, overwrite)
    return files

"""`synth`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from edgekit.core.boxes import SAME_OBJECT, iou
from edgekit.core.console import say, track
from edgekit.core.errors import EdgekitError, GateError, needs_extra, unknown
from edgekit.core.files import PathLike, read_text, write_atomically, write_json
from edgekit.core.folders import JOB, output_folder
from edgekit.core.images import ImageLike, as_picture, encode_image, read_image
from edgekit.core.manifest import BY_SIMILARITY
from edgekit.data import DataLike, Dataset, Sample
from edgekit.data.dataset import box_counts
from edgekit.data.writing import LABELS, copied, copy_file, write_labels
from edgekit.loading import load
from edgekit.report.contact_sheet import contact_sheet
from edgekit.runtime.predictor import Predictor
from edgekit.synth.painter import Painter, PaintOptions
from edgekit.synth.sources import boards_to_paint, open_sources, real_sources

METHODS = ("paint", "controlnet")
SHEET, SUMMARY = "contact-sheet.png", "summary.json"
PRODUCTS = (SUMMARY, f"train/{LABELS}", "train/*", "val/*", "test/*", "golden/*", SHEET)


class Generator(Protocol):
    classes: tuple[str, ...]
    count: int
    keeps_labels: bool  # If so, an image that an interrupted command left need not be made again to learn its boxes.

    @property
    def settings(self) -> Mapping[str, object]:
        """What it chose for itself."""

    def __call__(self, source: Sample, rng: np.random.Generator) -> tuple[np.ndarray, Sample] | None: ...


def synth(
    data: DataLike,
    *,
    method: str,
    out: PathLike,
    teacher: PathLike | None = None,
    seed: int = 0,
    group: str = BY_SIMILARITY,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write a copy of a dataset, or of a folder of good boards, with generated images added to its training split.

    teacher: a model that drops the variants in which it no longer finds a defect of their source.
    options: `count`, and the method's own as on the command line.
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if seed < 0:
        raise EdgekitError(f"the seed must be 0 or more, got {seed}")
    if not (Path(out) / JOB).exists() and any(Path(out).glob("[!.]*")):  # Its `train` might be the user's own.
        raise EdgekitError(f"{out} is not empty; choose another --out")
    folder, dataset = Path(out), open_sources(data, group)
    sources = boards_to_paint(dataset) if method == "paint" else real_sources(dataset)
    if not sources:
        raise EdgekitError(f"{dataset.root}: every training image is generated, or a copy of one kept for scoring")
    with ExitStack() as stack:
        judge = stack.enter_context(load(teacher)) if teacher else None
        generator = _generator(method, dataset, sources, options)
        job = {"command": "synth", "data": dataset.fingerprint(dataset.splits), "method": method, "seed": seed}
        job |= {"options": options, "group": group, "teacher": judge and judge.manifest.weights_sha256}
        stack.enter_context(output_folder(folder, job, PRODUCTS, data=dataset.root, overwrite=overwrite))
        if (folder / SUMMARY).exists():
            say(f"{folder} is already finished")
            return json.loads(read_text(folder / SUMMARY))
        made = list(_generate(generator, sources, judge, folder / "train", method, seed))
        if not made:
            raise GateError(f"no image could be generated from {dataset.root}: none had room, or kept its defects")
        summary = {"out": str(folder), "method": method, "dropped": generator.count - len(made), **generator.settings}
        return _write(folder, dataset, made, generator.classes, summary)


def _generator(method: str, dataset: Dataset, sources: Sequence[Sample], options: dict[str, Any]) -> Generator:
    if method == "paint":
        return Painter(sources, real_sources(dataset), dataset.classes, PaintOptions.checked(**options))
    with needs_extra("synth"):
        from edgekit.synth.controlnet import ControlNetOptions, Redrawer
    return Redrawer(sources, dataset.classes, ControlNetOptions.checked(**options))


def _generate(
    generator: Generator, sources: Sequence[Sample], judge: Predictor | None, folder: Path, method: str, seed: int
) -> Iterator[tuple[Sample, Path]]:
    """Sources are used equally, and each one's variants follow each other, so that it is decoded once."""
    turns = np.sort(np.resize(np.random.default_rng(seed).permutation(len(sources)), generator.count))
    for number, turn in enumerate(track(turns.tolist(), "generating")):
        source = sources[turn]
        file = folder / f"{source.image.stem}.{method}-{seed}-{number:05}.png"
        kept = generator.keeps_labels and file.exists()
        result = (read_image(file), source) if kept else generator(source, np.random.default_rng([seed, number]))
        if result is None:
            continue
        pixels, sample = result
        if judge and (_seen(judge, source.image, source) > _seen(judge, pixels, source)).any():
            continue
        if not file.exists():
            write_atomically(file, encode_image(as_picture(pixels), compress_level=1))
        yield replace(sample, image=file, source=source.image.name), source.image


def _seen(judge: Predictor, image: ImageLike, labelled: Sample) -> np.ndarray:
    """Return a mask of the labelled defects that a model finds in an image."""
    found = judge.predict(image, labelled.golden if judge.manifest.preprocessing.golden else None)
    return np.count_nonzero(iou(labelled.boxes[:, None], found.boxes) >= SAME_OBJECT, axis=1) > 0


def _write(
    folder: Path, dataset: Dataset, made: Sequence[tuple[Sample, Path]], classes: Sequence[str], summary: dict[str, Any]
) -> dict[str, Any]:
    generated = [sample for sample, _ in made]
    splits = {name: copied(split, folder / name) for name, split in dataset.splits.items() if split}
    splits["train"] += generated
    if all(sample.golden for sample in dataset.samples):
        for golden in {sample.golden for sample in dataset.samples if sample.golden}:
            copy_file(golden, folder / "golden" / golden.name)
    write_atomically(folder / SHEET, encode_image(contact_sheet(made, classes)))
    for name in sorted(splits, key="train".__eq__):  # That last, since nothing trains on a dataset without it.
        write_labels(splits[name], classes, folder / name)
    summary |= {
        "generated": len(made),
        "boxes": {name: box_counts(generated)[label] for label, name in enumerate(classes)},
        "splits": {name: len(split) for name, split in splits.items()},
        "contact_sheet": str(folder / SHEET),
    }
    write_json(folder / SUMMARY, summary)
    return summary

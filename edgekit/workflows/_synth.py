"""`synth`."""

import glob
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgekit.core.boxes import SAME_OBJECT, iou
from edgekit.core.console import ProgressCallback, reporting_to, say, track
from edgekit.core.errors import EdgekitError, GateError, needs_extra, reading, unknown
from edgekit.core.files import PathLike, read_text, write_atomically, write_json
from edgekit.core.folders import command_in, output_folder
from edgekit.core.images import ImageLike, as_picture, encode_image, read_image
from edgekit.core.manifest import BY_SIMILARITY
from edgekit.data import DataLike, Dataset, Sample
from edgekit.data.dataset import box_counts
from edgekit.data.writing import LABELS, copied, copy_file, free_names, write_labels
from edgekit.loading import load
from edgekit.report.contact_sheet import contact_sheet
from edgekit.runtime.predictor import Predictor
from edgekit.synth import written
from edgekit.synth.generator import Generator, GeneratorSettings
from edgekit.synth.painter import Painter, PaintOptions
from edgekit.synth.sources import boards_to_paint, open_sources, real_sources

METHODS = ("paint", "controlnet")
SHEET, SUMMARY = "contact-sheet.png", "summary.json"


class SynthResult(GeneratorSettings):
    out: str
    method: str
    generated: int
    dropped: int
    boxes: dict[str, int]  # In the generated images, by class.
    splits: dict[str, int]  # The images in each split.
    contact_sheet: str


def synth(
    data: DataLike,
    *,
    method: str,
    out: PathLike,
    count: int | None = None,
    seed: int = 0,
    group: str | None = None,
    kinds: Sequence[str] | None = None,
    copper: str | None = None,
    margin: float | None = None,
    condition: str | None = None,
    prompt: str | None = None,
    negative_prompt: str | None = None,
    steps: int | None = None,
    guidance: float | None = None,
    strength: float | None = None,
    teacher: PathLike | None = None,
    diffusion: str | None = None,
    controlnet: str | None = None,
    annotator: str | None = None,
    clip: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> SynthResult:
    """Write a copy of a dataset, or of a folder of good boards, with generated images added to its training split.

    `kinds`, `copper` and `margin` are for the method "paint", and `condition` to `clip` for "controlnet".
    They mean the same as on the command line, and None stands for the default.
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if seed < 0:
        raise EdgekitError(f"the seed must be 0 or more, got {seed}")
    options: dict[str, object] = {"count": count, "kinds": kinds, "copper": copper, "margin": margin}
    options |= {"condition": condition, "prompt": prompt, "negative_prompt": negative_prompt, "steps": steps}
    options |= {"guidance": guidance, "strength": strength, "diffusion": diffusion, "controlnet": controlnet}
    options |= {"annotator": annotator, "clip": clip}
    options = {name: value for name, value in options.items() if value is not None}
    folder, group = Path(out), group or BY_SIMILARITY
    is_own = command_in(folder) == "synth"
    if not is_own and any(folder.glob("[!.]*")):
        raise EdgekitError(f"{folder} is not empty and was not made by edgekit synth; choose another --out")

    with reporting_to(progress), ExitStack() as stack:
        dataset = open_sources(data, group)
        _refuse_input_inside(folder, dataset)
        sources = boards_to_paint(dataset) if method == "paint" else real_sources(dataset)
        if not sources:
            raise EdgekitError(
                f"{dataset.root} has no image to generate from: each training image was itself generated, "
                "or is a copy of a validation or test image"
            )
        checker = stack.enter_context(load(teacher)) if teacher else None
        generator = _generator(method, dataset, sources, options)
        job = {"command": "synth", "data": dataset.fingerprint(dataset.splits), "method": method, "seed": seed}
        job |= {"options": options, "group": group, "teacher": checker and checker.manifest.weights_sha256}
        products = [glob.escape(name) for name in written.own_files(folder)] if overwrite and is_own else []
        stack.enter_context(output_folder(folder, job, products, data=dataset.root, overwrite=overwrite))
        if not (folder / SUMMARY).exists() or overwrite:
            plan = _plan(sources, generator.count, folder / "train", method, seed)
            written.reserve(folder, [*_other_files(folder, dataset), *plan])
            made = list(_generate(generator, plan, checker, seed))
            if not made:
                cause = "the boards have no room for a defect" if method == "paint" else "no variant kept its defects"
                raise GateError(f"no image could be generated from {dataset.root}, because {cause}")
            return _write(folder, dataset, made, generator, method)
    say(f"{folder} is already finished")
    with reading(folder / SUMMARY):
        return json.loads(read_text(folder / SUMMARY))


def _refuse_input_inside(folder: Path, dataset: Dataset) -> None:
    """A dataset's labels can point to images anywhere, so each image is checked as well as the root."""
    images = (file for sample in dataset.samples for file in (sample.image, sample.golden) if file)
    resolved = folder.resolve()
    for path in (dataset.root, *images):
        if path.resolve().is_relative_to(resolved):
            raise EdgekitError(f"{path} is an input, and it lies inside --out {folder}; choose another --out")


def _generator(method: str, dataset: Dataset, sources: Sequence[Sample], options: Mapping[str, object]) -> Generator:
    for name in options:
        if name != "count" and (name in PaintOptions.model_fields) != (method == "paint"):
            raise EdgekitError(f"--{name.replace('_', '-')} is not an option of --method {method}")
    if method == "paint":
        return Painter(sources, real_sources(dataset), dataset.classes, PaintOptions.checked(**options))
    with needs_extra("synth"):
        from edgekit.synth.controlnet import ControlNetGenerator, ControlNetOptions
    return ControlNetGenerator(sources, dataset.classes, ControlNetOptions.checked(**options))


def _plan(sources: Sequence[Sample], count: int, folder: Path, method: str, seed: int) -> dict[Path, Sample]:
    """Return each file to generate and its source. A source's variants follow each other, so it is decoded once."""
    chosen = np.sort(np.resize(np.random.default_rng(seed).permutation(len(sources)), count))
    return {
        folder / f"{sources[index].image.stem}.{method}-{seed}-{number:05}.png": sources[index]
        for number, index in enumerate(chosen.tolist())
    }


def _other_files(folder: Path, dataset: Dataset) -> Iterator[Path]:
    """Yield what `_write` makes. Those that mark the dataset as finished come first, and so are deleted first."""
    yield from (folder / SUMMARY, folder / "train" / LABELS, folder / SHEET)
    for name, split in dataset.splits.items():
        yield from (folder / name / file for file in (LABELS, *free_names(sample.image for sample in split)))
    yield from (folder / "golden" / golden.name for golden in _golden_boards(dataset))


def _golden_boards(dataset: Dataset) -> list[Path]:
    """Return the golden boards to copy: none unless every image has one."""
    goldens = [sample.golden for sample in dataset.samples if sample.golden]
    return sorted(set(goldens)) if len(goldens) == len(dataset.samples) else []


def _generate(
    generator: Generator, plan: Mapping[Path, Sample], teacher: Predictor | None, seed: int
) -> Iterator[tuple[Sample, Path]]:
    """Yield each generated sample with the file of its source."""
    for number, (file, source) in enumerate(track(list(plan.items()), "generating")):
        reusable = generator.keeps_labels and file.exists()
        result = (read_image(file), source) if reusable else generator(source, np.random.default_rng([seed, number]))
        if result is None:
            continue
        pixels, sample = result
        if teacher and (_detected(teacher, source.image, source) & ~_detected(teacher, pixels, source)).any():
            continue
        if not file.exists():
            write_atomically(file, encode_image(as_picture(pixels), compress_level=1))
        yield replace(sample, image=file, source=source.image.name), source.image


def _detected(model: Predictor, image: ImageLike, labelled: Sample) -> np.ndarray:
    """Return a mask of the labelled defects that a model finds in an image."""
    found = model.predict(image, labelled.golden if model.manifest.preprocessing.golden else None)
    return np.count_nonzero(iou(labelled.boxes[:, None], found.boxes) >= SAME_OBJECT, axis=1) > 0


def _write(
    folder: Path, dataset: Dataset, made: Sequence[tuple[Sample, Path]], generator: Generator, method: str
) -> SynthResult:
    generated, classes = [sample for sample, _ in made], generator.classes
    splits = {name: copied(split, folder / name) for name, split in dataset.splits.items() if split}
    splits["train"] += generated
    for golden in _golden_boards(dataset):
        copy_file(golden, folder / "golden" / golden.name)
    write_atomically(folder / SHEET, encode_image(contact_sheet(made, classes)))
    # The training labels come last, so that nothing can train on a half-written dataset.
    for name in sorted(splits, key=lambda name: name == "train"):
        write_labels(splits[name], classes, folder / name)
    written.record_hashes(folder, last=SUMMARY)
    summary: SynthResult = {
        "out": str(folder),
        "method": method,
        "generated": len(made),
        "dropped": generator.count - len(made),
        "boxes": {name: box_counts(generated)[label] for label, name in enumerate(classes)},
        "splits": {name: len(split) for name, split in splits.items()},
        "contact_sheet": str(folder / SHEET),
        **generator.settings,
    }
    write_json(folder / SUMMARY, summary)
    return summary

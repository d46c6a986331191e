"""Pictures of good boards made ready to train an anomaly model on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgekit.anomaly import COMPARE, MEMORY
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.listing import files_in, find_images, some_of
from edgekit.core.manifest import BY_IMAGE, Preprocessing
from edgekit.data import Dataset, Sample, open_dataset
from edgekit.data.formats import NoLabels
from edgekit.data.similarity import boards_of, signatures_of
from edgekit.data.tree import Tree
from edgekit.inspection.picture_checks import measure_board
from edgekit.pipeline.options import Options
from edgekit.pipeline.preprocessing import at_scale, choose_preprocessing
from edgekit.pipeline.references import MAX_REFERENCES, are_copies, find_references, with_region
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.preprocess import Preprocessor
from edgekit.runtime.region import BoardRegion
from edgekit.runtime.runner import Limits
from edgekit.runtime.unknown import UNKNOWN
from edgekit.train.data.cache import ImageCache
from edgekit.train.data.tokens import TokenCache

MIN_PICTURES, MIN_SIDE = 4, 64
HELD_OUT_SHARE, MAX_HELD_OUT = 0.2, 100
# A memory sees a picture with the area of a square of the first side. If that would lose too much, up to the second.
QUICK_SIDE, QUICK_SHRINK, LARGEST_SIDE = 448, 3, 896


def open_good_boards(
    place: Path,
    options: Options,
    method: str | None = None,
    region: BoardRegion | None = None,
    shrink: int | None = None,
) -> tuple[TrainingSet, str]:
    """Read a plain folder of good boards, or the good training images of a labelled dataset, and choose a method."""
    samples = _good_pictures(place)
    everything = Dataset("images", place, (UNKNOWN,), {"train": samples})
    chosen = choose_preprocessing(everything, bit_depth=options.bit_depth)
    for sample in samples:
        with reading(f"{sample.image} cannot be learned as a good board"):
            measure_board(Preprocessor.of(chosen).pixels(sample.image))

    preprocessing, warnings = _shrunk(chosen, samples, shrink or 1, region)
    count = min(MAX_HELD_OUT, round(HELD_OUT_SHARE * len(samples)))
    references = find_references(samples, preprocessing) if method in (None, COMPARE) else {}
    if references and len(samples) - len(references) > count:
        preprocessing = preprocessing.model_copy(update={"references": tuple(references.values())})
        method = method or (COMPARE if are_copies(samples, preprocessing) else MEMORY)
    elif method == COMPARE:
        raise EdgekitError(
            f"--method compare needs several pictures each of at most {MAX_REFERENCES} boards, "
            f"and {place} does not have those"
        )
    held_out: list[Sample] = []
    if (method := method or MEMORY) == MEMORY:  # It scores each picture against the others, so it holds none out.
        preprocessing, warnings = _shrunk(chosen, samples, shrink or _shrink_for_memory(chosen), region)
        if max(preprocessing.largest_size) > (most := min(Limits().largest)):
            raise EdgekitError(f"a memory sees at most {most} pixels of a side. Give a larger --shrink")
    else:
        held_out, unseen = _held_out(samples, set(references), count)
        if unseen:
            warnings.append(
                f"some held-out pictures show boards unlike any in training ({some_of(unseen)}), so the threshold "
                "may be too high. Give several pictures of each board"
            )

    train = [sample for sample in samples if sample not in held_out]
    dataset = replace(everything, splits={"train": train, "val": held_out})
    train = [sample.shrunk(preprocessing.scale) for sample in train]
    images, fingerprint = ImageCache(Preprocessor.of(preprocessing)), everything.fingerprint()
    tokens = TokenCache(images, options.minutes, options.steps)
    data = TrainingSet(
        dataset, train, preprocessing, images, tokens, options.symmetry, options.seed, BY_IMAGE, fingerprint, warnings
    )
    return data, method


def _shrunk(
    preprocessing: Preprocessing, samples: Sequence[Sample], scale: int, region: BoardRegion | None
) -> tuple[Preprocessing, list[str]]:
    """Return the preprocessing at a scale, with any region, and warnings about that region."""
    scaled = at_scale(preprocessing, samples, scale)
    if min(scaled.usual_size) < MIN_SIDE:
        raise EdgekitError(f"--shrink {scale} would leave less than {MIN_SIDE} pixels of a side")
    return with_region(scaled, samples, region) if region else (scaled, [])


def _shrink_for_memory(preprocessing: Preprocessing) -> int:
    side = math.sqrt(math.prod(preprocessing.usual_size))
    wanted = max(min(math.ceil(side / QUICK_SIDE), QUICK_SHRINK), math.ceil(side / LARGEST_SIDE))
    return max(wanted, math.ceil(max(preprocessing.largest_size) / min(Limits().largest)))


def _held_out(samples: Sequence[Sample], references: set[Sample], count: int) -> tuple[list[Sample], list[Path]]:
    """Return pictures taken evenly from all boards, and those among them whose boards are then not in training."""
    boards = dict(zip(samples, boards_of(samples), strict=True))
    firsts = references or set({board: sample for sample, board in reversed(boards.items())}.values())
    spare = sorted((sample for sample in samples if sample not in firsts), key=boards.__getitem__)
    candidates = spare if len(spare) >= count else samples
    held_out = [candidates[int((number + 0.5) * len(candidates) / count)] for number in range(count)]
    return held_out, [sample.image for sample in held_out if sample in firsts]


def _good_pictures(place: Path) -> list[Sample]:
    try:
        train = open_dataset(place).splits.get("train", [])
        images = [sample.image for sample in train if not len(sample.labels)]
        kind = "training images without a labelled defect"
    except NoLabels:
        images, kind = (Tree(place).images if place.is_dir() else []) or find_images(place), "images"
        _refuse_signs_of_defects(place, images)
    samples = [Sample.without_boxes(image) for image in images]
    for sample in samples:
        if min(sample.size) < MIN_SIDE:
            raise EdgekitError(f"{sample.image} is too small: each side must be at least {MIN_SIDE} pixels")
    # A held-out copy of a training image would set too low a threshold.
    distinct = {signature.digest: sample for sample, signature in zip(samples, signatures_of(samples), strict=True)}
    if len(distinct) < MIN_PICTURES:
        raise EdgekitError(
            f"{place} holds {len(distinct)} different {kind}. Give at least {MIN_PICTURES} pictures of good boards, "
            "and 20 or more if you can"
        )
    return list(distinct.values())


def _refuse_signs_of_defects(place: Path, images: Sequence[Path]) -> None:
    """A part of a labelled dataset looks like a plain folder, and its defects would be learned as good."""
    good = place / "good"
    if good.is_dir() and (others := [image for image in images if good not in image.parents]):
        raise EdgekitError(
            f"{some_of(others)} may be defective, as only {good} is named as good. Give that folder alone"
        )
    stems, files = {image.stem for image in images}, files_in(place) if place.is_dir() else []
    if labels := [
        file
        for file in files
        if file.suffix == ".txt" and file.stem in stems and "labels" in file.parts[-3:] and file.stat().st_size
    ]:
        raise EdgekitError(f"{some_of(labels)} hold labels of defects. Give the whole dataset, or only good boards")

"""Pictures of good boards made ready to train an anomaly model on, with some held out to set its threshold."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.images import packed, unpacked
from edgekit.core.listing import files_in, find_images, some_of
from edgekit.core.manifest import BY_IMAGE
from edgekit.data import Dataset, Sample, open_dataset
from edgekit.data.formats import NoLabels
from edgekit.data.similarity import boards_of, signatures_of
from edgekit.data.tree import Tree
from edgekit.inspection.picture_checks import measure_board
from edgekit.pipeline.options import Options
from edgekit.pipeline.preprocessing import choose_preprocessing
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.preprocess import Preprocessor, Unmatched
from edgekit.runtime.unknown import UNKNOWN
from edgekit.train.data.cache import ImageCache
from edgekit.train.data.tokens import TokenCache

MIN_PICTURES, MIN_SIDE = 5, 64
HELD_OUT_SHARE, MAX_HELD_OUT = 0.2, 100
MAX_REFERENCES = 16


def open_good_boards(place: Path, options: Options, find_references: bool) -> TrainingSet:
    """Read a plain folder of good boards, or the good training images of a labelled dataset.

    find_references: whether to store a picture of each board in the preprocessing, for the model to compare with.
    That is done only if the boards are few and each has several pictures.
    """
    samples = _good_pictures(place)
    everything = Dataset("images", place, (UNKNOWN,), {"train": samples})
    preprocessing = choose_preprocessing(everything, bit_depth=options.bit_depth)
    plain = Preprocessor.of(preprocessing)
    for sample in samples:
        with reading(f"{sample.image} cannot be learned as a good board"):
            measure_board(plain.pixels(sample.image))
    count = min(MAX_HELD_OUT, round(HELD_OUT_SHARE * len(samples)))
    references = _references(samples, Preprocessor.of(preprocessing)) if find_references else {}
    if len(samples) - len(references) <= count:
        references = {}
    preprocessing = preprocessing.model_copy(update={"references": tuple(references.values())})

    # One picture of each board stays in training if possible, and the others are held out evenly from all boards.
    boards = dict(zip(samples, boards_of(samples), strict=True))
    firsts = set(references or {board: sample for sample, board in reversed(boards.items())}.values())
    spare = sorted((sample for sample in samples if sample not in firsts), key=boards.__getitem__)
    candidates = spare if len(spare) >= count else samples
    held_out = [candidates[int((number + 0.5) * len(candidates) / count)] for number in range(count)]
    train = [sample for sample in samples if sample not in held_out]
    warnings = []
    if unseen := [sample.image for sample in held_out if sample in firsts]:
        warnings.append(
            f"some held-out pictures show boards unlike any in training ({some_of(unseen)}), so the threshold "
            "may be too high. Give several pictures of each board"
        )
    dataset = replace(everything, splits={"train": train, "val": held_out})
    images, fingerprint = ImageCache(Preprocessor.of(preprocessing)), everything.fingerprint()
    tokens = TokenCache(images, options.minutes, options.steps)
    return TrainingSet(
        dataset, train, preprocessing, images, tokens, options.symmetry, options.seed, BY_IMAGE, fingerprint, warnings
    )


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
            "and 20 or more if you can, because some are held out to set the threshold"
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


def _references(samples: Sequence[Sample], preprocessor: Preprocessor) -> dict[Sample, str]:
    """Return the first picture of each board, encoded for a manifest; or none, if they are too many or do not align."""
    references: dict[Sample, str] = {}
    for sample in samples:
        if references and _matches(preprocessor, sample):
            continue
        references[sample] = packed(preprocessor.pixels(sample.image))
        preprocessor.add_reference(unpacked(references[sample], preprocessor.channels))
        if len(references) > MAX_REFERENCES or not _matches(preprocessor, sample):
            return {}
    return references


def _matches(preprocessor: Preprocessor, sample: Sample) -> bool:
    try:
        preprocessor(sample.image)
    except Unmatched:
        return False
    return True

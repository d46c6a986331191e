"""Adding the boards that an operator has reviewed to the data of a run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.listing import some_of
from edgekit.core.manifest import Manifest
from edgekit.core.picture_stats import measure
from edgekit.data import Sample
from edgekit.data.good import distinct
from edgekit.data.reviewed import ReviewedBoards
from edgekit.data.similarity import short_hashes
from edgekit.inspection.picture_checks import UNFAMILIAR_CONTENT, faults_against_training
from edgekit.inspection.scoring_set import not_trained_on
from edgekit.pipeline.training_set import TrainingSet

HELD_OUT = 4  # One reviewed board in so many. Its pixels decide, so that it stays held out in every later run.


def with_reviewed(data: TrainingSet, records: Sequence[Path]) -> TrainingSet:
    classes, golden = data.dataset.classes, data.preprocessing.golden
    boards = [board for folder in records for board in ReviewedBoards(folder).samples(classes, golden)]
    # Of two reviews of one picture, the later counts.
    boards.sort(key=lambda board: -board.image.with_suffix(".json").stat().st_mtime_ns)
    known = [*data.dataset.samples, *(sample for split in data.good.values() for sample in split)]
    boards = sorted(distinct(boards, known), key=lambda board: board.image.name)
    if poor := [board for board in boards if _is_too_poor(board, data)]:
        names = some_of([board.image for board in poor])
        say(f"warning: these reviewed pictures are too poor to show that a board is good, and were left out: {names}")
    reviewed: dict[str, list[Sample]] = {"train": [], "val": []}
    for board, key in zip(boards, short_hashes(boards), strict=True):
        if board not in poor:
            reviewed["train" if int(key, 16) % HELD_OUT else "val"].append(board)
    say(f"Of the reviewed boards, {len(reviewed['train'])} are trained on and {len(reviewed['val'])} are held out.")
    splits = {name: [*data.dataset.splits.get(name, []), *own] for name, own in reviewed.items()}
    return replace(_with_splits(data, splits), reviewed=reviewed)


def without_leaks(data: TrainingSet, model: Manifest) -> TrainingSet:
    """Move the held-out images that a model has learned from to training. Growing data holds out other images."""
    held = {name: split for name, split in data.dataset.splits.items() if name in ("val", "test")}
    splits = {name: not_trained_on(split, model) for name, split in held.items()}
    if not any(len(sample.labels) for sample in splits.get("val", [])):
        raise EdgekitError(
            f"the previous run was trained on all the validation defects of {data.dataset.root}, so they cannot show "
            "whether a new model is better. Give the dataset of that run, or add a val split of other boards"
        )
    unseen = {sample for split in splits.values() for sample in split}
    seen = [sample for split in held.values() for sample in split if sample not in unseen]
    good = {name: split if name == "train" else not_trained_on(split, model) for name, split in data.good.items()}
    return replace(_with_splits(data, splits | {"train": [*data.dataset.splits["train"], *seen]}), good=good)


def _is_too_poor(board: Sample, data: TrainingSet) -> bool:
    """A dark or blurred picture shows no defect. If it were learned, the picture checks would pass its like."""
    if len(board.labels) or not data.pictures:
        return False
    stats = measure(data.images.preprocessor.pixels(board.image))
    return any(fault != UNFAMILIAR_CONTENT for fault in faults_against_training(stats, data.pictures))


def _with_splits(data: TrainingSet, splits: dict[str, list[Sample]]) -> TrainingSet:
    dataset = replace(data.dataset, splits=data.dataset.splits | splits)
    train = [sample.shrunk(data.preprocessing.scale) for sample in dataset.splits["train"]]
    return replace(data, dataset=dataset, train=train, fingerprint=dataset.fingerprint())

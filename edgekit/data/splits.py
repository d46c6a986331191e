"""Holding validation images out of training: every command holds out the same ones."""

import hashlib
import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.manifest import BY_IMAGE, BY_SIMILARITY
from edgekit.data.dataset import Dataset, Sample, box_counts
from edgekit.data.similarity import boards_of

VALIDATION_SHARE = 0.1
MAX_VALIDATION_IMAGES = 300
MAX_VALIDATION_SHARE = 0.35  # Holding out whole boards may take this much.
GOOD_SHARE = 1 / 3  # Of added good boards. They are cheap, and it takes many to measure a rare false reject.


def with_validation(dataset: Dataset, group: str) -> Dataset:
    """Return the dataset with a validation split, if it has none and real defects to spare for one.

    group: which images stay in one split. It is BY_SIMILARITY, BY_IMAGE, or a regular expression that finds the
        board's name in a file name.
    """
    if dataset.splits.get("val"):
        return dataset
    generated = [sample for sample in dataset.split("train") if sample.source]
    train = [sample for sample in dataset.split("train") if not sample.source]
    shuffled = _shuffled(train)
    defective = [sample for sample in shuffled if len(sample.labels)]
    good = [sample for sample in shuffled if not len(sample.labels)]
    if len(defective) < 2:
        if generated:
            return dataset
        raise EdgekitError(f"{dataset.root}: training and validation need at least two images with boxes. Label more.")
    share = min(VALIDATION_SHARE, MAX_VALIDATION_IMAGES / len(train))
    quotas = [(defective, max(1, round(share * len(defective)))), (good, round(share * len(good)))]
    held = set() if group == BY_IMAGE else _whole_boards(quotas, _boards(shuffled, group))
    if held.isdisjoint(defective):
        if group not in (BY_IMAGE, BY_SIMILARITY):
            raise EdgekitError(
                f"{dataset.root}: with --group {group!r}, no board can be held out for validation, since each is too "
                "large a part of the data or has the only boxes of a class. Use a finer pattern, or --group image."
            )
        held = {sample for samples, quota in quotas for sample in samples[:quota]}
    names = {sample.image.name for sample in held}
    kept = [s for s in train if s not in held] + [s for s in generated if s.source not in names]
    parts = {"train": kept, "val": [s for s in train if s in held]}
    return replace(dataset, splits=dataset.splits | parts)


def held_out_good(good: Sequence[Sample], group: str) -> set[Sample]:
    """Return the good boards that are kept for validation. Pictures of one board stay together if they can."""
    shuffled, quota = _shuffled(good), min(MAX_VALIDATION_IMAGES, math.ceil(GOOD_SHARE * len(good)))
    if group not in (BY_IMAGE, BY_SIMILARITY) and not all(re.search(group, each.image.name) for each in good):
        group = BY_SIMILARITY  # The pattern is for the dataset's names.
    held = _whole_boards([(shuffled, quota)], _boards(shuffled, group)) if good and group != BY_IMAGE else set()
    return held if 2 * len(held) >= quota else set(shuffled[:quota])


def _shuffled(samples: Sequence[Sample]) -> list[Sample]:
    return sorted(samples, key=lambda sample: hashlib.sha256(sample.image.name.encode()).digest())


def _whole_boards(quotas: Sequence[tuple[list[Sample], int]], boards: dict[Sample, list[Sample]]) -> set[Sample]:
    """Hold out boards until each list has its quota. Skip a board that is too large or has a class's last boxes."""
    held: set[Sample] = set()
    left = box_counts(list(boards))
    for samples, quota in quotas:
        for sample in samples:
            if len(held.intersection(samples)) >= quota:
                break
            board = boards[sample]
            after = left - box_counts(board)
            fits = len(held) + len(board) <= max(1, MAX_VALIDATION_SHARE * len(boards))
            if sample not in held and fits and len(after) == len(left):
                held, left = held.union(board), after
    return held


def _boards(samples: Sequence[Sample], group: str) -> dict[Sample, list[Sample]]:
    """Return, for each sample, all the samples that show the same board."""
    keys: Sequence[Hashable] = (
        boards_of(samples) if group == BY_SIMILARITY else [_name(each, group) for each in samples]
    )
    members: dict[Hashable, list[Sample]] = {}
    for sample, key in zip(samples, keys, strict=True):
        members.setdefault(key, []).append(sample)
    return {sample: members[key] for sample, key in zip(samples, keys, strict=True)}


def _name(sample: Sample, pattern: str) -> str:
    with reading(f"--group {pattern!r}", re.error):
        if not (match := re.search(pattern, sample.image.name)):
            raise ValueError(
                f"this pattern finds nothing in the name of {sample.image}. Give a pattern that fits every name."
            )
    return match[1 if match.re.groups else 0]

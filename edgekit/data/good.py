"""Good boards beyond a dataset's own images: its golden boards, and any that the user adds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from edgekit.core.errors import EdgekitError
from edgekit.data.dataset import Dataset, Sample
from edgekit.data.golden import GoldenBoards, golden_folder
from edgekit.data.similarity import short_hashes
from edgekit.data.splits import held_out_good


def paired_where_possible(dataset: Dataset, samples: Sequence[Sample]) -> list[Sample]:
    """Return the samples, each with its golden board if the dataset has one for it."""
    boards, paired = cache(GoldenBoards), list(samples)
    for index, sample in enumerate(samples):
        with suppress(EdgekitError):
            paired[index] = replace(sample, golden=boards(golden_folder(sample.image, dataset)).match(sample.image))
    return paired


def golden_boards_of(dataset: Dataset, samples: Sequence[Sample]) -> list[Sample]:
    """Return the golden boards of some of a dataset's images, as images without defects."""
    goldens = dict.fromkeys(sample.golden for sample in paired_where_possible(dataset, samples))
    return [Sample.without_boxes(golden) for golden in goldens if golden]


def distinct(samples: Sequence[Sample], beside: Sequence[Sample] = ()) -> list[Sample]:
    """Return the samples without those whose pixels repeat an earlier one's, or one's in `beside`."""
    firsts: dict[str, Sample] = {}
    for key, sample in zip(short_hashes(samples), samples, strict=True):
        firsts.setdefault(key, sample)
    known = set(short_hashes(beside if samples else ()))
    return [sample for key, sample in firsts.items() if key not in known]


def good_by_split(dataset: Dataset, added: Sequence[Sample], group: str, use_golden: bool) -> dict[str, list[Sample]]:
    """Return the good boards that go with each split. No picture is in two splits, or in the dataset itself.

    added: the user's, of which some are held out for validation.
    use_golden: whether the dataset's golden boards count. Each goes with the first split whose images it serves.
    """
    order = ("train", "val", "test")
    good = {name: golden_boards_of(dataset, dataset.splits.get(name, [])) if use_golden else [] for name in order}
    added = distinct(added, [*dataset.samples, *(sample for split in good.values() for sample in split)])
    held = held_out_good(added, group)
    good["train"] += [sample for sample in added if sample not in held]
    good["val"] += [sample for sample in added if sample in held]
    kept = set(distinct([sample for name in order for sample in good[name]], dataset.samples))
    return {name: [sample for sample in split if sample in kept] for name, split in good.items()}

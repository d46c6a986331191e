"""The splits behind the documented figures: `dev` ones to compare ideas on, the others for closing figures.

python benchmarks/splits.py neu-det NEU_DET runs/data/neu-det
"""

import random
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import typer

from edgekit.core.coco import box_rows, document
from edgekit.core.files import write_json
from edgekit.data import Dataset, Sample, open_dataset

UNLABELLED = "unlabelled"
DEEPPCB_HELD_OUT = ("44000", "92000")
NEU_DEVELOPMENT, NEU_TEST = 2, 1  # An image's number, modulo 5.


def regrouped(dataset: Dataset, samples: list[Sample], split_of: Callable[[Sample], str]) -> Dataset:
    splits: dict[str, list[Sample]] = {}
    for sample in samples:
        splits.setdefault(split_of(sample), []).append(sample)
    return replace(dataset, splits=splits)


def with_splits(dataset: Dataset, **splits: list[Sample]) -> Dataset:
    return replace(dataset, splits=splits)


def deeppcb_dev(folder: Path) -> Dataset:
    """Two board groups held out of `trainval.txt`. The test split is left out."""
    dataset = open_dataset(folder)
    held_out = {sample for sample in dataset.split("train") if sample.image.name.startswith(DEEPPCB_HELD_OUT)}
    return regrouped(dataset, dataset.split("train"), lambda sample: "val" if sample in held_out else "train")


def deeppcb_50(folder: Path) -> Dataset:
    """Only 50 of `trainval.txt` keep their labels."""
    dataset = open_dataset(folder)
    shuffled = random.Random(0).sample(dataset.split("train"), len(dataset.split("train")))
    return replace(dataset, splits=dataset.splits | {"train": shuffled[:50], UNLABELLED: shuffled[50:]})


def neu_det(folder: Path) -> Dataset:
    dataset = open_dataset(folder)
    return regrouped(dataset, dataset.samples, lambda sample: "test" if _fifth(sample) == NEU_TEST else "train")


def neu_det_dev(folder: Path) -> Dataset:
    dataset = neu_det(folder)
    return regrouped(
        dataset, dataset.split("train"), lambda sample: "val" if _fifth(sample) == NEU_DEVELOPMENT else "train"
    )


def components(folder: Path) -> Dataset:
    """The published figure is for `valid`, so that is the test split here, and `test` serves for validation."""
    dataset = open_dataset(folder)
    return with_splits(dataset, train=dataset.split("train"), val=dataset.split("test"), test=dataset.split("val"))


def components_dev(folder: Path) -> Dataset:
    dataset = components(folder)
    return with_splits(dataset, train=dataset.split("train"), val=dataset.split("val"))


def quarter_dev(folder: Path) -> Dataset:
    """Every fourth part of `train` held out, with all its pictures. The test split is left out."""
    dataset = open_dataset(folder)
    parts = {sample: sample.image.stem.partition("_")[0] for sample in dataset.split("train")}
    held_out = set(sorted(set(parts.values()))[::4])
    return regrouped(dataset, list(parts), lambda sample: "val" if parts[sample] in held_out else "train")


def pku_random(folder: Path) -> Dataset:
    """8:1:1 at random. Every board is on both sides, which flatters; published figures are made this way."""
    dataset = open_dataset(folder)
    samples = sorted(dataset.samples, key=lambda sample: sample.image.name)
    random.Random(0).shuffle(samples)
    tenth = len(samples) // 10
    splits = {"train": samples[2 * tenth :], "val": samples[tenth : 2 * tenth], "test": samples[:tenth]}
    return replace(dataset, splits=splits)


def _fifth(sample: Sample) -> int:
    return int(sample.image.stem.rpartition("_")[2]) % 5


SPLITS: dict[str, Callable[[Path], Dataset]] = {
    "deeppcb-dev": deeppcb_dev,
    "deeppcb-50": deeppcb_50,
    "neu-det": neu_det,
    "neu-det-dev": neu_det_dev,
    "components": components,
    "components-dev": components_dev,
    "quarter-dev": quarter_dev,
    "pku-random": pku_random,
}


def main(name: str, data: Path, out: Path) -> None:
    """Write a split as a COCO dataset of links to the images, for the `edgekit` command to read."""
    dataset = SPLITS[name](data)
    for split, samples in dataset.splits.items():
        (out / split).mkdir(parents=True)
        for sample in samples:
            (out / split / sample.image.name).symlink_to(sample.image.resolve())
        if split != UNLABELLED:
            images = ((sample.image.name, sample.size, box_rows(sample)) for sample in samples)
            write_json(out / split / "labels.json", document(images, dataset.classes))


if __name__ == "__main__":
    typer.run(main)

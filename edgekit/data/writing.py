"""Writing a dataset as COCO: a folder of images and a `labels.json` for each split."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from edgekit.core.coco import Row, box_rows, document
from edgekit.core.files import read_bytes, write_atomically, write_json
from edgekit.data.dataset import Sample

LABELS = "labels.json"


def copy_file(source: Path, target: Path) -> Path:
    if not target.exists():
        write_atomically(target, read_bytes(source))
    return target


def free_names(files: Iterable[Path]) -> Iterator[str]:
    """Yield a unique name for each file. Numbers go at the end, since golden boards are matched by the start."""
    taken: set[str] = set()
    for file in files:
        stems = (f"{file.stem}.{number}" if number > 1 else file.stem for number in count(1))
        stem = next(stem for stem in stems if stem.casefold() not in taken)
        taken.add(stem.casefold())
        yield stem + file.suffix


def copied(samples: Sequence[Sample], folder: Path) -> list[Sample]:
    names = free_names(sample.image for sample in samples)
    return [replace(s, image=copy_file(s.image, folder / name)) for s, name in zip(samples, names, strict=True)]


def write_labels(samples: Sequence[Sample], classes: Sequence[str], folder: Path) -> None:
    labels = document(((sample.image.name, sample.size, _rows(sample)) for sample in samples), classes)
    for entry, sample in zip(labels["images"], samples, strict=True):
        entry |= {"generated_from": sample.source} if sample.source else {}
    write_json(folder / LABELS, labels)


def _rows(sample: Sample) -> Iterator[Row]:
    for index, row in enumerate(box_rows(sample)):
        yield row | {"segmentation": sample.outlines[index]} if sample.outlines else row

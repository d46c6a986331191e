"""Recognising a dataset's format from its path."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import ModuleType

from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.data import coco, cvat, deeppcb, label_studio, labelme, voc, yolo
from edgekit.data.dataset import Dataset
from edgekit.data.tree import Tree

DataLike = PathLike | Dataset

# Each has `describes(file)`, true for a file that marks the format, and `read(files, tree)`.
READERS = (deeppcb, yolo, label_studio, coco, cvat, voc, labelme)


class NoLabels(EdgekitError):
    """A place holds no labels of any known format."""


def open_dataset(data: DataLike) -> Dataset:
    """Read a dataset from its folder or from one annotation file. Nothing is written."""
    dataset = read_labels(data)
    if not dataset.has_images:
        raise EdgekitError(f"{dataset.root} holds no images, but its labels name {dataset.samples[0].image.name}")
    return dataset


def read_labels(data: DataLike) -> Dataset:
    """As `open_dataset`, but the images need not be there."""
    if isinstance(data, Dataset):
        return data
    path = Path(data)
    if not path.exists():
        raise EdgekitError(f"{path}: no such file or folder")
    tree = Tree(path if path.is_dir() else _folder_of(path))
    candidates = tree.files if path.is_dir() else [path]
    for reader in READERS:
        if files := [file for file in candidates if reader.describes(file)]:
            dataset = reader.read(files, tree)
            unused = _unused(READERS[READERS.index(reader) + 1 :], sorted({*candidates} - {*files}))
            return replace(dataset, warnings=(*dataset.warnings, *unused))
    raise NoLabels(
        f"{path}: no labels recognised; expected COCO (.json), YOLO (data.yaml or classes.txt), "
        "Pascal VOC or CVAT (.xml), LabelMe or Label Studio (.json), or DeepPCB (trainval.txt, test.txt)"
    )


def _unused(readers: Sequence[ModuleType], files: Sequence[Path]) -> list[str]:
    for reader, file in product(readers, files):
        with suppress(EdgekitError):
            if reader.describes(file):
                return [f"{file} holds labels too, in another format; name it to use those instead"]
    return []


def _folder_of(annotations: Path) -> Path:
    folder = annotations.parent
    return folder.parent if folder.name.lower() in ("annotations", "labels") else folder

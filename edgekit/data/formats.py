"""Recognising a dataset's format from its path."""

from pathlib import Path

from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.data import coco, deeppcb, labelme, voc, yolo
from edgekit.data.dataset import Dataset
from edgekit.data.tree import Tree

DataLike = PathLike | Dataset

# Each has `describes(file)`, true for a file that marks the format, and `read(files, tree)`.
READERS = (deeppcb, yolo, coco, voc, labelme)


def open_dataset(data: DataLike) -> Dataset:
    """Read a dataset from its folder or from one annotation file. Nothing is written."""
    if isinstance(data, Dataset):
        return data
    path = Path(data)
    if not path.exists():
        raise EdgekitError(f"{path}: no such file or folder")
    tree = Tree(path if path.is_dir() else _folder_of(path))
    candidates = tree.files if path.is_dir() else [path]
    for reader in READERS:
        if files := [file for file in candidates if reader.describes(file)]:
            return reader.read(files, tree)
    raise EdgekitError(
        f"{path}: no labels recognised; expected COCO (.json), YOLO (data.yaml or classes.txt), "
        "Pascal VOC (.xml), LabelMe (.json) or DeepPCB (trainval.txt, test.txt)"
    )


def _folder_of(annotations: Path) -> Path:
    folder = annotations.parent
    return folder.parent if folder.name.lower() in ("annotations", "labels") else folder

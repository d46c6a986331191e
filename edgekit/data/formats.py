"""Recognising a dataset's format, and calling its reader."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.data import coco, createml, cvat, deeppcb, label_studio, labelme, masks, mvtec, voc, yolo
from edgekit.data.dataset import Dataset
from edgekit.data.documents import SUFFIXES, mentions_labels, read_document
from edgekit.data.tree import Tree, split_named_by

DataLike = PathLike | Dataset

# In order of preference. Each has `recognises(file, document, tree)` and `read(files, tree)`.
READERS = (deeppcb, yolo, label_studio, coco, cvat, voc, labelme, createml)
ARCHIVES = (".7z", ".bz2", ".gz", ".rar", ".tar", ".tbz2", ".tgz", ".txz", ".xz", ".zip", ".zst")


class NoLabels(EdgekitError):
    """A file or folder holds no labels of any known format."""


def open_dataset(data: DataLike) -> Dataset:
    """Read a dataset from its folder or from one annotation file. Nothing is written."""
    dataset = read_labels(data)
    if not dataset.has_images:
        raise EdgekitError(
            f"{dataset.root} holds no images, but its labels name {dataset.samples[0].image.name}. "
            "Copy the images into that folder."
        )
    return dataset


def read_labels(data: DataLike) -> Dataset:
    """Read a dataset as `open_dataset` does, but accept labels whose images are absent."""
    if isinstance(data, Dataset):
        return data
    path = Path(data)
    if not path.exists():
        raise EdgekitError(f"{path}: there is no such file or folder. Check the path.")
    tree = Tree(path) if path.is_dir() else Tree(_dataset_folder(path), named_file=path)
    files = tree.files if path.is_dir() else [path]
    recognised, damaged = _classify(files, tree)
    readers = [reader for reader in READERS if reader in recognised]
    chosen = recognised[readers[0]] if readers else []
    for file, error in damaged.items():
        if file == path or _belongs_to_dataset(file, chosen, tree):
            raise error
    if readers:
        dataset = readers[0].read(chosen, tree)
        others = (
            f"{recognised[reader][0]} holds labels too, in another format, and was not read. "
            "To use those labels, give that file in place of the folder."
            for reader in readers[1:]
        )
        return replace(dataset, warnings=(*dataset.warnings, *others))
    if path.is_dir() and mvtec.product_folders(tree):
        return mvtec.read(tree)
    if path.is_dir() and tree.masks:
        return masks.read(tree)
    archives = [file for file in files if file.suffix.lower() in ARCHIVES]
    if archives and (path.is_file() or not tree.images):
        raise EdgekitError(f"{archives[0]} is an archive. Please unpack it, and give the folder that comes out.")
    raise NoLabels(
        f"{path}: no labels recognised. Export them as COCO, YOLO (with data.yaml or classes.txt), Pascal VOC, CVAT, "
        "LabelMe, Label Studio (JSON, not JSON-MIN) or CreateML, or put masks in masks/ beside images/. "
        "The layouts of MVTec AD and DeepPCB are read too."
        + (f" If the labels are in {archives[0]}, unpack it." if archives else "")
        + (f" The file {next(iter(damaged))} is empty or damaged, and may have held them." if damaged else "")
    )


def _classify(files: Sequence[Path], tree: Tree) -> tuple[dict[ModuleType, list[Path]], dict[Path, EdgekitError]]:
    """Return the files that each reader recognises, and the error of each file that cannot be parsed."""
    recognised, damaged = defaultdict(list), {}
    for file in files:
        try:
            document = read_document(file) if file.suffix.lower() in SUFFIXES else None
        except EdgekitError as error:
            damaged[file] = error
            continue
        if reader := next((reader for reader in READERS if reader.recognises(file, document, tree)), None):
            recognised[reader].append(file)
    return recognised, damaged


def _belongs_to_dataset(damaged: Path, label_files: Sequence[Path], tree: Tree) -> bool:
    """A damaged label file must be an error, or its images would go missing. Other damaged files do not matter."""
    if not label_files:
        return mentions_labels(damaged)
    if damaged.suffix.lower() not in {file.suffix.lower() for file in label_files}:
        return False
    named_like_labels = damaged.name in {file.name for file in label_files} or split_named_by(damaged.stem)
    return bool(named_like_labels or tree.has_image_named(damaged.stem) or mentions_labels(damaged))


def _dataset_folder(annotations: Path) -> Path:
    folder = annotations.parent
    return folder.parent if folder.name.lower() in ("annotations", "labels") else folder

"""Telling masks from images by their paths, and pairing each mask with its image."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edgekit.data.dataset import SPLIT_NAMES

_SPLIT = "|".join(SPLIT_NAMES)
_FOLDER = rf"(?:({_SPLIT})[ _-]?)?(?:{{}})(?:[ _-]({_SPLIT}))?"  # Such as "masks", "train_masks" or "masks-val".
IMAGE_FOLDER = re.compile(_FOLDER.format("images?|imgs?|img_dir|jpegimages|photos|pictures"))
MASK_FOLDER = re.compile(_FOLDER.format("masks?|labels?|annotations?|ann_dir|gt|ground[ _-]?truth|segmentationclass"))
MASK_ENDING = re.compile(r"[ ._-](mask|label|gt|seg)$", re.IGNORECASE)
# A folder called "label" or "mask" may hold photographs of labels or of solder mask, but these never do.
ONLY_MASKS = {"masks", "ground_truth", "segmentationclass", "segmentationobject"}

_Key = tuple[tuple[str, ...], str]  # The folders and the stem that an image shares with its masks.


class MaskFile(NamedTuple):
    image: Path | None  # None if no image has its name.
    class_folder: str | None = None  # As in masks/scratch/NAME.png.


def find_masks(pictures: Sequence[Path], root: Path) -> dict[Path, MaskFile]:
    """Return the masks among the picture files under `root`."""
    folders = {path: path.relative_to(root).parent.parts for path in pictures}
    images: dict[_Key, list[Path]] = defaultdict(list)
    for path in pictures:
        if not any(MASK_FOLDER.fullmatch(name.lower()) for name in folders[path]):
            images[_key(folders[path], path.stem)].append(path)
    paired = {path: mask for path in pictures if (mask := _pair(path, folders[path], images))}
    mask_folders = {path.parent for path, mask in paired.items() if mask.image and path.parent != mask.image.parent}
    endings = {ending[0] for path in paired if (ending := MASK_ENDING.search(path.stem))}
    return {
        path: paired.get(path, MaskFile(None))
        for path in pictures
        if path in paired
        or path.parent in mask_folders
        or path.stem.endswith(tuple(endings))
        or ONLY_MASKS.intersection(map(str.lower, folders[path]))
    }


def _pair(path: Path, folders: tuple[str, ...], images: dict[_Key, list[Path]]) -> MaskFile | None:
    depth = next((depth for depth, name in enumerate(folders) if MASK_FOLDER.fullmatch(name.lower())), None)
    plain_stem = MASK_ENDING.sub("", path.stem)
    if depth is None and plain_stem == path.stem:
        return None
    layouts: list[tuple[tuple[str, ...], str | None]] = [(folders, None)]
    if depth is not None:  # Any one folder below the mask folder may be a class, which the image's path lacks.
        below = (index for index in range(depth + 1, len(folders)) if folders[index].lower() not in SPLIT_NAMES)
        layouts += [(folders[:index] + folders[index + 1 :], folders[index]) for index in below]
    for shared_folders, class_folder in layouts:
        for stem in (path.stem, plain_stem):
            if found := [image for image in images.get(_key(shared_folders, stem), []) if image != path]:
                return MaskFile(found[0], class_folder)
    return None


def _key(folders: Sequence[str], stem: str) -> _Key:
    shared = []
    for name in map(str.lower, folders):
        role = IMAGE_FOLDER.fullmatch(name) or MASK_FOLDER.fullmatch(name)
        if kept := (role[1] or role[2]) if role else name:
            shared.append(SPLIT_NAMES.get(kept, kept))
    return tuple(shared), unicodedata.normalize("NFC", stem)

"""MVTec AD's layout: `train/good`, `test/KIND`, and a mask for each defective image in `ground_truth/KIND`."""

from collections import defaultdict
from pathlib import Path

from edgekit.core.masks import hull
from edgekit.data.builder import Builder, Label
from edgekit.data.dataset import GOOD_NAMES, SPLIT_NAMES, Dataset
from edgekit.data.mask_files import MASK_ENDING
from edgekit.data.masks import read_masks, warn_of_missing_image
from edgekit.data.tree import Tree

MASK_FOLDER = "ground_truth"


def product_folders(tree: Tree) -> set[Path]:
    """Return the folders that hold `train/good` and also `test/KIND`, with no masks outside `ground_truth`."""
    if any(mask.image and MASK_FOLDER not in map(str.lower, file.parts) for file, mask in tree.masks.items()):
        return set()
    kinds = {image.parent for image in tree.images if len(image.relative_to(tree.root).parts) >= 3}
    trained = {kind.parent.parent for kind in kinds if _split(kind) == "train" and kind.name.lower() in GOOD_NAMES}
    return trained & {kind.parent.parent for kind in kinds if _split(kind) == "test"}


def read(tree: Tree) -> Dataset:
    builder = Builder("mvtec", tree)
    products = product_folders(tree)
    masks_by_name: dict[tuple[Path, str, str], list[Path]] = defaultdict(list)
    for file in tree.masks:
        named = file if file.parent.parent.name.lower() == MASK_FOLDER else file.parent  # Or a folder for each image.
        masks_by_name[named.parent.parent.parent, named.parent.name, MASK_ENDING.sub("", named.stem)].append(file)
    files_of = {
        image: masks_by_name.pop((image.parent.parent.parent, image.parent.name, image.stem), [])
        for image in tree.images
        if _split(image.parent) == "test"
    }
    masks = read_masks([(file, image) for image, files in files_of.items() for file in files], builder)
    for image in tree.images:
        kind, split = image.parent.name, _split(image.parent)
        regions = [region for file in files_of.get(image, []) for region in masks[file].regions]
        if not split or image.parent.parent.parent not in products:
            advice = "Move good boards into train/good or test/good, and defective ones into test/KIND."
            builder.warn("images outside the train and test folders were left out", advice, image)
        elif regions or kind.lower() in GOOD_NAMES:
            builder.add(split, image, [Label(kind, hull(outline), outline) for _, outline in regions], image)
        else:
            advice = "Paint each defect of test/KIND/NAME.png in ground_truth/KIND/NAME_mask.png."
            builder.warn("defective images with no mask, or an empty one, were left out", advice, image)
    for files in masks_by_name.values():
        warn_of_missing_image(builder, files[0])
    return builder.build()


def _split(kind_folder: Path) -> str | None:
    return SPLIT_NAMES.get(kind_folder.parent.name.lower())

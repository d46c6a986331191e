"""Mask pictures: one for each image, or one for each image and class."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from edgekit.core.console import track
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.images import image_size
from edgekit.core.masks import hull
from edgekit.data.builder import Builder, Label, Shape, Skipped
from edgekit.data.dataset import GOOD_NAMES, Dataset
from edgekit.data.lines import numbered_lines
from edgekit.data.regions import COLOUR, MAX_VALUES, WHITE, Mask, read_mask
from edgekit.data.split_lists import SplitLists
from edgekit.data.tree import Tree

CLASS_LISTS = ("labelmap.txt", "class_names.txt", "classes.txt")
NOT_CLASSES = ("#", "__ignore__", "background:")  # Lines that LabelMe and CVAT add to those lists.
BACKGROUND_NAMES = {"background", "_background_", "__background__", "bg", "unlabeled", "unlabelled", *GOOD_NAMES}
IGNORED = Skipped(
    "regions of value 255 were left out, since that value means 'ignore' in masks of class numbers",
    "If they are defects, paint them with their class's number.",
)


def read(tree: Tree) -> Dataset:
    builder = Builder("masks", tree)
    files_of: dict[Path, list[Path]] = defaultdict(list)
    for file, (image, _) in tree.masks.items():
        if image:
            files_of[image].append(file)
        elif file.parent.name.lower() != "segmentationobject":  # These repeat SegmentationClass, object by object.
            warn_of_missing_image(builder, file)
    masks = read_masks([(file, image) for image, files in files_of.items() for file in files], builder)
    listed = _listed_classes(tree)
    names = _class_names(masks.values(), listed)
    builder.classes = list(dict.fromkeys(listed.values()))
    lists = SplitLists(builder)
    for image in tree.images:
        files = files_of.get(image, [])
        if not files and image.parent.name.lower() not in GOOD_NAMES:
            builder.warn("images with no mask were left out", "Give each good board an all-black mask.", image)
            continue
        shapes: list[Shape] = []
        for file in files:
            for value, outline in masks[file].regions:
                name = tree.masks[file].class_folder or names.get(value)
                if name is None:
                    raise EdgekitError(
                        f"{file} has pixels of value {_value_name(value)}, but the list of classes names only "
                        f"{', '.join(builder.classes)}. Add the class to the list, or correct the mask."
                    )
                shapes.append(name if isinstance(name, Skipped) else Label(name, hull(outline), outline))
        if split := lists.split_of(image):
            builder.add(split, image, shapes, files[0] if files else image)
    return builder.build()


def read_masks(pairs: Sequence[tuple[Path, Path]], builder: Builder) -> dict[Path, Mask]:
    """Read the mask of each (mask, image) pair."""
    masks = {}
    for file, image in track(pairs, "reading masks"):
        masks[file] = mask = read_mask(file)
        if mask.size != (size := image_size(image)):
            raise EdgekitError(
                f"{file} is {mask.size[0]}×{mask.size[1]}, but its image {image} is {size[0]}×{size[1]}. "
                "Save the mask at the size of its image."
            )
        if mask.mostly_painted:
            advice = "Check that the background is black and that only the defects are painted."
            builder.warn("some masks mark nearly the whole image as a defect", advice, file)
    return masks


def warn_of_missing_image(builder: Builder, mask: Path) -> None:
    advice = "A mask needs the name of its image, as in images/NAME.jpg and masks/NAME.png."
    builder.warn("masks with no image were left out", advice, mask)


def _listed_classes(tree: Tree) -> dict[int, str]:
    """Return the class of each pixel value, if the dataset has a list of classes."""
    lists = [file for name in CLASS_LISTS for file in tree.files if file.name.lower() == name]
    if not lists:
        return {}
    lines = [(place, line) for place, line in numbered_lines(lists[0]) if not line.startswith(NOT_CLASSES)]
    if lines and lines[0][1].lower() in BACKGROUND_NAMES:
        del lines[0]
    classes: dict[int, str] = {}
    for number, (place, line) in enumerate(lines, start=1):
        classes[number] = line
        if lists[0].name.lower() == "labelmap.txt" and ":" in line:  # CVAT writes name:red,green,blue::
            with reading(place):
                name, colour, *_ = line.split(":")
                red, green, blue = map(int, colour.split(","))
            classes[number] = classes[red if red == green == blue else COLOUR | red << 16 | green << 8 | blue] = name
    return classes


def _class_names(masks: Iterable[Mask], listed: dict[int, str]) -> dict[int, str | Skipped]:
    """Return what each pixel value stands for, which only the whole dataset can tell."""
    in_each = [{region.value for region in mask.regions} for mask in masks]
    names: dict[int, str | Skipped] = {}
    if any(WHITE in values and min(values) <= MAX_VALUES for values in in_each):
        names[WHITE] = IGNORED
    used = set().union(*in_each) - names.keys()
    binary = len(used) == 1 or used == {1, WHITE}
    if binary and len(set(listed.values())) <= 1:
        return names | dict.fromkeys(used, listed.get(1, "defect"))
    return names | (listed or {value: f"class {_value_name(value)}" for value in used})


def _value_name(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)

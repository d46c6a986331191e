"""YOLO: a list of class names, and for each image a text file of `class cx cy w h` lines, in fractions of the image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.listing import files_in, is_hidden, is_image
from edgekit.core.masks import hull
from edgekit.data.builder import Builder, Label
from edgekit.data.dataset import SPLIT_NAMES, Dataset
from edgekit.data.documents import read_document
from edgekit.data.lines import numbered_lines, parse_numbers
from edgekit.data.shapes import centred_box
from edgekit.data.split_lists import SplitLists
from edgekit.data.tree import Tree, parts_of

YAML_SUFFIXES = (".yaml", ".yml")
LARGEST_FRACTION = 1.5  # A box may overhang its image a little. Larger numbers must be pixels.

Names = dict[int, str]


def recognises(file: Path, document: object, tree: Tree) -> bool:
    is_config = file.suffix.lower() in YAML_SUFFIXES and isinstance(document, dict) and "names" in document
    if is_config and _split_entries(document):
        return True
    # Exports in other formats often carry a list of classes too, so a list counts only if label files exist.
    return (is_config or _is_class_list(file)) and any(_label_file(image).exists() for image in tree.images)


def read(files: list[Path], tree: Tree) -> Dataset:
    builder = Builder("yolo", tree)
    yamls = {file: read_document(file) for file in files if not _is_class_list(file)}
    configs = [file for file, document in yamls.items() if _split_entries(document)]
    if len(configs) > 1:
        raise EdgekitError(f"{tree.root} holds both {configs[0]} and {configs[1]}. Give the one to use as the dataset.")
    class_lists = list(filter(_is_class_list, tree.files))
    # Any YAML file may have a key called `names`, so one without splits is the last choice.
    name_files = configs or (class_lists if any(map(_is_class_list, files)) else files)
    names = {file: _names(file) for file in name_files}
    splits = _configured_splits(configs[0], yamls[configs[0]]) if configs else _folder_splits(tree, builder)
    first, *others = names.values()
    builder.classes = list(first.values())
    builder.classes += dict.fromkeys(name for each in others for name in each.values() if name not in first.values())
    label_files = set()
    for split, images in splits.items():
        for image in dict.fromkeys(images):
            label_files.add(source := _label_file(image))
            if source.exists():
                name_file = _nearest(names, source)
                labels = _labels(source, names[name_file], "kpt_shape" in yamls.get(name_file, ()), builder)
                builder.add(split, image, labels, source, relative=True)
            elif image not in tree.masks:
                builder.warn(
                    "images with no label file were left out", "Give each good board an empty label file.", image
                )
    label_folders = {file.parent for file in label_files}
    for file in class_lists if configs else ():
        if file.parent in label_folders and not _names(file).items() <= first.items():
            advice = f"The names in {configs[0].name} were used. Check that they are in the right order."
            builder.warn("a list of classes disagrees with the YAML file", advice, file)
    label_folders -= {image.parent for images in splits.values() for image in images}
    for file in tree.with_suffix(".txt"):
        orphan = file.parent in label_folders and file not in label_files and not tree.has_image_named(file.stem)
        if orphan and not _is_class_list(file):
            builder.warn("label files with no image were left out", "Add their images, or delete them.", file)
    return builder.build(declared_splits=splits)


def _is_class_list(file: Path) -> bool:
    return file.name.lower() == "classes.txt" or file.suffix.lower() == ".names"


def _names(file: Path) -> Names:
    if _is_class_list(file):
        names = dict(enumerate(line for _, line in numbered_lines(file)))
    else:
        listed = read_document(file)["names"]
        with reading(f"{file}: `names` must be a list such as [open, short]", AttributeError):
            numbered = enumerate(listed) if isinstance(listed, list) else listed.items()
            names = dict(sorted((int(number), name.strip()) for number, name in numbered))
    if not names:
        raise EdgekitError(f"{file} names no classes. List them there, in the order of their numbers.")
    return names


def _nearest(names: dict[Path, Names], label_file: Path) -> Path:
    """Return the class list in the label file's folder, or the closest one above it. Each may have its own order."""
    by_distance = ([file for file in names if file.parent == folder] for folder in label_file.parents)
    first, *others = next(filter(None, by_distance), list(names))
    if other := next((file for file in others if names[file] != names[first]), None):
        raise EdgekitError(
            f"{first} and {other} list different classes, and {label_file} could belong to either. "
            "Keep one list in each folder of labels."
        )
    return first


def _split_entries(config: Any) -> dict[str, Any]:
    entries = ((SPLIT_NAMES.get(key.lower()), value) for key, value in config.items())
    return {split: value for split, value in entries if split and value not in ("", "null", "None", "~", [])}


def _configured_splits(file: Path, config: dict[str, Any]) -> dict[str, list[Path]]:
    splits: dict[str, list[Path]] = {}
    with reading(f"{file}: each split must be a path or a list of paths", AttributeError):
        for split, entry in _split_entries(config).items():
            places = {
                recorded: _locate(recorded, file, config.get("path", ""))
                for recorded in (entry if isinstance(entry, list) else [entry])
            }
            found = list(filter(None, places.values()))
            # Exports name a val and a test folder even if they hold no such images.
            if len(found) < len(places) and (found or split == "train"):
                raise _missing(file, next(recorded for recorded, place in places.items() if not place))
            if len(set(found)) < len(found):
                raise EdgekitError(f"{file}: two paths of {split} lead to the same folder. Check that both exist.")
            splits[split] = [image for place in found for image in _images_at(place)]
    # Exports that lack a validation split point `val` at another split. Validating on that would leak.
    resolved = {split: {image.resolve() for image in images} for split, images in splits.items() if images}
    if "val" in resolved and resolved["val"] in (resolved.get("train"), resolved.get("test")):
        del splits["val"]
    return splits


def _folder_splits(tree: Tree, builder: Builder) -> dict[str, list[Path]]:
    lists = SplitLists(builder)
    splits: dict[str, list[Path]] = {}
    for image in tree.pictures:
        if split := lists.split_of(image):
            splits.setdefault(split, []).append(image)
    return splits


def _locate(recorded: str, source: Path, base: str = "") -> Path | None:
    """Find a path as it is written, or else beside `source` without the leading folders of another machine."""
    written = recorded.strip().replace("\\", "/")
    places = [source.parent / base.replace("\\", "/") / written, source.parent / written]
    parts = [part for part in parts_of(recorded) if part not in ("..", "\\")]
    places += [source.parent.joinpath(*parts[start:]) for start in range(len(parts) - 1)]
    if parts and parts[-1].lower() != "images":  # That name alone could give one split the images of another.
        places.append(source.parent / parts[-1])
    return next((place for place in places if place.exists()), None)


def _missing(source: object, recorded: str) -> EdgekitError:
    return EdgekitError(f"{source}: {recorded!r} does not exist. Correct the path, or copy the images there.")


def _images_at(place: Path) -> list[Path]:
    """Return the images in a folder, or those that a text file lists."""
    if place.is_dir():
        return list(filter(is_image, files_in(place)))
    images = []
    for line_name, line in numbered_lines(place):
        if not is_hidden(Path(*parts_of(line)).name):
            if not (image := _locate(line, place)):
                raise _missing(line_name, line)
            images.append(image)
    return images


def _label_file(image: Path) -> Path:
    """Return the file under `labels/` that mirrors `images/`, or else the one beside the image. It may not exist."""
    beside = image.with_suffix(".txt")
    places = [beside]
    if folder := next((parent for parent in image.parents if parent.name.lower() == "images"), None):
        places[:0] = [folder.with_name(name) / beside.relative_to(folder) for name in ("labels", "Labels", "LABELS")]
    spellings = (spelling for place in places for spelling in (place, place.with_suffix(".TXT")))
    return next((place for place in spellings if place.exists()), places[0])


def _labels(source: Path, names: Names, has_keypoints: bool, builder: Builder) -> list[Label]:
    labels = []
    for place, line in numbered_lines(source):
        with reading(place):
            number, *values = parse_numbers(line)
            if number not in names:
                raise ValueError(
                    f"unknown class {number:g}. The dataset names only the classes {', '.join(map(str, names))}. "
                    "Add the class to the list of names, or correct the line."
                )
            if has_keypoints:
                values = values[:4]
            elif len(values) == 5 and 0 <= values[4] <= 1:
                advice = "It was taken for a model's confidence. Check that someone has reviewed these labels."
                builder.warn("a sixth number after the box was ignored", advice, source)
                values = values[:4]
            labels.append(_label(names[int(number)], values))
    return labels


def _label(name: str, values: Sequence[float]) -> Label:
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"expected a class and then cx cy w h or the corners of a polygon, but got {len(values) + 1} numbers. "
            "Correct the line or, if it holds keypoints, add kpt_shape to the YAML file."
        )
    if any(abs(value) > LARGEST_FRACTION for value in values):
        raise ValueError(
            f"the coordinates must be fractions of the image, but are {values}. Divide them by its width and height."
        )
    outline = (tuple(values),)
    return Label(name, centred_box(*values)) if len(values) == 4 else Label(name, hull(outline), outline)

"""YOLO: a list of class names, and per image one `class cx cy w h` line per box, in fractions."""

from pathlib import Path
from typing import Any

import yaml

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import read_text
from edgekit.core.listing import files_in, is_image
from edgekit.data.builder import Builder, Label
from edgekit.data.dataset import SPLIT_NAMES, Dataset
from edgekit.data.lines import numbered_lines
from edgekit.data.tree import Tree, parts_of

NAME_LISTS = ("classes.txt", "obj.names")
LARGEST_FRACTION = 1.5  # A box may overhang the image a little; beyond this the numbers are pixels.


def describes(file: Path) -> bool:
    if file.name in NAME_LISTS:  # VOC and COCO exports often carry such a list too.
        nearby = (file.parent.glob("*.txt"), file.parent.glob("*/*.txt"), file.parent.glob("*/*/*.txt"))
        return any(path != file and "ImageSets" not in path.parts for paths in nearby for path in paths)
    return file.suffix.lower() in (".yaml", ".yml") and "names" in read_text(file)


def read(files: list[Path], tree: Tree) -> Dataset:
    configs = [file for file in files if file.name not in NAME_LISTS]
    if len(configs) > 1:
        raise EdgekitError(f"{tree.root} holds both {configs[0]} and {configs[1]}; name the one to use")
    names, splits = _from_config(configs[0]) if configs else _from_folders(files[0], tree)
    if not names:
        raise EdgekitError(f"{(configs or files)[0]} names no classes")
    builder = Builder("yolo", tree.root)
    builder.classes = list(names.values())
    for split, images in splits.items():
        sources = {image: _label_file(image) for image in images}
        for image, source in sources.items():
            if source.exists():
                builder.add(split, image, _labels(source, names), source, relative=True)
            else:
                builder.warn("images with no label file were left out (a good board has an empty one)", image)
        known = set(sources.values())
        for folder in sorted({source.parent for source in known} - {image.parent for image in images}):
            for stray in sorted(set(folder.glob("*.txt")) - known):
                if stray.name not in NAME_LISTS and not tree.find_image(stray.stem, stray, split):
                    builder.warn("label files with no image were left out", stray)
    return builder.build(empty_splits=list(splits))


def _from_config(path: Path) -> tuple[dict[int, str], dict[str, list[Path]]]:
    with reading(path, yaml.YAMLError, AttributeError):
        # BaseLoader keeps every value as text: classes called "no" or "0402" must stay so.
        config: dict[str, Any] = yaml.load(read_text(path), yaml.BaseLoader)
        listed = config["names"]
        numbered = enumerate(listed) if isinstance(listed, list) else listed.items()
        names = dict(sorted((int(number), name.strip()) for number, name in numbered))
        splits = {}
        for key, places in config.items():
            if key in SPLIT_NAMES and places not in ("", "null", "~"):
                found = (_locate(place, path, config.get("path", "")) for place in _as_list(places))
                splits[SPLIT_NAMES[key]] = [image for place in found for image in _images_at(place)]
    # Exports that lack a validation split point `val` at another one. Validating on that would leak.
    if any(splits.get("val") == splits[other] for other in ("train", "test") if splits.get(other)):
        del splits["val"]
    return names, splits


def _from_folders(name_list: Path, tree: Tree) -> tuple[dict[int, str], dict[str, list[Path]]]:
    splits: dict[str, list[Path]] = {}
    for image in tree.images:
        splits.setdefault(tree.split_of(image) or "train", []).append(image)
    return dict(enumerate(line for _, line in numbered_lines(name_list))), splits


def _as_list(value: str | list[str]) -> list[str]:
    return value if isinstance(value, list) else [value]


def _locate(recorded: str, config: Path, base: str = "") -> Path:
    """Find a path beside the file that names it, dropping leading folders that belong to another machine."""
    parts = parts_of(recorded)
    inner = [part for part in parts if part not in ("..", "\\")]
    # The last folder alone is often just "images", which would give one split another's files.
    tails = [inner[start:] for start in range(max(1, len(inner) - 1))]
    places = [config.parent.joinpath(*tail) for tail in tails] + [config.parent / base / recorded]
    if inner and inner[-1] != "images":
        places.append(config.parent / inner[-1])
    if found := next((place for place in places if place.exists()), None):
        return found
    raise EdgekitError(f"{config}: {recorded!r} does not exist")


def _images_at(place: Path) -> list[Path]:
    if place.is_dir():
        return list(filter(is_image, files_in(place)))
    return [_locate(line, place) for _, line in numbered_lines(place)]


def _label_file(image: Path) -> Path:
    beside = image.with_suffix(".txt")
    folder = next((parent for parent in image.parents if parent.name == "images"), None)
    apart = folder.with_name("labels") / beside.relative_to(folder) if folder else beside
    return apart if apart.exists() or not beside.exists() else beside


def _labels(source: Path, names: dict[int, str]) -> list[Label]:
    labels = []
    for place, line in numbered_lines(source):
        with reading(place):
            number, *values = map(float, line.split())
            if number not in names:
                raise ValueError(f"unknown class {number:g}; the dataset names {', '.join(map(str, names))}")
            labels.append(Label(names[int(number)], _box(values), (tuple(values),) if len(values) > 4 else ()))
    return labels


def _box(values: list[float]) -> tuple[float, float, float, float]:
    if any(abs(value) > LARGEST_FRACTION for value in values):
        raise ValueError(f"coordinates must be fractions of the image, got {values}")
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) >= 6 and len(values) % 2 == 0:
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    raise ValueError(f"expected a class and then cx cy w h or a polygon, got {len(values) + 1} numbers")

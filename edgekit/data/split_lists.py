"""Text files such as `train.txt` and `val.txt`, which list the images of each split."""

from collections.abc import Iterable
from pathlib import Path

from edgekit.core.errors import EdgekitError
from edgekit.data.builder import Builder
from edgekit.data.dataset import SPLIT_NAMES
from edgekit.data.lines import numbered_lines
from edgekit.data.tree import stem_of


def split_lists_among(files: Iterable[Path]) -> dict[Path, str]:
    """Return each list's split, with `trainval` first. A later list takes its images from the earlier ones."""
    lists = {file: split for file in files if (split := SPLIT_NAMES.get(file.stem.lower()))}
    return dict(sorted(lists.items(), key=lambda item: ("train", "val", "test").index(item[1])))


class SplitLists:
    """The lists in `ImageSets/Main`, or else elsewhere in `ImageSets`, or else in the dataset's own folder."""

    def __init__(self, builder: Builder) -> None:
        self._builder, self._tree = builder, builder.tree
        lists = split_lists_among(self._tree.with_suffix(".txt"))
        image_sets = [file for file in lists if "imagesets" in map(str.lower, file.parts[-3:])]
        main = [file for file in image_sets if file.parent.name.lower() in ("main", "imagesets")]
        self._splits: dict[Path | str, str] = {}
        for file in main or image_sets or [file for file in lists if file.parent == self._tree.root]:
            keys = [self._key(line, file, lists[file]) for _, line in numbered_lines(file)]
            self._splits |= dict.fromkeys(filter(None, keys), lists[file])
            if None in keys and (image_sets or any(keys)):  # A test.txt that names no image at all is not a list.
                builder.warn("a split's list names images that were not found", "Check the names in it.", file)
        self._lists_training = "train" in self._splits.values()

    def _key(self, line: str, file: Path, split: str) -> Path | str | None:
        """Return the image that a line names, or only its stem if the images are absent or several have that name."""
        try:
            return self._tree.find_image(line, file, split) if self._tree.images else stem_of(line)
        except EdgekitError:
            return stem_of(line)

    def split_of(self, image: Path, label_file: Path | None = None) -> str | None:
        """Return an image's split by the lists, or else by its folders. Warn and return None if it is in no split."""
        file = label_file or image
        split = self._splits.get(image) or self._splits.get(file.stem) or self._tree.split_of(file)
        if split or not self._lists_training:
            return split or "train"
        self._builder.leave_out(image)
        self._builder.warn("images in none of the splits' lists were left out", "Add them to train.txt.", image)
        return None

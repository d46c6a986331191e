"""Text files such as `train.txt` and `val.txt`, which list the images of each split."""

from collections.abc import Iterable
from pathlib import Path

from edgekit.data.builder import Builder
from edgekit.data.dataset import SPLIT_NAMES
from edgekit.data.lines import numbered_lines
from edgekit.data.tree import Tree, stem_of


def split_lists_among(files: Iterable[Path]) -> dict[Path, str]:
    """Return each list's split, with `trainval` first. A later list takes its images from the earlier ones."""
    lists = {file: split for file in files if (split := SPLIT_NAMES.get(file.stem.lower()))}
    return dict(sorted(lists.items(), key=lambda item: ("train", "val", "test").index(item[1])))


class SplitLists:
    """The lists in `ImageSets/Main`, or else elsewhere in `ImageSets`, or else in the dataset's own folder."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        lists = split_lists_among(tree.with_suffix(".txt"))
        image_sets = [file for file in lists if "imagesets" in map(str.lower, file.parts[-3:])]
        main = [file for file in image_sets if file.parent.name.lower() in ("main", "imagesets")]
        self._splits: dict[Path | str, str] = {}
        for file in main or image_sets or [file for file in lists if file.parent == tree.root]:
            for _, line in numbered_lines(file):
                # Labels that came without their images can only be matched by name.
                if key := tree.find_image(line, file, lists[file]) if tree.images else stem_of(line):
                    self._splits[key] = lists[file]
        self._lists_training = "train" in self._splits.values()

    def split_of(self, image: Path, builder: Builder, label_file: Path | None = None) -> str | None:
        """Return an image's split by the lists, or else by its folders. Warn and return None if it is in no split."""
        file = label_file or image
        split = self._splits.get(image) or self._splits.get(file.stem) or self._tree.split_of(file)
        if split or not self._lists_training:
            return split or "train"
        builder.leave_out(image)
        builder.warn("images that no split's list names were left out", "To use them, add them to train.txt.", image)
        return None

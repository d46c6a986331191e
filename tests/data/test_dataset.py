from dataclasses import replace

import pytest

from edgekit import EdgekitError
from edgekit.data import open_dataset
from edgekit.data.golden import GoldenBoards
from tests.helpers import save_image


@pytest.fixture
def dataset(boards):
    return open_dataset(boards)


def test_classes_are_matched_by_name(dataset):
    renumbered = dataset.for_classes(("extra", *dataset.classes[::-1]), "model")
    for before, after in zip(dataset.samples, renumbered.samples, strict=True):
        assert [dataset.classes[i] for i in before.labels] == [renumbered.classes[i] for i in after.labels]
    with pytest.raises(EdgekitError, match="does not know: open"):
        dataset.for_classes(dataset.classes[1:], "model")


def test_the_fingerprint_follows_the_labels(dataset):
    first, *others = dataset.splits["train"]
    moved = replace(dataset, splits={"train": [replace(first, boxes=first.boxes + 1), *others]})
    assert moved.fingerprint() != dataset.fingerprint() == open_dataset(dataset.root).fingerprint()


def test_the_golden_board_is_the_twin_or_the_longest_prefix(tmp_path):
    for name in ("golden/0.png", "golden/09.png", "golden/7_temp.png", "09_spur.png", "7_test.png", "5.png"):
        save_image(tmp_path / name)
    boards = GoldenBoards(tmp_path / "golden")
    assert [boards.match(tmp_path / name).stem for name in ("09_spur.png", "7_test.png")] == ["09", "7_temp"]
    with pytest.raises(EdgekitError, match="no golden board"):
        boards.match(tmp_path / "5.png")
    with pytest.raises(EdgekitError, match="no golden board"):
        GoldenBoards(tmp_path).match(tmp_path / "5.png")  # Never itself.

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from edgekit import EdgekitError, workflows
from edgekit.data import open_dataset
from edgekit.data.splits import with_validation
from edgekit.synth.boards import draw_copper, photograph
from tests.helpers import write


def shoot(root, name, design, shot, label=0, split="train"):
    """Save one more picture of a board design."""
    copper = draw_copper(np.random.default_rng(design), 128)
    write(root / split / "labels" / f"{name}.txt", f"{label} 0.5 0.5 0.2 0.1")
    (root / split / "images").mkdir(exist_ok=True)
    Image.fromarray(photograph(copper, np.random.default_rng(shot))).save(root / split / "images" / f"{name}.png")
    write(root / "classes.txt", "open\n<b>rare</b>\nunused")


@pytest.fixture
def five_boards(tmp_path):
    for number in range(20):
        shoot(tmp_path, f"lot{number % 4}-{number:02}", design=number % 5, shot=number)
    return open_dataset(tmp_path)


def held_out(dataset, group):
    return [int(sample.image.stem[-2:]) for sample in with_validation(dataset, group).splits["val"]]


@pytest.mark.parametrize("group", ["auto", "image"])
def test_validation_comes_out_of_training_only_and_is_always_the_same(boards, group):
    dataset = open_dataset(boards)
    train, test = dataset.splits["train"], dataset.splits["test"]
    split = with_validation(replace(dataset, splits={"train": train, "test": test}), group).splits
    again = with_validation(replace(dataset, splits={"train": train[::-1]}), group).splits
    assert (len(split["train"]), len(split["val"]), split["test"]) == (36, 4, test)
    assert {*split["train"], *split["val"]} == set(train)
    assert set(split["val"]) == set(again["val"])


@pytest.mark.parametrize(("group", "boards"), [("auto", 5), (r"lot(\d)-\d+", 4)])
def test_a_board_is_held_out_whole(five_boards, group, boards):
    held = held_out(five_boards, group)
    assert (len(held), len({number % boards for number in held})) == (20 // boards, 1)


def test_the_last_boxes_of_a_class_stay_in_training(five_boards, tmp_path):
    first = held_out(five_boards, "auto")[0]
    shoot(tmp_path, f"lot{first % 4}-{first:02}", design=first % 5, shot=first, label=1)
    assert first not in held_out(open_dataset(tmp_path), "auto")


def test_pictures_of_one_board_are_split_by_image(tmp_path):
    for number in range(10):
        shoot(tmp_path, f"{number:02}", design=0, shot=number)
    assert held_out(open_dataset(tmp_path), "auto") == held_out(open_dataset(tmp_path), "image")


@pytest.mark.parametrize(("group", "cause"), [("(", "unterminated"), ("lot1", "finds nothing"), ("lot", "no board")])
def test_a_group_that_cannot_be_used(five_boards, group, cause):
    with pytest.raises(EdgekitError, match=f"--group.*{cause}"):
        with_validation(five_boards, group)


def test_check_finds_what_flatters_and_shows_each_class(five_boards, tmp_path):
    shoot(tmp_path, "rare", design=8, shot=0, label=1)
    for name, design, shot in [("copy", 0, 0), ("twin", 1, 99), ("new", 9, 0)]:
        shoot(tmp_path, name, design, shot, split="test")
    found = workflows.check(tmp_path, out=tmp_path / "check.html")
    untaught, rare, copies, twins = found["warnings"]
    assert ": unused." in untaught and ": <b>rare</b> (1)." in rare
    assert copies.startswith("duplicate") and "copy.png (compare" in copies and "lot0-00" in copies
    assert twins.startswith("near-identical") and "twin.png (compare" in twins
    assert found["box_sizes"]["open"] == {"smallest": 26, "median": 26, "largest": 26}
    page = (tmp_path / "check.html").read_text()
    assert (page.count("<img"), "<b>rare" in page) == (6, False)

import shutil

import pytest
from PIL import Image

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.data.similarity import short_hashes
from edgekit.pipeline.options import Options
from edgekit.pipeline.training_set import open_training_set
from tests.helpers import good_board


@pytest.fixture
def good(tmp_path):
    (tmp_path / "good").mkdir()
    for number in range(12):
        Image.fromarray(good_board(1000 + number, 128)).save(tmp_path / f"good/{number}.png")
    return tmp_path / "good"


def test_no_good_board_is_both_trained_on_and_held_out(boards, good):
    for number in range(12):
        shutil.copy(good / f"{number}.png", good / f"copy-{number}.png")
    data = open_training_set(boards, Options()).with_good_boards([*good.iterdir(), boards / "val/images/val-0000.jpg"])
    train, held_out = (set(short_hashes(data.good[name])) for name in ("train", "val"))
    assert (len(train), len(held_out), len(data.to_crop)) == (8, 4, 48)
    assert train <= data.image_hashes and held_out.isdisjoint(data.image_hashes)


def test_a_golden_board_that_serves_training_is_no_evidence(boards, good, tmp_path):
    root = shutil.copytree(boards, tmp_path / "data")
    (root / "golden").mkdir()
    for name, number in (("train", 0), ("val-0000", 0), ("val", 1), ("test", 2)):
        shutil.copy(good / f"{number}.png", root / f"golden/{name}.png")
    data = open_training_set(root, Options()).with_good_boards([])
    assert {name: [each.image.stem for each in split] for name, split in data.good.items()} == {
        name: [name] for name in ("train", "val", "test")
    }


def test_the_users_good_boards_widen_the_picture_range_and_golden_boards_do_not(boards, good, tmp_path):
    root = shutil.copytree(boards, tmp_path / "data")
    (root / "golden").mkdir()
    for file in good.iterdir():
        with Image.open(file) as board:
            board.paste("white", (0, 0, 128, 112))
            board.save(file)
    shutil.copy(good / "0.png", root / "golden/train.png")
    data = open_training_set(root, Options())
    assert data.with_good_boards([]).good["train"]
    assert data.with_good_boards([]).pictures == data.pictures
    widened = data.with_good_boards(list(good.iterdir())).pictures
    assert widened.highest["empty_band"] > 0.7 > data.pictures.highest["empty_band"]


def test_run_trains_on_good_boards_and_fits_its_thresholds_on_others(boards, student, good, tmp_path, monkeypatch):
    monkeypatch.setattr("edgekit.pipeline.ship.why_not_learned", lambda *_: None)
    options = {"out": tmp_path / "run", "teacher": student, "student": "ghost-pico", "steps": 2}
    with pytest.raises(EdgekitError, match="unknown class"):
        workflows.run(boards, thresholds={"dent": 0.3}, **options)
    assert not options["out"].exists()
    report = workflows.run(boards, good=good, max_false_rejects=0.3, **options)
    assert report["data"]["good_boards"] == {"train": 8, "val": 4, "test": 0}
    assert report["shipped"]["escapes"]["good_boards"] == 4 + 1  # The validation split has one of its own.
    assert len(edgekit.load(tmp_path / "run/model.onnx").manifest.trained_on) == 48
    with pytest.raises(EdgekitError, match="differs in good"):
        workflows.run(boards, **options)
    with pytest.raises(EdgekitError, match="another --max-false-rejects"):
        workflows.run(boards, good=good, max_false_rejects=0.2, **options)

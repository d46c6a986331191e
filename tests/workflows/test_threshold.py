import shutil

import cv2
import numpy as np
import pytest

import edgekit
from edgekit import workflows
from edgekit.core.images import read_image
from edgekit.data import open_dataset
from edgekit.export.relabel import with_manifest
from tests.helpers import good_board, write


@pytest.fixture
def earlier(float_onnx, tmp_path):
    """The model as it would be without a record of its pictures."""
    (tmp_path / "earlier.onnx").write_bytes(with_manifest(float_onnx, pictures=None, trained_on=None))
    return tmp_path / "earlier.onnx"


@pytest.fixture
def pooled(boards, tmp_path):
    """The training and validation images in one split, with one training label changed."""
    root = write(tmp_path / "pooled/classes.txt", "\n".join(open_dataset(boards).classes)).parent
    for file in [*boards.glob("train/*/*"), *boards.glob("val/*/*")]:
        shutil.copy(file, root / f"renamed-{file.name.replace('train', 'a').replace('val', 'b')}")
    write(root / "renamed-a-0000.txt", "0 0.5 0.5 0.2 0.2")
    return root


def test_training_images_are_known_after_the_dataset_has_changed(float_onnx, boards, pooled, tmp_path):
    fit = workflows.threshold(float_onnx, pooled, out=tmp_path / "pooled.onnx")
    expected = workflows.threshold(float_onnx, boards, out=tmp_path / "split.onnx")
    assert (fit["boards"], fit["thresholds"], fit["escape_bound"]) == (
        8,
        expected["thresholds"],
        expected["escape_bound"],
    )
    assert workflows.evaluate(float_onnx, pooled)["images"] == 8


def test_a_model_that_does_not_know_its_training_images_does_not_guess(earlier, pooled, tmp_path):
    with pytest.raises(edgekit.EdgekitError, match="--split train"):
        workflows.threshold(earlier, pooled, out=tmp_path / "fitted.onnx")


def test_threshold_adds_the_picture_checks_that_training_records(float_onnx, earlier, boards, tmp_path):
    workflows.threshold(earlier, boards, out=tmp_path / "fitted.onnx")
    sharp, dim = good_board(3, 128), good_board(3, 128) // 2
    for model, stops in ((earlier, False), (tmp_path / "fitted.onnx", True), (float_onnx, True)):
        results = edgekit.Inspector(edgekit.load(model)).inspect([sharp, dim])
        assert ["too dark" in each.reason for each in results] == [False, stops]


def test_threshold_finds_that_a_model_has_not_learned(float_onnx, boards, tmp_path):
    data = shutil.copytree(boards, tmp_path / "data")
    for file in data.glob("val/labels/*"):
        write(file, "0 0.02 0.02 0.02 0.02")
    assert "found only" in workflows.threshold(float_onnx, data, out=tmp_path / "blind.onnx")["not_learned"]
    assert "has not learned" in workflows.inspect(tmp_path / "blind.onnx", good_board(3, 128))[0]["reason"]


def test_the_operating_point_can_be_set_from_the_command_line(cli, float_onnx, boards, tmp_path):
    name = edgekit.load(float_onnx).classes[0]
    assert cli("threshold", float_onnx, boards, "--set", f"{name}=0.77", "--out", tmp_path / "set.onnx")[0] == 0
    thresholds = edgekit.load(tmp_path / "set.onnx").manifest.thresholds
    assert [each == 0.77 for each in thresholds.values()] == [True] + [False] * (len(thresholds) - 1)
    status, _, error = cli("threshold", float_onnx, boards, "--set", name, "--out", tmp_path / "bad.onnx")
    assert status == 2 and "a class and a score" in error


def test_training_stores_the_cameras_bit_depth(boards, tmp_path):
    root = write(tmp_path / "deep/classes.txt", "\n".join(open_dataset(boards).classes)).parent
    for image in boards.glob("val/images/*"):
        cv2.imwrite(str(root / f"{image.stem[4:]}.png"), read_image(image)[..., ::-1].astype(np.uint16) << 4)
        shutil.copy(boards / f"val/labels/{image.stem}.txt", root / f"{image.stem[4:]}.txt")
    for given, stored in ((None, 12), (14, 14)):
        workflows.train(root, model="ghost-pico", steps=1, bit_depth=given, out=tmp_path / str(stored))
        assert edgekit.load(tmp_path / str(stored)).manifest.preprocessing.bit_depth == stored
    dim = good_board(3, 128) // 8
    assert np.array_equal(edgekit.load(tmp_path / "12").read(dim.astype(np.uint16) << 4).pixels, dim)


def test_a_part_of_a_labelled_dataset_is_not_learned_as_good(boards, tmp_path):
    for kind in ("good", "bent"):
        shutil.copytree(boards / "val/images", tmp_path / "test" / kind)
    for place, cause in ((boards / "train", "hold labels of defects"), (tmp_path / "test", "may be defective")):
        with pytest.raises(edgekit.EdgekitError, match=cause):
            workflows.anomaly(place, out=tmp_path / "out", steps=1)

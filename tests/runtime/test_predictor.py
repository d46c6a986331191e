import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import edgekit
from edgekit import workflows
from edgekit.loading import load_for_many
from edgekit.runtime.predictor import Predictor
from tests.helpers import foreign_model, manifest_for, saved

BLANK = np.zeros((20, 30), np.uint8)


class Canned:
    def __init__(self, scores):
        self.scores = scores

    def run(self, pixels):
        return [np.array([[[-5, 2, 10, 12], [20, 5, 40, 40]]], "f"), np.array([self.scores], "f")]


def test_thresholds_default_come_from_the_model_and_can_be_overridden():
    runner = Canned([[0.31, 0], [0, 0.29]])
    assert Predictor(runner, manifest_for()).predict(BLANK).names == ["a"]
    stored = Predictor(runner, manifest_for(thresholds={"a": 0.9, "b": 0.2}))
    assert stored.predict(BLANK).names == ["b"]
    assert stored.predict(BLANK, min_score=0.1).boxes.tolist() == [[0, 2, 10, 12], [20, 5, 30, 20]]


def test_nan_is_an_error_and_not_a_clean_board():
    with pytest.raises(edgekit.EdgekitError, match="not finite"):
        Predictor(Canned([[np.nan, 0], [0, 0]]), manifest_for()).predict(BLANK)


@pytest.mark.parametrize(("trained_with", "given"), [(True, None), (False, BLANK)])
def test_a_golden_board_is_neither_assumed_nor_ignored(trained_with, given):
    with pytest.raises(edgekit.EdgekitError, match="golden"):
        Predictor(Canned([]), manifest_for(golden=trained_with)).predict(BLANK, given)


def test_a_path_an_array_and_the_checkpoint_agree(float_onnx, board):
    model = edgekit.load(float_onnx, threads=1)
    found = model.predict(board)
    assert len(found)
    assert np.array_equal(model.predict(np.asarray(Image.open(board))).boxes, found.boxes)
    assert np.allclose(edgekit.load(float_onnx.parent).predict(str(board)).boxes, found.boxes, atol=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (37, 301), (700, 50, 3)])
def test_any_size_gives_boxes_inside_the_image(int8_onnx, shape):
    found = edgekit.load(int8_onnx).predict(np.full(shape, 200, np.uint8), min_score=0, limit=20)
    assert len(found)
    assert (found.boxes >= 0).all() and (found.boxes[:, 2:] <= [shape[1], shape[0]]).all()


def test_files_that_are_not_our_models(tmp_path):
    (tmp_path / "text.onnx").write_text("hello")
    (tmp_path / "raw.engine").write_text("ftrt")
    saved(foreign_model(), tmp_path / "foreign.onnx")
    causes = {"gone": "no such model", "text.onnx": "not a usable", "foreign.onnx": "not a detector"}
    for name, cause in (causes | {"raw.engine": "not built by edgekit", "": "not a finished checkpoint"}).items():
        with pytest.raises(edgekit.EdgekitError, match=f"{name}.*{cause}"):
            edgekit.load(tmp_path / name)


def test_importing_is_light_and_telemetry_is_off_before_onnxruntime_loads(float_onnx):
    script = f"""
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
import edgekit
assert not {{"numpy", "pydantic", "onnxruntime"}} & set(sys.modules)
seen = []
sys.addaudithook(lambda event, details: event == "import" and details[0] == "onnxruntime"
                 and seen.append(os.environ.get("ORT_DISABLE_TELEMETRY")))
edgekit.load({str(float_onnx)!r})
print(seen[0], "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 False\n"


def test_images_worked_on_at_once_give_the_same_rows_and_the_same_error(int8_onnx, boards, tmp_path):
    folder = shutil.copytree(boards / "test/images", tmp_path / "images")
    assert load_for_many(int8_onnx, 8, threads=3).workers == 3
    assert workflows.predict(int8_onnx, folder, threads=3) == workflows.predict(int8_onnx, folder, threads=1)
    (folder / "test-0003.jpg").write_text("not an image")
    with pytest.raises(edgekit.EdgekitError, match="test-0003"):
        workflows.predict(int8_onnx, folder, threads=3)


def test_a_golden_board_that_comes_aligned_must_be_the_same_size():
    model = Predictor(Canned([]), manifest_for(golden=True))
    assert model.read(BLANK, BLANK).pixels.shape == (20, 30, 2)
    with pytest.raises(edgekit.EdgekitError, match="same size"):
        model.read(BLANK, BLANK[1:])


def test_a_magnified_image_gives_the_same_boxes_in_its_own_pixels(float_onnx, board, tmp_path, capsys):
    Image.open(board).resize((256, 256), Image.Resampling.NEAREST).save(tmp_path / "large.png")
    found, magnified = (
        edgekit.load(float_onnx).predict(board),
        edgekit.load(float_onnx, scale=2).predict(tmp_path / "large.png"),
    )
    assert len(found) and np.allclose(magnified.boxes, 2 * found.boxes)
    workflows.predict(float_onnx, tmp_path / "large.png", scale=2)
    assert "--scale" not in capsys.readouterr().err
    workflows.predict(float_onnx, tmp_path / "large.png")
    assert "large.png: its sides are 2.00 times" in capsys.readouterr().err

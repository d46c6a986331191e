"""Files that released versions wrote, with what those found in one generated board. They must never be made anew."""

import json
from pathlib import Path

import numpy as np
import pytest

import edgekit
from edgekit import workflows

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", ["checkpoint", "model.onnx"])
def test_a_released_model_finds_what_it_found(folder, name):
    then = json.loads((folder / "found.json").read_text())[name]
    now = edgekit.load(folder / name).predict(folder / "board.png")
    assert len(then) > 1 and now.names == [each["label"] for each in then]
    assert np.allclose(now.boxes, [each["box"] for each in then], atol=1)
    assert np.allclose(now.scores, [each["score"] for each in then], atol=0.03)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_released_checkpoint_is_still_exported(folder, tmp_path):
    assert workflows.export(folder / "checkpoint", out=tmp_path / "model.onnx")["precision"] == "int8"

"""The C++ example against `predict`."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edgekit import workflows
from edgekit.synth.generate import generate_board
from tests.helpers import RELEASED, write

pytestmark = pytest.mark.skipif(
    "CMAKE_PREFIX_PATH" not in os.environ, reason="CMAKE_PREFIX_PATH names no ONNX Runtime for C++; see docs/model.md"
)


@pytest.fixture
def program(once):
    def build(folder):
        subprocess.run(["cmake", "-S", Path(__file__).parents[1] / "examples/cpp", "-B", folder], check=True)
        subprocess.run(["cmake", "--build", folder], check=True)

    return once("cpp", build) / "predict"


@pytest.mark.parametrize("name", ["released", "float_onnx", "int8_onnx"])
def test_its_detections_are_those_of_predict(program, name, request, student, tmp_path):
    model = RELEASED / "model.onnx" if name == "released" else request.getfixturevalue(name)
    images = [RELEASED / "board.png", tmp_path / "odd.png"]
    Image.fromarray(generate_board(np.random.default_rng(1), 256)[0][:201, :243]).save(images[1])
    printed = json.loads(subprocess.run([program, model, *images], check=True, capture_output=True).stdout)
    ours, theirs = (
        [each for row in rows for each in row["detections"]] for rows in (workflows.predict(model, images), printed)
    )
    assert [each["label"] for each in theirs] == [each["label"] for each in ours] != []
    for key, slack in (("box", 0.02), ("score", 1e-3)):
        assert np.allclose([each[key] for each in theirs], [each[key] for each in ours], atol=slack)


def test_a_file_that_is_no_image_is_an_error(program, tmp_path):
    done = subprocess.run([program, RELEASED / "model.onnx", write(tmp_path / "a.png", "text")], capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"") and b"a.png" in done.stderr

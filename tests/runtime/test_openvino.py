import json
import os
import subprocess
import sys

import numpy as np
import pytest

import edgekit
from edgekit import workflows
from edgekit.export.to_onnx import to_onnx
from tests.helpers import foreign_model, needs_openvino, saved, untrained

pytestmark = needs_openvino


def test_boxes_are_float32_exact_far_from_the_origin(float_onnx):
    wide = np.random.default_rng(0).integers(0, 256, (2, 16, 4096, 3), np.uint8)
    ours, theirs = (edgekit.load(float_onnx, runtime=name).runner.run(wide) for name in ("openvino", "onnxruntime"))
    for one, other in zip(ours, theirs, strict=True):
        assert np.allclose(one, other, atol=0.01)


def test_a_model_for_grey_photographs_keeps_its_square_root(tmp_path):
    model = saved(to_onnx(untrained("ghost-pico", gamma=True)), tmp_path / "grey.onnx")
    pixels = np.random.default_rng(0).integers(0, 256, (1, 64, 64, 1), np.uint8)
    ours, theirs = (edgekit.load(model, runtime=name).runner.run(pixels)[0] for name in ("openvino", "onnxruntime"))
    assert np.allclose(ours, theirs, atol=0.01)


def test_more_sizes_than_it_compiles_for(float_onnx):
    ours, theirs = (edgekit.load(float_onnx, runtime=name).runner for name in ("openvino", "onnxruntime"))
    for columns in (*range(1, edgekit.runtime.openvino.FIXED_SHAPES + 3), 1):
        pixels = np.random.default_rng(0).integers(0, 256, (1, 32, 32 * columns, 3), np.uint8)
        assert np.allclose(ours.run(pixels)[0], theirs.run(pixels)[0], atol=0.01)


def test_an_int8_file_keeps_its_accuracy(cli, int8_onnx, boards):
    status, out, _ = cli("eval", int8_onnx, boards, "--runtime", "openvino", "--json")
    assert (status, json.loads(out)["ap50"]) == (0, pytest.approx(workflows.evaluate(int8_onnx, boards)["ap50"], 0.05))


def test_an_earlier_result_outlives_the_next_call(float_onnx):
    runner = edgekit.load(float_onnx, runtime="openvino").runner
    first = runner.run(np.zeros((1, 32, 32, 3), np.uint8))[1]
    kept = first.copy()
    assert not np.array_equal(runner.run(np.full((1, 32, 32, 3), 200, np.uint8))[1], kept)
    assert np.array_equal(first, kept)


def test_bench_names_the_runtime(int8_onnx):
    (row,) = workflows.bench([int8_onnx], runtime="openvino", size=[64], seconds=0.01, memory=False)
    assert (row["runtime"], row["precision"]) == ("openvino", "int8")


def test_what_it_cannot_open(tmp_path, student):
    (tmp_path / "text.onnx").write_text("not a model")
    foreign = saved(foreign_model(), tmp_path / "foreign.onnx")
    for path, cause in {
        tmp_path / "text.onnx": "not a usable",
        foreign: "not a detector",
        student: "cannot run",
    }.items():
        with pytest.raises(edgekit.EdgekitError, match=f"{path.name}.*{cause}"):
            edgekit.load(path, runtime="openvino")


def test_telemetry_is_off_before_it_loads(float_onnx, tmp_path):
    # The hook stops the import if it is not, so that even a failing test sends nothing.
    script = f"""
import os, sys
def refuse(event, details):
    if event == "import" and details[0] == "openvino":
        assert os.environ.get("OPENVINO_TELEMETRY_OPTOUT") == "1"
sys.addaudithook(refuse)
import edgekit
edgekit.load({str(float_onnx)!r}, runtime="openvino")
"""
    subprocess.run([sys.executable, "-c", script], env={"HOME": str(tmp_path), "PATH": os.defpath}, check=True)
    assert not (tmp_path / "intel").exists()

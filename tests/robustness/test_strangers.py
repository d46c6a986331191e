"""Model files that are damaged, hostile or too large."""

import json
import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.checkpoint import Checkpoint
from edgekit.runtime.graph import set_manifest
from tests.helpers import ONNX_RUNTIMES, foreign_model, manifest_for, saved, untrained


def outside(name):
    tensor = numpy_helper.from_array(np.zeros((8, 3, 3, 3), np.float32), name)
    onnx.external_data_helper.set_external_data(tensor, "secret.bin")
    tensor.ClearField("raw_data")
    return tensor


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
@pytest.mark.parametrize("in_a_node", [False, True])
def test_an_onnx_file_cannot_name_other_files(tmp_path, monkeypatch, runtime, in_a_node):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret.bin").write_bytes(bytes(864))
    model = foreign_model()
    model.graph.ClearField("initializer")
    if in_a_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=outside("w")))
    else:
        model.graph.initializer.append(outside("w"))
    set_manifest(model, manifest_for())
    (file := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    for opening in (edgekit.load, workflows.bench):
        with pytest.raises(EdgekitError, match="keeps its weights in other files"):
            opening(file, runtime=runtime)


def test_a_model_that_is_not_what_its_manifest_says_gives_no_pass(float_onnx, board, tmp_path):
    model = onnx.load(float_onnx)
    set_manifest(model, edgekit.load(float_onnx).manifest.changed(classes=("one",)))
    (row,) = workflows.inspect(saved(model, tmp_path / "few.onnx"), board)
    assert row["verdict"] == "ERROR" and "scores 6 classes" in row["reason"]
    set_manifest(model, edgekit.load(float_onnx).manifest.changed(thresholds={"open": 2.0}))
    with pytest.raises(EdgekitError, match="damaged manifest: thresholds"):
        edgekit.load(saved(model, tmp_path / "blind.onnx"))


@pytest.mark.parametrize(
    ("name", "spec", "message"),
    [
        ("ghost-pico", {"stem": 8000}, "more than 500,000,000 parameters"),
        ("ghost-pico", {"stages": {}}, "does not describe its weights"),
        ("effnetv2-fpn-s", {"backbone": "local-dir:elsewhere"}, "backbone: Input should be"),
    ],
)
def test_a_manifest_cannot_ask_for_anything(tmp_path, name, spec, message):
    untrained(name).save(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["architecture"]["spec"] |= spec
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(EdgekitError, match=message):
        Checkpoint.load(tmp_path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_weights_that_never_end_are_not_read(tmp_path):
    untrained("ghost-pico").save(tmp_path)
    (tmp_path / "weights.safetensors").unlink()
    os.mkfifo(tmp_path / "weights.safetensors")
    with pytest.raises(EdgekitError, match="not a file"):
        Checkpoint.load(tmp_path)

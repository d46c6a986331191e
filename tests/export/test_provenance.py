"""What an exported file says about itself: a promise only while it holds, and no path of this machine."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import edgekit
from edgekit import workflows
from edgekit.export.relabel import with_manifest
from tests.helpers import RELEASED, foreign_model, saved


def promising(model, file):
    file.write_bytes(with_manifest(model, escape_bound=0.02, thresholds={"open": 0.4}))
    return file


@pytest.mark.parametrize("format", ["onnx", "onnx-tensorrt", "tensorrt"])
@pytest.mark.parametrize(("start", "end"), [("int8", "int8"), ("int8", "fp32"), ("fp32", "fp32"), ("fp32", "fp16")])
def test_only_a_plain_copy_keeps_the_escape_bound(trt, cli, tmp_path, format, start, end):
    assert workflows.export(RELEASED / "model.onnx", precision=start, out=tmp_path / "plain.onnx")["warnings"] == []
    source, out = promising(tmp_path / "plain.onnx", tmp_path / "source.onnx"), tmp_path / "out"
    status, printed, error = cli("export", source, "--format", format, "--precision", end, "--out", out, "--json")
    manifest, is_copy = edgekit.load(out).manifest, format == "onnx" and start == end
    assert (status, manifest.escape_bound, manifest.thresholds) == (0, 0.02 if is_copy else None, {"open": 0.4})
    assert len(json.loads(printed)["warnings"]) == error.count("no longer promises that at most 2.00%") == 1 - is_copy


def test_the_command_in_the_warning_restores_a_bound(trt, cli, boards, tmp_path):
    source, out = promising(RELEASED / "model.onnx", tmp_path / "source.onnx"), tmp_path / "my line.engine"
    (warning,) = workflows.export(source, format="tensorrt", out=out)["warnings"]
    words = shlex.split(warning.partition("run: edgekit ")[2])
    assert cli(*({"DATA": boards, "RATE": 0.2}.get(word, word) for word in words))[0] == 0
    assert edgekit.load(out).manifest.escape_bound is not None


@pytest.mark.parametrize("format", ["onnx", "tensorrt"])
@pytest.mark.parametrize("ours", [True, False])
def test_no_path_of_the_exporting_machine_is_in_the_file(tmp_path, format, ours):
    if format == "tensorrt":
        pytest.importorskip("tensorrt_rtx")
    if ours:
        source = shutil.copytree(RELEASED / "checkpoint", tmp_path / "checkpoint")
    else:
        model = foreign_model()
        model.graph.node[0].doc_string = f"{tmp_path}/train.py(12): forward"
        model.graph.node[0].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=f"{tmp_path}/train.py")
        source = saved(model, tmp_path / "theirs.onnx")
    cache = tmp_path / "timing.cache" if format == "tensorrt" else None
    workflows.export(source, format=format, timing_cache=cache, out=tmp_path / "out")
    content = (tmp_path / "out").read_bytes()
    assert [
        folder for folder in (tmp_path, Path(edgekit.__file__).parent, sys.prefix) if os.fsencode(folder) in content
    ] == []

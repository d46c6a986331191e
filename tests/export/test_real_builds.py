"""Real engines, built by TensorRT-RTX with no GPU. They show that a graph parses and that its types agree."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import helper

from edgekit import EdgekitError, workflows
from edgekit.checkpoint import Checkpoint
from edgekit.compress.calibrate import calibrate
from edgekit.compress.int8 import add_quantizers
from edgekit.compress.prune import Pruner
from edgekit.export.builder import BuildOptions, build_plan
from edgekit.export.to_onnx import to_onnx
from edgekit.runtime.cuda import Gpu
from edgekit.runtime.engine_file import Profile, read_engine
from edgekit.students import STUDENTS, paper
from tests.export.test_qdq import modelopt_style
from tests.helpers import foreign_model, random_batch, saved, untrained

tensorrt_rtx = pytest.importorskip("tensorrt_rtx")


def built(model, folder, **options):
    workflows.export(model, format="tensorrt", out=folder / "out.engine", overwrite=True, **options)
    return read_engine(folder / "out.engine")


# Pruning leaves the same layers with odd widths, which is the harder case.
@pytest.mark.parametrize("name", STUDENTS)
def test_every_student_builds(tmp_path, name, monkeypatch):
    # One bottleneck of each stage has every kind of layer. Tracing all sixteen would take another minute.
    monkeypatch.setattr(paper, "GHOSTNET_V2", {stride: rows[:1] for stride, rows in paper.GHOSTNET_V2.items()})
    checkpoint = untrained(name, levels=(8, 16, 32), gamma=True) if name == "ghost-nano" else untrained(name)
    pruner = Pruner(checkpoint.model, [random_batch()], checkpoint.blank_input())
    pruner.cut(pruner.plan(1.3))
    sources = {}
    if name == "ghost-nano":  # It has all the layers of the fast students.
        sources["fp32"] = sources["fp16"] = saved(to_onnx(checkpoint), tmp_path / "float.onnx")
    add_quantizers(checkpoint.model)
    calibrate(checkpoint.model, [random_batch().pixels])
    sources["int8"] = saved(
        to_onnx(Checkpoint(checkpoint.model, checkpoint.manifest.changed(precision="int8"))), tmp_path / "int8.onnx"
    )
    plans = set()
    for precision, source in sources.items():
        engine = built(source, tmp_path, precision=precision)
        assert engine.header.manifest.precision == precision
        plans.add(engine.plan)
    assert len(plans) == len(sources)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_shipped_int8_file_also_builds_in_float(int8_onnx, tmp_path, precision):
    options = {"batch": 4, "workspace": 512, "timing_cache": tmp_path / "cache"}
    for _ in range(2):
        assert built(int8_onnx, tmp_path, precision=precision, **options).header.profile.largest == (4, 128, 128, 3)


@pytest.mark.parametrize("constants_as_nodes", [False, True])
def test_foreign_qdq_builds(tmp_path, constants_as_nodes):
    header = built(saved(modelopt_style(as_nodes=constants_as_nodes), tmp_path / "q.onnx"), tmp_path).header
    assert (header.manifest, header.precision, header.profile.usual) == (None, "int8", (1, 3, 32, 32))


def test_a_parser_failure_names_the_node(tmp_path):
    model = foreign_model([helper.make_node("Det", ["x"], ["y"], "odd one")])
    with pytest.raises(EdgekitError, match=r"cannot parse.*'odd one' \(Det\)"):
        built(saved(model, tmp_path / "bad.onnx"), tmp_path, precision="fp32")


def test_a_builder_failure_names_the_node(tmp_path):
    nodes = [helper.make_node("TopK", ["x", "k"], ["y", "where"], "too_many")]
    model = foreign_model(nodes, {"k": np.array([5000])}, shape=(1, 8000))
    with pytest.raises(EdgekitError, match=r"'too_many' \(TopK\)"):
        built(saved(model, tmp_path / "bad.onnx"), tmp_path, precision="fp32")


def test_turing_can_be_named_as_the_target():
    options = BuildOptions(Profile(**dict.fromkeys(Profile.model_fields, (1, 3, 32, 32))), gpu=Gpu("RTX 2060", "7.5"))
    turing, usual = (
        build_plan(tensorrt_rtx, foreign_model(), "fp32", each, "") for each in (options, replace(options, gpu=None))
    )
    assert len(turing) != len(usual)

"""The build path of TensorRT 10.3, and the check on the target, against doubles."""

import hashlib

import numpy as np
import pytest

from edgekit import EdgekitError, GateError, workflows
from edgekit.runtime.engine_file import read_engine
from edgekit.runtime.graph import precision_of
from tests.helpers import foreign_model, saved


@pytest.fixture
def build(trt, tmp_path):
    def build(model, **options):
        return workflows.export(model, format="tensorrt", out=tmp_path / "out.engine", overwrite=True, **options)

    return build


@pytest.mark.parametrize(
    ("precision", "flags", "graph"),
    [("fp32", set(), "fp32"), ("fp16", {"FP16"}, "fp32"), ("int8", {"FP16", "INT8"}, "int8")],
)
def test_the_one_int8_file_gives_every_precision_through_flags(build, trt, int8_onnx, precision, flags, graph):
    assert "scores by" in build(int8_onnx, precision=precision)["parity"]
    assert not trt.network.strongly_typed
    assert trt.config.flags - {"PREFER_PRECISION_CONSTRAINTS"} == flags
    assert precision_of(trt.network.model) == graph


def test_box_decoding_is_held_to_float32_and_convolutions_are_not(build, trt, float_onnx):
    build(float_onnx)
    layers = zip(trt.network.model.graph.node, trt.network.layers, strict=True)
    held = {node.op_type for node, layer in layers if layer.precision is not None and layer.output_type is not None}
    assert {"Add", "Mul", "Sigmoid"} <= held and not {"Conv", "Relu"} & held
    assert "PREFER_PRECISION_CONSTRAINTS" in trt.config.flags


def test_options_and_provenance(build, trt, float_onnx, tmp_path):
    build(float_onnx, size="200x100", min_size=64, max_size=500, batch=4, workspace=256)
    assert trt.config.profiles == [("pixels", (1, 64, 64, 3), (4, 112, 208, 3), (4, 512, 512, 3))]
    assert trt.config.workspace == 256 * 2**20
    header = read_engine(tmp_path / "out.engine").header
    assert header.source_sha256 == hashlib.sha256(float_onnx.read_bytes()).hexdigest()
    assert (header.platform.version, header.platform.gpu, header.verified) == ("10.3.0", "Orin", True)
    with pytest.raises(EdgekitError, match="must rise"):
        build(float_onnx, size=256, max_size=128)


def test_the_timing_cache_is_reused_and_a_strange_file_is_left_alone(build, float_onnx, tmp_path):
    cache = tmp_path / "timing.cache"
    for _ in range(2):
        build(float_onnx, timing_cache=cache)
    assert cache.read_bytes() == b"++"
    cache.write_bytes(b"my notes")
    with pytest.raises(EdgekitError, match="not a timing cache"):
        build(float_onnx, timing_cache=cache)
    assert cache.read_bytes() == b"my notes"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("parse", r"node 'conv' \(Conv\): unsupported"),
        ("build", r"at node 'conv' \(Conv\): Could not"),
        ("profile", "refused"),
    ],
)
def test_failures_name_the_node(build, trt, tmp_path, fault, message):
    trt.failing = {fault}
    with pytest.raises(EdgekitError, match=message):
        build(saved(foreign_model(shape=("n", 3, "h", "w")), tmp_path / "foreign.onnx"))
    assert not (tmp_path / "out.engine").exists()


@pytest.mark.parametrize("distort", [np.zeros_like, lambda x: x * np.nan, lambda x: x * 0.7])
@pytest.mark.parametrize("ours", [True, False])
def test_an_engine_that_disagrees_is_not_written(build, trt, int8_onnx, tmp_path, distort, ours):
    trt.distort = distort
    with pytest.raises(GateError, match="differs from its source"):
        build(int8_onnx if ours else saved(foreign_model(), tmp_path / "foreign.onnx"))
    assert not (tmp_path / "out.engine").exists()
    assert not trt.cuda.live


def test_a_broken_driver_is_not_taken_for_no_gpu(build, trt, float_onnx):
    trt.cuda.failing = {"cudaGetDeviceCount", "cudaGetDevice"}
    with pytest.raises(EdgekitError, match="cudaErrorUnknown"):
        build(float_onnx)

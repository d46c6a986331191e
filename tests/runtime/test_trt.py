"""The engine runner, against doubles."""

import gc
import inspect
import subprocess
import sys

import numpy as np
import pytest

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.core.images import to_pixels
from edgekit.runtime.engine_file import read_engine
from tests.doubles import FakeCuda
from tests.helpers import write

BLANK = np.zeros((64, 64), np.uint8)


def test_an_engine_answers_as_its_onnx_file_does(engine, float_onnx, boards):
    images = boards / "test/images"
    assert workflows.predict(engine, images) == workflows.predict(float_onnx, images)
    assert workflows.evaluate(engine, boards) == workflows.evaluate(float_onnx, boards)


def test_one_graph_and_one_set_of_buffers_serve_each_shape(engine, trt):
    with edgekit.load(engine) as model:
        first = model.runner.run(np.zeros((1, 64, 64, 3), np.uint8))
        kept = first[1].copy()
        model.predict(BLANK + 200)
        assert np.array_equal(first[1], kept)
        assert [trt.cuda.calls[f"cuda{name}"] for name in ("GraphInstantiate", "GraphLaunch", "Malloc")] == [1, 2, 3]
        held = len(trt.cuda.live)
        model.predict(np.zeros((100, 250), np.uint8))
        assert len(trt.cuda.live) == held
    assert not trt.cuda.live
    with pytest.raises(EdgekitError, match="closed"):
        model.predict(BLANK)


def test_a_forgotten_runner_frees_everything(engine, trt):
    edgekit.load(engine).predict(BLANK)
    gc.collect()
    assert not trt.cuda.live


@pytest.mark.parametrize(
    "fault", ["cudaStreamBeginCapture", "execute while capturing", "cudaStreamEndCapture", "cudaGraphInstantiate"]
)
def test_a_failed_capture_falls_back_to_plain_calls(engine, trt, float_onnx, board, fault):
    trt.failing = trt.cuda.failing = {fault}
    with edgekit.load(engine) as model:
        assert model.predict(board).to_json() == edgekit.load(float_onnx).predict(board).to_json() != []
        assert not model.runner.uses_graph
    assert not trt.cuda.live


@pytest.mark.parametrize("gpu", [(b"RTX 4070", 8, 9), (b"RTX 2060", 7, 5)])
def test_rtx_builds_for_its_gpu_and_captures_its_own_graphs(trt, float_onnx, board, tmp_path, gpu):
    trt.become_rtx()
    trt.cuda.gpu = gpu
    workflows.export(float_onnx, format="tensorrt", precision="fp32", out=tmp_path / "rtx.engine")
    assert workflows.predict(tmp_path / "rtx.engine", board) == workflows.predict(float_onnx, board)
    assert trt.graph_strategy == "WHOLE_GRAPH_CAPTURE" and not trt.cuda.calls["cudaStreamBeginCapture"]
    assert trt.config.targets == ["SM75"] * (gpu[1] == 7)


def test_an_old_driver_is_not_taken_for_a_missing_gpu(trt, float_onnx, tmp_path):
    trt.cuda.old_driver = 12060
    with pytest.raises(EdgekitError, match=r"driver is for CUDA 12.*cuda-bindings==12\.\*"):
        workflows.export(float_onnx, format="tensorrt", out=tmp_path / "out.engine")
    trt.cuda.old_driver = 0
    assert workflows.export(float_onnx, format="tensorrt", out=tmp_path / "out.engine")["parity"] is None


def test_gpu_memory_is_the_engines_own(engine, board):
    with edgekit.load(engine) as model:
        pixels = to_pixels(board, 3)[None]
        buffers = pixels.nbytes + sum(output.nbytes for output in model.runner.run(pixels))
        assert model.runner.gpu_bytes == len(read_engine(engine).plan) + 2**20 + buffers


def test_onnx_runtime_is_refused_where_it_would_abort(float_onnx, monkeypatch, tmp_path):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setattr("edgekit.runtime.ort.CPUS", tmp_path)
    write(tmp_path / "present", "0-5\n")
    write(tmp_path / "online", "0-3\n")
    with pytest.raises(EdgekitError, match=r"only cores 0-3 of 0-5 .* nvpmodel"):
        edgekit.load(float_onnx)
    write(tmp_path / "online", "0-5\n")
    assert edgekit.load(float_onnx).classes


def test_the_commands_for_engines_do_not_load_onnx_runtime():
    code = "import sys; from edgekit.workflows import bench, export, inspect; sys.exit('onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


CUDA_CALLS = (
    "GetDevice GetDeviceProperties StreamCreateWithFlags Malloc MallocHost MemcpyAsync StreamSynchronize GraphLaunch"
)


@pytest.mark.parametrize(
    "fault", [*(f"cuda{name}" for name in CUDA_CALLS.split()), "deserialize", "context", "shape", "bind", "execute"]
)
def test_every_failure_is_an_error_and_leaks_nothing(engine, trt, fault):
    trt.failing = trt.cuda.failing = {fault}
    message = f"{fault} failed with cudaErrorUnknown" if fault.startswith("cuda") else "model.engine: injected fault"
    with pytest.raises(EdgekitError, match=message), edgekit.load(engine) as model:
        model.predict(BLANK)
    assert not trt.cuda.live


def test_a_runner_recovers_from_running_out_of_memory(engine, trt, board):
    with edgekit.load(engine) as model:
        expected = model.predict(board).to_json()
        trt.cuda.failing = {"cudaMallocHost"}
        with pytest.raises(EdgekitError):
            model.predict(BLANK)
        trt.cuda.failing = set()
        assert model.predict(board).to_json() == expected


def test_an_image_beyond_the_profile_says_how_to_rebuild(engine):
    with pytest.raises(EdgekitError, match=r"\(2, 256, 256, 3\), not \(1, 304, 16, 3\).*--max-size"):
        edgekit.load(engine).runner.run(np.zeros((1, 304, 16, 3), np.uint8))


def test_an_image_beyond_the_profile_goes_in_batches_of_tiles(engine, float_onnx, board):
    large = np.tile(to_pixels(board, 3), (3, 3, 1))
    tiled, whole = (edgekit.load(model).predict(large, min_score=0.3) for model in (engine, float_onnx))
    assert len(tiled) == pytest.approx(len(whole), abs=2) and len(whole) > 4


def test_loading_elsewhere_says_what_differs_and_how_to_rebuild(engine, trt, capsys):
    trt.cuda.gpu = (b"Thor", 11, 0)
    edgekit.load(engine)
    assert "warning" in (warning := capsys.readouterr().err) and "gpu was Orin and is Thor here" in warning
    trt.__version__, trt.failing = "10.13", {"deserialize"}
    command = "edgekit export model.onnx --format tensorrt --precision fp16 --max-size 256 --batch 2 --out model.engine"
    with pytest.raises(EdgekitError, match=f"was 10.3.0 and is 10.13 here.*was 8.7 and is 11.0 here.*{command}"):
        edgekit.load(engine)
    trt.cuda.gpu = None
    with pytest.raises(EdgekitError, match="needs an NVIDIA GPU"):
        edgekit.load(engine)


@pytest.mark.parametrize("length", [10, 100, -1])
def test_a_cut_off_engine_is_refused(engine, length):
    engine.write_bytes(engine.read_bytes()[:length])
    with pytest.raises(EdgekitError, match="damaged"):
        edgekit.load(engine)


def test_the_cuda_double_has_the_real_signatures():
    real = pytest.importorskip("cuda.bindings.runtime")
    doubled = {name[1:]: body for name, body in vars(FakeCuda).items() if name[0] == "_" and name[1].isupper()}
    assert len(doubled) > 15
    for name, body in doubled.items():
        wanted = inspect.signature(getattr(real, f"cuda{name}")).parameters
        assert len(wanted) == len(inspect.signature(body).parameters) - 1, name

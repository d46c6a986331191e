"""For real hardware: `pytest -m gpu`. These need an NVIDIA GPU, TensorRT and the `dev` extra."""

import numpy as np
import pytest

import edgekit
from edgekit import workflows
from edgekit.runtime.cuda import Cuda

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["fp32", "fp16", "int8"])
def real_engine(request, int8_onnx, tmp_path):
    out = tmp_path / "model.engine"
    done = workflows.export(int8_onnx, format="tensorrt", precision=request.param, batch=2, max_size=256, out=out)
    assert done["parity"]
    return out


def test_an_engine_keeps_the_accuracy(real_engine, int8_onnx, boards):
    expected = workflows.evaluate(int8_onnx, boards)["ap50"]
    assert workflows.evaluate(real_engine, boards)["ap50"] == pytest.approx(expected, abs=0.06)


def test_graphs_survive_changes_of_shape_and_memory_comes_back(real_engine, board):
    free = []
    for _ in range(6):
        with edgekit.load(real_engine) as model:
            first = model.predict(board)
            model.predict(np.zeros((256, 200), np.uint8))
            assert np.allclose(model.predict(board).boxes, first.boxes)
            assert model.runner.uses_graph
        free.append(Cuda().MemGetInfo()[0])
    assert free[1] - free[-1] < 32 * 2**20


def test_bench_reads_power_and_memory(real_engine):
    for row in workflows.bench(real_engine, size=128, batch=[1, 2], seconds=0.2):
        assert row["watts"] > 0 and row["gpu_mib"] > 0


def test_training_and_timing_use_cuda(student):
    assert edgekit.load(student).manifest.lineage[0].details.device == "cuda"
    assert workflows.bench(student, seconds=0.2)[0]["runtime"] == "pytorch-cuda"

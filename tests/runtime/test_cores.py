import os
import subprocess
import sys

import pytest

import edgekit
from edgekit import workflows
from edgekit.loading import load_for_many
from tests.helpers import RELEASED, needs_openvino

MODEL = RELEASED / "model.onnx"


@pytest.fixture
def three_of_64_cores(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("cv2.getNumberOfCPUs", lambda: 3)


def ort_threads(model):
    return model.runner.session.get_session_options().intra_op_num_threads


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity") or os.cpu_count() < 2, reason="it needs Linux and two cores")
def test_a_process_held_to_one_core_uses_one_thread():
    script = f"""
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from edgekit.loading import load_for_many
model = load_for_many({str(MODEL)!r})
print(model.workers, model.runner.session.get_session_options().intra_op_num_threads)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 1\n"


def test_a_limit_caps_onnxruntime_and_pytorch_unless_threads_are_given(three_of_64_cores, monkeypatch):
    assert (ort_threads(edgekit.load(MODEL)), ort_threads(edgekit.load(MODEL, threads=5))) == (3, 5)
    assert load_for_many(MODEL).workers == 3
    assert workflows.bench(MODEL, size=32, seconds=0.01, memory=False)[0]["device"]["cores"] == 3
    monkeypatch.setattr("torch.get_num_threads", lambda: 32)
    assert edgekit.load(RELEASED / "checkpoint").runner._threads == 3


@needs_openvino
def test_a_limit_caps_openvino(three_of_64_cores):
    assert edgekit.load(MODEL, runtime="openvino").runner._settings["INFERENCE_NUM_THREADS"] == 3

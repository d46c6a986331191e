import csv
import json

import numpy as np
import pytest
from onnx import helper

from edgekit import EdgekitError, workflows
from edgekit.bench import timing
from edgekit.workflows._bench import BenchRow
from tests.helpers import RELEASED, foreign_model, saved

QUICK = {"seconds": 0.01, "memory": False}


def test_a_checkpoint_its_files_and_its_engine_have_one_size(float_onnx, int8_onnx, engine):
    rows = workflows.bench([float_onnx.parent, float_onnx, int8_onnx, engine], size=256, **QUICK)
    assert [(row["runtime"].split("-")[0], row["precision"]) for row in rows] == [
        ("pytorch", "fp32"),
        ("onnxruntime", "fp32"),
        ("onnxruntime", "int8"),
        ("tensorrt", "fp16"),
    ]
    assert [row["gflops"] for row in rows] == pytest.approx([rows[0]["gflops"]] * 4)
    assert [row["params"] for row in rows] == pytest.approx([rows[0]["params"]] * 4, rel=0.01)
    assert (rows[1]["bytes"], rows[3]["cuda_graph"]) == (float_onnx.stat().st_size, True)


def test_an_engine_too_small_for_640_is_timed_at_its_own_size(engine):
    assert workflows.bench(engine, **QUICK)[0]["size"] == [128, 128]


def test_sweeps_and_foreign_models(float_onnx, tmp_path):
    fixed = saved(foreign_model(), tmp_path / "fixed.onnx")
    free = saved(foreign_model(shape=("n", 3, "h", "w")), tmp_path / "free.onnx")
    rows = workflows.bench([fixed, free, float_onnx], size=["64x32", 100], batch=[1, 2], **QUICK)
    assert [row["shape"] for row in rows[:3]] == [[1, 3, 32, 32], [1, 3, 32, 64], [2, 3, 32, 64]]
    assert (len(rows), rows[-1]["shape"], rows[-1]["size"]) == (9, [2, 112, 112, 3], [100, 100])
    assert (rows[0]["params"], rows[0]["gflops"]) == (216, pytest.approx(2 * 216 * 32 * 32 / 1e9))
    assert rows[1]["gflops"] == rows[2]["gflops"]
    assert rows[-1]["fps"] == pytest.approx(2000 / rows[-1]["p50_ms"])


def test_matrix_products_are_counted(tmp_path):
    nodes = [helper.make_node("MatMul", ["x", "a"], ["t"]), helper.make_node("Gemm", ["t", "b"], ["y"], transB=1)]
    model = foreign_model(nodes, {"a": np.ones((5, 7), "f"), "b": np.ones((2, 7), "f")}, shape=(1, 5))
    assert workflows.bench(saved(model, tmp_path / "m.onnx"), **QUICK)[0]["gflops"] == pytest.approx(2 * 49e-9)


def test_calls_take_turns_and_warm_up_is_not_counted(monkeypatch):
    monkeypatch.setattr(timing, "TURN_SECONDS", 0)
    order = []

    def call(name):
        return lambda: order.append(name) or (0.001, 0.002 if len(order) % 2 == 0 else 9, 0.004)

    first, _ = timing.interleaved([call("a"), call("b")], 1e-9)
    assert "".join(order) == "aabb" * timing.FEWEST_ROUNDS
    assert (first.pre_ms, first.network_ms, first.post_ms, first.p99_ms) == pytest.approx((1, 2, 4, 7))


def test_memory_is_measured_in_a_process_of_its_own(float_onnx):
    assert workflows.bench(float_onnx, size=64, seconds=0.01)[0]["peak_mib"] > 0


def test_devices_merge_into_one_report_where_names_stay_text(float_onnx, tmp_path):
    here, there = tmp_path / "here.json", tmp_path / "there.json"
    rows = workflows.bench(float_onnx, size=[32, 64], sustain=0.05, out=here, **QUICK)
    strange = {"model": "=<b>$x$", "device": rows[0]["device"] | {"name": "<i>Orin"}}
    there.write_text(json.dumps([rows[0] | strange]))
    assert workflows.bench([here, there], out=[tmp_path / "all.html", tmp_path / "all.csv"])[:2] == rows
    page = (tmp_path / "all.html").read_text("utf-8")
    assert "&lt;i&gt;Orin" in page and "<b>$" not in page
    assert page.count("<img") == 3  # Latency, the size sweep and the sustained load.
    assert list(csv.DictReader((tmp_path / "all.csv").read_text("utf-8").splitlines()))[2]["model"] == "'=<b>$x$"
    with pytest.raises(EdgekitError, match="already exists"):
        workflows.bench(here, out=there)


def test_rows_have_the_keys_of_their_type_and_progress_is_reported():
    reports = []
    (row,) = workflows.bench(RELEASED / "model.onnx", size=32, progress=reports.append, **QUICK)
    assert row.keys() == BenchRow.__required_keys__ and reports[-1][:2] == ("timing", 1)

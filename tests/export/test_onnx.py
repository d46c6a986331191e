from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import edgekit
from edgekit import EdgekitError, GateError, workflows
from edgekit.checkpoint import Checkpoint
from edgekit.compress.prune import Pruner
from edgekit.export import to_onnx
from edgekit.runtime.graph import constants_of, precision_of, shape_of
from edgekit.runtime.ort import OrtRunner
from tests.helpers import random_batch, untrained


def test_the_contract(int8_onnx):
    model = onnx.load(int8_onnx)
    onnx.checker.check_model(model, full_check=True)
    tensors = {t.name: (t.type.tensor_type.elem_type, shape_of(t)) for t in (*model.graph.input, *model.graph.output)}
    uint8, single = onnx.TensorProto.UINT8, onnx.TensorProto.FLOAT
    assert tensors == {
        "pixels": (uint8, [-1, -1, -1, 3]),
        "boxes": (single, [-1, -1, 4]),
        "scores": (single, [-1, -1, 6]),
    }
    assert b".py" not in int8_onnx.read_bytes()  # No stack trace from the exporting machine.


def test_a_batch_is_its_images_one_by_one(float_onnx):
    runner = OrtRunner(float_onnx.read_bytes(), "")
    batch = np.random.default_rng(0).integers(0, 256, (3, 32, 80, 3), np.uint8)
    for together, alone in zip(runner.run(batch), runner.run(batch[2:]), strict=True):
        assert np.allclose(together[2:], alone, atol=1e-3)


def test_onnxruntime_fuses_all_but_the_predictors(int8_onnx, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(int8_onnx, options)
    kinds = Counter(node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node)
    assert (kinds["Conv"] + kinds["FusedConv"], kinds["QuantizeLinear"]) == (1, 0) and kinds["QLinearConv"] > 10


def test_onnxruntime_enlarges_int8_maps_with_their_channels_first(int8_onnx, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(int8_onnx, options)
    fused = onnx.load(tmp_path / "fused.onnx")
    scales = [constants_of(fused)[node.input[2]].tolist() for node in fused.graph.node if node.op_type == "Resize"]
    assert scales and all(each == [1, 1, 2, 2] for each in scales)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("format", ["onnx", "onnx-tensorrt"])
def test_every_form_of_an_int8_file_keeps_its_accuracy(int8_onnx, boards, tmp_path, format, precision):
    out = tmp_path / "other.onnx"
    workflows.export(int8_onnx, format=format, precision=precision, out=out)
    assert precision_of(onnx.load(out)) == edgekit.load(out).manifest.precision == precision
    assert workflows.evaluate(out, boards)["ap50"] == pytest.approx(
        workflows.evaluate(int8_onnx, boards)["ap50"], abs=0.06
    )


def test_float16_keeps_boxes_exact_far_from_the_origin(float_onnx, tmp_path):
    workflows.export(float_onnx, precision="fp16", out=tmp_path / "half.onnx")
    wide = np.zeros((1, 16, 8192, 3), np.uint8)
    single, half = (edgekit.load(path).runner.run(wide)[0] for path in (float_onnx, tmp_path / "half.onnx"))
    assert np.abs(single - half).max() < 0.3


def shifted(checkpoint, shift):
    return Checkpoint(checkpoint.model, checkpoint.manifest.changed(label_shift=shift))


def test_the_labels_shift_is_in_the_file(student):
    pixels, checkpoint = np.zeros((1, 32, 32, 3), np.uint8), Checkpoint.load(student)
    plain = shifted(checkpoint, (0, 0)).predictor().runner.run(pixels)[0]
    moved = OrtRunner(to_onnx.to_onnx(shifted(checkpoint, (-0.5, 2))).SerializeToString(), "").run(pixels)[0]
    assert np.allclose(moved - plain, [-0.5, 2, -0.5, 2], atol=1e-3)


def test_a_wrong_export_is_not_written(student, tmp_path, monkeypatch):
    right = to_onnx.to_onnx
    monkeypatch.setattr(to_onnx, "to_onnx", lambda checkpoint: right(shifted(checkpoint, (2, 2))))
    with pytest.raises(GateError, match="differs from its source"):
        workflows.export(student, out=tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_exported(float_onnx, teacher, tmp_path):
    with pytest.raises(EdgekitError, match="edgekit quantize"):
        workflows.export(float_onnx, precision="int8", out=tmp_path / "a.onnx")
    with pytest.raises(EdgekitError, match="is a teacher"):
        workflows.export(teacher, out=tmp_path / "a.onnx")


def test_a_student_of_other_widths_and_weights_is_exported_without_tracing_it_again(monkeypatch):
    checkpoint, pixels = untrained("ghost-pico"), random_batch().pixels
    monkeypatch.setattr(to_onnx, "_STUDENT_GRAPHS", {})
    without_biases = Checkpoint(checkpoint.spec.build(1, 2), checkpoint.manifest)
    whole = to_onnx.to_onnx(without_biases).SerializeToString()
    pruner = Pruner(checkpoint.model, [random_batch()], checkpoint.blank_input())
    pruner.cut(pruner.plan(1.5))
    monkeypatch.delattr(torch.onnx, "export")
    pruned = to_onnx.to_onnx(checkpoint).SerializeToString()
    assert len(pruned) < 0.9 * len(whole)
    for exported, own in zip(OrtRunner(pruned, "").run(pixels.numpy()), checkpoint.network()(pixels), strict=True):
        assert np.allclose(exported, own.detach(), atol=1e-3)

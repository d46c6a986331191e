import pytest
import torch

from edgekit import workflows
from edgekit.checkpoint import Checkpoint
from edgekit.compress.calibrate import calibrate
from edgekit.compress.int8 import Int8Conv, Quantized, add_quantizers
from edgekit.nn.blocks import Concat
from edgekit.train.objective import Objective
from tests.helpers import random_batch, untrained


@pytest.fixture
def model():
    model = untrained("ghost-pico", (8, 16, 32)).model
    add_quantizers(model)
    calibrate(model, [random_batch().pixels])
    return model


def test_a_concatenation_rounds_nothing_again(model):
    unchanged = []
    for point in model.modules():
        if isinstance(point, Quantized) and isinstance(point.layer, Concat):
            point.register_forward_hook(lambda _, parts, out: unchanged.append(torch.equal(torch.cat(parts, 1), out)))
    model(random_batch().pixels)
    assert unchanged and all(unchanged)


def test_gradients_pass_through_the_rounding(model):
    sum(Objective(model)(random_batch()).values()).backward()
    assert model.backbone.stem[1].layer.conv.weight.grad.any()


def test_weights_cannot_overflow_a_cpu_without_vnni(model):
    peak = max(layer.integers()[0].abs().max() for layer in model.modules() if isinstance(layer, Int8Conv))
    assert 2**14 < 2 * 255 * peak < 2**15


def test_calibration_keeps_the_accuracy(finished_run, boards):
    single, int8 = (
        workflows.evaluate(finished_run / name / "model.onnx", boards) for name in ("student", "calibrated")
    )
    assert int8["ap50"] > single["ap50"] - 0.05 > 0.5


def test_quantization_aware_training_moves_the_weights(student, boards, tmp_path):
    workflows.quantize(student, boards, out=tmp_path / "plain")
    workflows.quantize(student, boards, out=tmp_path / "tuned", qat=True, steps=2)
    plain, tuned = (Checkpoint.load(tmp_path / name).model.backbone.stem[1] for name in ("plain", "tuned"))
    assert plain.scale == tuned.scale
    assert not torch.equal(plain.layer.conv.weight, tuned.layer.conv.weight)


def test_a_layer_that_rounding_ruins_stays_in_float_through_saving_and_export(student, boards, tmp_path):
    checkpoint = Checkpoint.load(student)
    first, second = checkpoint.model.backbone.stem[1:]
    with torch.no_grad():  # The same function, but with one channel whose range leaves no steps for the others.
        for parameter in (first.norm.weight, first.norm.bias):
            parameter[:8] *= 300
        second.conv.weight[:, :8] /= 300
    checkpoint.save(tmp_path / "float")
    done = workflows.quantize(tmp_path / "float", boards, out=tmp_path / "int8")
    assert set(done["floats"]) >= {"backbone.stem.1", "backbone.stem.2"}
    workflows.export(tmp_path / "int8", out=tmp_path / "model.onnx")
    assert (
        workflows.evaluate(tmp_path / "model.onnx", boards)["ap50"] > workflows.evaluate(student, boards)["ap50"] - 0.05
    )

import zipfile

import numpy as np
import pytest

import edgekit
from edgekit import EdgekitError, GateError, workflows
from edgekit.export import to_ncnn
from edgekit.runtime.ncnn_file import LAYERS, read_ncnn
from tests.helpers import RELEASED, foreign_model, saved, untrained


@pytest.fixture
def ncnn(int8_onnx, tmp_path):
    workflows.export(int8_onnx, format="ncnn", out=tmp_path / "model.ncnn")
    return tmp_path / "model.ncnn"


def test_every_kind_of_layer_gives_the_same_boxes_and_scores_at_any_size(tmp_path):
    source = untrained("ghost-pico", levels=(8, 16, 32), gamma=True)
    source = type(source)(source.model, source.manifest.changed(label_shift=(1.5, -0.5))).save(tmp_path / "checkpoint")
    workflows.export(tmp_path / "checkpoint", format="ncnn", precision="fp32", out=tmp_path / "model.ncnn")
    pixels = np.random.default_rng(0).integers(0, 256, (2, 96, 160, 1), np.uint8)
    ours, wanted = (model.runner.run(pixels) for model in (edgekit.load(tmp_path / "model.ncnn"), source.predictor()))
    assert np.allclose(ours[0], wanted[0], atol=0.01) and np.allclose(ours[1], wanted[1], atol=1e-4)


@pytest.mark.parametrize(("source", "precision"), [("float_onnx", "fp16"), ("int8_onnx", "int8")])
def test_it_keeps_its_precision_and_its_accuracy(request, student, source, precision, boards, tmp_path):
    source, out = request.getfixturevalue(source), tmp_path / "model.bin"
    assert workflows.export(source, format="ncnn", out=out)["precision"] == precision
    assert (b" 8=102" in read_ncnn(out).layers) == (precision == "int8")
    assert workflows.evaluate(out, boards)["ap50"] == pytest.approx(
        workflows.evaluate(source, boards)["ap50"], abs=0.03
    )


def test_threshold_inspect_and_bench_take_it(ncnn, int8_onnx, boards, board):
    fit = workflows.threshold(ncnn, boards, out=ncnn, overwrite=True)
    assert edgekit.load(ncnn).manifest.thresholds == fit["thresholds"]
    assert workflows.inspect(ncnn, board)[0]["verdict"] == "FAIL"
    ours, theirs = workflows.bench([ncnn, int8_onnx], size=128, seconds=0.05)
    assert (ours["runtime"], ours["gflops"]) == ("ncnn", pytest.approx(theirs["gflops"]))


def test_a_wrong_conversion_is_not_written(int8_onnx, tmp_path, monkeypatch):
    monkeypatch.setitem(to_ncnn.PLAIN, "Add", to_ncnn.PLAIN["Mul"])
    with pytest.raises(GateError, match="differs from its source"):
        workflows.export(int8_onnx, format="ncnn", out=tmp_path / "model.ncnn")
    assert not (tmp_path / "model.ncnn").exists()


def test_what_cannot_be_converted_or_read_is_named(ncnn, tmp_path):
    for source, cause in [
        (saved(foreign_model(), tmp_path / "theirs.onnx"), "cannot be exported to NCNN"),
        (RELEASED / "model.onnx", "Export from its checkpoint"),
        (ncnn, "is an NCNN model"),
    ]:
        with pytest.raises(EdgekitError, match=cause):
            workflows.export(source, format="ncnn", out=tmp_path / "other.ncnn")
    whole = ncnn.read_bytes()
    with zipfile.ZipFile(ncnn, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(LAYERS, "")
    for content in (ncnn.read_bytes(), whole[:-100], whole.replace(b"Convolution", b"Convolutiom", 1), b""):
        ncnn.write_bytes(content)
        with pytest.raises(EdgekitError, match=r"model\.ncnn is damaged"):
            edgekit.load(ncnn)

import numpy as np
import pytest
from PIL import Image

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.data import Dataset, Sample
from edgekit.runtime.graph import metadata_of, read_onnx
from tests.foreign.graphs import ENDINGS, colour_finder
from tests.helpers import ONNX_RUNTIMES, foreign_model, saved

RED, BLUE = [24, 48, 72, 120], [96, 144, 144, 192]
NAMES = {0: "solder", 1: "gap"}


def picture(width=192, height=240):
    """Return a textured board with a red and a blue box. It is taller than the networks' input is."""
    pixels = np.random.default_rng(0).integers(60, 180, (height // 12, width // 12, 1), np.uint8)
    pixels = pixels.repeat(12, axis=0).repeat(12, axis=1).repeat(3, axis=2)
    pixels[48:120, 24:72], pixels[144:192, 96:144] = (255, 0, 0), (0, 0, 255)
    return pixels


@pytest.fixture
def dataset(tmp_path):
    """Its classes are numbered the other way round from the networks'."""
    Image.fromarray(picture()).save(tmp_path / "board.png")
    sample = Sample(tmp_path / "board.png", (192, 240), np.float32([RED, BLUE]), np.array([1, 0]))
    return Dataset("coco", tmp_path, ("gap", "solder"), {"val": [sample]})


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
@pytest.mark.parametrize("form", ENDINGS)
def test_each_form_is_recognised_and_its_boxes_land_on_the_picture(tmp_path, form, runtime):
    found = edgekit.load(saved(colour_finder(form), tmp_path / "m.onnx"), runtime=runtime).predict(picture())
    first = int(form == "rf-detr")  # Its background comes first.
    order = found.labels.argsort()
    assert found.labels[order].tolist() == [first, first + 1] and found.scores == pytest.approx([0.9, 0.9], abs=0.01)
    assert np.allclose(found.boxes[order], [RED, BLUE], atol=4)


@pytest.mark.parametrize(
    ("form", "columns"), [("yolo", (22, 73)), ("yolox", (0, 51)), ("ultralytics-rt-detr", (0, 96))]
)
def test_a_picture_fills_the_input_as_it_did_in_training(tmp_path, monkeypatch, form, columns):
    model, fed = edgekit.load(saved(colour_finder(form), tmp_path / "m.onnx")), []
    run = model.runner.network.run
    monkeypatch.setattr(model.runner.network, "run", lambda pixels: fed.append(pixels) or run(pixels))
    model.predict(np.zeros((240, 192), np.uint8))
    row = fed[0][0, 0, 0] * (1 if form == "yolox" else 255)
    assert row.round().tolist() == [0 if columns[0] <= x < columns[1] else 114 for x in range(96)]


@pytest.mark.parametrize(("form", "kept"), [("yolov5", 1), ("yolo", 2), ("end-to-end", 3), ("d-fine", 3)])
def test_overlapping_boxes_are_merged_as_their_own_tool_does(tmp_path, form, kept):
    model = edgekit.load(saved(colour_finder(form, names=NAMES), tmp_path / "m.onnx"))
    boxes = np.float32([[0, 0, 100, 100], [0, 0, 100, 68], [0, 0, 100, 90]])
    found = model.finish([boxes, np.float32([[0.9, 0], [0.8, 0], [0.7, 0]])], (200, 200))
    assert np.allclose(found.boxes, boxes[:kept])


@pytest.mark.parametrize("form", ENDINGS)
def test_labels_name_the_classes_of_a_file_that_has_no_names(tmp_path, dataset, form):
    model = saved(colour_finder(form), tmp_path / "m.onnx")
    assert workflows.evaluate(model, dataset)["ap50"] == 1
    workflows.threshold(model, dataset, out=tmp_path / "fitted.onnx")
    found = edgekit.load(tmp_path / "fitted.onnx").predict(picture())
    assert {each.name: each.box[0] < 60 for each in found} == {"solder": True, "gap": False}
    assert len(found.classes) == (3 if form == "rf-detr" else 2)


def test_thresholds_are_stored_beside_the_files_own_metadata(tmp_path, dataset):
    model = saved(colour_finder("yolo", names=NAMES), tmp_path / "m.onnx")
    workflows.threshold(model, dataset, out=tmp_path / "fitted.onnx", thresholds={"gap": 0.95})
    assert [each.name for each in edgekit.load(tmp_path / "fitted.onnx").predict(picture())] == ["solder"]
    assert metadata_of(read_onnx(tmp_path / "fitted.onnx"))["names"] == str(NAMES)


def test_a_file_of_any_size_runs_at_the_size_that_it_was_exported_for(tmp_path):
    model = saved(colour_finder("yolo", shape="n, 3, h, w", names=NAMES, imgsz=[64, 96]), tmp_path / "m.onnx")
    assert edgekit.load(model).predict(picture()).counts() == {"solder": 1, "gap": 1}


def test_a_large_picture_is_not_tiled_and_gets_no_pass_until_its_size_is_known(tmp_path):
    model = edgekit.load(saved(colour_finder("end-to-end", names=NAMES), tmp_path / "m.onnx"))
    large = picture().repeat(12, axis=0).repeat(12, axis=1)
    assert np.allclose(np.sort(model.predict(large).boxes, axis=0), 12 * np.array([RED, BLUE]), atol=48)
    good = picture()[..., 1]
    assert edgekit.Inspector(model).inspect(good).verdict == "REVIEW"
    assert [each.verdict for each in edgekit.Inspector(model, scale=1).inspect([good, picture()])] == ["PASS", "FAIL"]


def test_a_class_beyond_those_named_is_an_error_and_never_a_pass(tmp_path):
    model = edgekit.load(saved(colour_finder("end-to-end", names={0: "solder"}), tmp_path / "m.onnx"))
    result = edgekit.Inspector(model, scale=1).inspect(picture())
    assert result.verdict == "ERROR" and "class number 1" in result.reason


def test_bench_times_a_network_with_two_inputs(tmp_path):
    (row,) = workflows.bench(saved(colour_finder("d-fine"), tmp_path / "m.onnx"), seconds=0.01, memory=False)
    assert row["shape"] == [1, 3, 64, 96] and row["p50_ms"] > 0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (foreign_model(), r"takes x \(float32, 1×3×32×32\), and returns y \(float32, any shape\)"),
        (colour_finder("yolo", task="segment"), "the task 'segment'"),
        (colour_finder("yolo", names={0: "a"}), "names 1 classes, but scores 2"),
        (colour_finder("yolo", names={0: "a", 1: "a"}), "two classes of the same name"),
        (colour_finder("yolo", names="__import__('os')"), "class names are damaged"),
        (colour_finder("yolo", shape="4, 3, 64, 96"), "4×3×64×96"),
        (colour_finder("yolo", shape="1, 3, h, w", imgsz=[10**6] * 2), "the limit is 8192"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, model, message):
    with pytest.raises(EdgekitError, match=f"m.onnx.*{message}"):
        edgekit.load(saved(model, tmp_path / "m.onnx"))

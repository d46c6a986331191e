import re
import shutil
from contextlib import suppress

import numpy as np
import pytest
import torch

import edgekit
from edgekit import EdgekitError, GateError, workflows
from edgekit.data import Dataset, Sample
from edgekit.foreign.forms import FORMS
from edgekit.nn.head import flatten, to_boxes
from edgekit.pipeline.inputs import load_onnx_teacher
from edgekit.runtime.nms import OWN_MERGING
from tests.foreign.graphs import as_yolo, colour_finder
from tests.helpers import save_image, saved


@pytest.fixture
def yolo(float_onnx, tmp_path):
    return saved(as_yolo(float_onnx, edgekit.load(float_onnx).classes), tmp_path / "yolo.onnx")


def test_a_model_scores_the_same_in_a_foreign_form(float_onnx, yolo, boards, monkeypatch):
    monkeypatch.setitem(FORMS, "Ultralytics YOLO", FORMS["Ultralytics YOLO"]._replace(merging=OWN_MERGING))
    ours, theirs = (workflows.evaluate(model, boards) for model in (float_onnx, yolo))
    assert theirs["ap50"] > 0.5 and theirs["ap"] == pytest.approx(ours["ap"], abs=1e-3)


def test_each_crop_gets_its_own_detections_from_a_joined_picture(tmp_path):
    sample = Sample(save_image(tmp_path / "a.png", (384, 256)), (384, 256), np.float32([[0, 0, 30, 30]]), np.array([0]))
    dataset = Dataset("coco", tmp_path, ("red", "blue"), {"train": [sample]})
    file = saved(colour_finder("yolo", names={0: "red", 1: "blue"}), tmp_path / "m.onnx")
    student = edgekit.load(file).manifest
    teacher, _ = load_onnx_teacher(file, dataset, tmp_path / "out", None, student)
    crops = torch.zeros(8, 96, 96, 3, dtype=torch.uint8)  # Six fit in a picture.
    crops[4, 24:56, 40:72, 0] = crops[7, 8:40, 16:48, 2] = 255
    knowledge = teacher.knowledge(crops)
    scores, boxes = flatten(knowledge.scores), flatten(to_boxes(knowledge.distances))
    assert (scores.amax(dim=1) > 0.8).nonzero().tolist() == [[4, 0], [7, 1]]
    assert boxes[4, scores[4, :, 0].argmax()].tolist() == pytest.approx([40, 24, 72, 56], abs=0.1)


def test_run_takes_images_without_labels_and_reports_the_teacher_beside_its_student(yolo, boards, tmp_path):
    images, out = shutil.copytree(boards / "train/images", tmp_path / "images"), tmp_path / "out"
    with suppress(GateError):  # So few steps teach nothing.
        workflows.run(images, teacher=yolo, student="ghost-pico", out=out, steps=3)
    history = np.genfromtxt(out / "student/history.csv", delimiter=",", names=True)
    assert (history["kdscore"] > 0).all() and (history["kdbox"] > 0).all()
    page = (out / "report.html").read_text("utf-8")
    (ap50,) = re.findall(r"<td>Yours: Ultralytics YOLO</td><td>([\d.]+)</td>", page)
    assert float(ap50) > 0.9  # The labels are its own findings, less those that repeat another.
    assert "a defect that it misses is not counted" in page
    assert edgekit.load(out / "model.onnx").manifest.escape_bound is None


def test_single_stages_take_an_onnx_teacher(yolo, student, boards, tmp_path):
    done = workflows.quantize(student, boards, teacher=yolo, qat=True, out=tmp_path / "int8", steps=2)
    assert (done["teacher"], done["recipe"]["losses"]) == ("Ultralytics YOLO", ["score", "box"])
    with pytest.raises(EdgekitError, match="onnx is an input"):
        workflows.distill(boards, teacher=yolo, student="ghost-pico", out=tmp_path, steps=1)

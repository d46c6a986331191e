import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import edgekit
from edgekit import workflows
from edgekit.checkpoint import Checkpoint
from edgekit.core.files import sha256
from edgekit.data import open_dataset
from edgekit.synth.generate import generate_board
from tests.helpers import by_camera, good_board, save_image, write


@pytest.fixture
def lot(board, tmp_path):
    """A defective board, a good one, and two that are no boards."""
    folder = save_image(tmp_path / "lot/3-blank.png", (128, 128)).parent
    write(folder / "0-broken.png", "not an image")
    shutil.copy(board, folder / "1-bad.jpg")
    Image.fromarray(good_board(3, 128)).save(folder / "2-good.png")
    return folder


@pytest.fixture
def strict(float_onnx, tmp_path):
    from edgekit.export.relabel import with_manifest

    thresholds = dict.fromkeys(edgekit.load(float_onnx).classes, 0.5)
    (tmp_path / "strict.onnx").write_bytes(with_manifest(float_onnx, thresholds=thresholds))
    return tmp_path / "strict.onnx"


def test_one_bad_file_stops_no_batch_and_all_is_recorded(cli, strict, lot, tmp_path):
    status, out, _ = cli("inspect", strict, lot, "=gone.png", "--out", tmp_path / "out", "--json")
    rows = json.loads(out)
    assert (status, [row["verdict"] for row in rows]) == (2, ["ERROR", "FAIL", "PASS", "ERROR", "ERROR"])
    assert {row["model_sha256"] for row in rows} == {sha256(strict.read_bytes())}
    assert list(map(json.loads, (tmp_path / "out/results.jsonl").read_text().splitlines())) == rows
    table = list(csv.DictReader((tmp_path / "out/results.csv").read_text("utf-8-sig").splitlines()))
    assert [row["verdict"] for row in table] == [row["verdict"] for row in rows] and table[-1]["image"] == "'=gone.png"
    assert [path.name for path in (tmp_path / "out/marked").iterdir()] == ["1-bad.000002.jpg"]
    (sample,) = open_dataset(tmp_path / "out/findings").samples
    assert np.allclose(sample.boxes, [each["box"] for each in rows[1]["detections"]], atol=0.01)
    assert [cli("inspect", strict, lot / name)[0] for name in ("2-good.png", "1-bad.jpg")] == [0, 1]
    assert "holds other files" in cli("inspect", strict, lot, "--out", lot)[2]


def test_on_a_line_each_path_is_answered_before_the_next_is_read(strict, lot):
    command = [sys.executable, "-m", "edgekit", "inspect", strict, "-", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as line:
        for name, verdict in [
            (lot / "0-broken.png", "ERROR"),
            (lot / "2-good.png", "PASS"),
            (lot / "2-good.png", "REVIEW"),  # A frozen camera.
            ("", "ERROR"),
            (lot, "ERROR"),
            (lot / "1-bad.jpg", "FAIL"),
        ]:
            line.stdin.write(f"{name}\r\n")
            assert json.loads(line.stdout.readline())["verdict"] == verdict
    assert line.returncode == 2


def test_thresholds_travel_with_the_file_and_eval_checks_their_promise(cli, float_onnx, boards, lot, tmp_path):
    out, good = tmp_path / "fitted.onnx", lot / "2-good.png"
    status, text, _ = cli("threshold", float_onnx, boards, "--max-escape", 0.01, "--good", good, "--out", out)
    assert status == 0 and "1% is NOT supported" in text and "of 2 good boards" in text
    manifest, seen = edgekit.load(out).manifest, workflows.evaluate(out, boards, split="val")["escapes"]
    assert seen["escape_rate"] < seen["escape_bound"] == manifest.escape_bound
    balanced = workflows.threshold(float_onnx, boards, good=good, out=tmp_path / "balanced.onnx")["thresholds"]
    assert max(manifest.thresholds.values()) <= min(balanced.values())
    workflows.export(out, out=tmp_path / "half.onnx", precision="fp16")
    assert edgekit.load(tmp_path / "half.onnx").manifest.escape_bound is None
    for model, options, cause in [
        (float_onnx.parent, {}, "Export it first"),
        (float_onnx, {"split": "train"}, "can promise nothing"),
        (float_onnx, {"max_escape": 1}, "0.01 for 1%"),
    ]:
        with pytest.raises(edgekit.EdgekitError, match=cause):
            workflows.threshold(model, boards, out=tmp_path / "other.onnx", **options)


def test_an_engine_keeps_its_thresholds(engine, boards, tmp_path):
    claim = workflows.threshold(engine, boards, out=tmp_path / "fitted.engine")
    assert edgekit.load(tmp_path / "fitted.engine").manifest.thresholds == claim["thresholds"]


def test_run_ships_fitted_thresholds(finished_run):
    escapes = json.loads((finished_run / "report.json").read_text())["shipped"]["escapes"]
    assert edgekit.load(finished_run / "model.onnx").manifest.thresholds == escapes["thresholds"] != {}
    assert "Escapes against stopped boards" in (finished_run / "report.html").read_text()


def test_a_model_learns_from_pictures_that_do_not_lie_on_their_golden_boards(tmp_path):
    root = write(tmp_path / "data/classes.txt", "defect").parent
    (root / "golden").mkdir()
    for design in range(12):
        Image.fromarray(good_board(design, 192)).save(root / f"golden/{design:02}.png")
        pixels, defects = generate_board(np.random.default_rng(design), 192)
        boxes = np.array([box for _, box in defects]) + [3, -2] * 2
        Image.fromarray(by_camera(pixels, 3, -2, 0)[0]).save(root / f"{design:02}-a.png")
        rows = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]) / 192
        write(root / f"{design:02}-a.txt", "\n".join("0 {} {} {} {}".format(*row) for row in rows))
    done = workflows.train(root, model="ghost-pico", with_golden=True, steps=120, out=tmp_path / "model")
    assert done["validation"]["ap50"] > 0.5
    judge = edgekit.Inspector(edgekit.load(tmp_path / "model"), root / "golden/00.png")
    assert judge.inspect(by_camera(np.asarray(Image.open(root / "golden/00.png")))[0]).verdict == "PASS"
    assert judge.inspect(root / "00-a.png").verdict in ("FAIL", "REVIEW")


def test_a_few_large_photographs_of_many_classes_are_learned_at_a_smaller_scale(tmp_path):
    root = write(tmp_path / "data/classes.txt", "\n".join(f"part {number}" for number in range(16))).parent
    for number in range(12):
        save_image(root / f"{number}.jpg", (1200, 900))
        write(root / f"{number}.txt", f"{number % 11} 0.5 0.5 0.6 0.6")
    workflows.train(root, model="ghost-pico", steps=1, out=tmp_path / "model")
    checkpoint = Checkpoint.load(tmp_path / "model")
    assert (checkpoint.manifest.preprocessing.scale, checkpoint.manifest.preprocessing.usual_size) == (3, (400, 300))
    assert checkpoint.predictor().predict(root / "0.jpg", min_score=0).boxes[:, 2].max() > 1000


def test_a_folder_that_names_no_group_resumes_with_images_held_out_one_by_one(boards, tmp_path):
    options = {"model": "ghost-pico", "steps": 1, "out": tmp_path}
    done = workflows.train(boards, group="image", **options)
    job = json.loads((tmp_path / "job.json").read_text())
    write(tmp_path / "job.json", json.dumps({key: value for key, value in job.items() if key != "group"}))
    assert workflows.train(boards, **options) == done
    with pytest.raises(edgekit.EdgekitError, match="differs in group"):
        workflows.train(boards, group="auto", **options)

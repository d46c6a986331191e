import csv
import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from PIL import Image

import edgekit
from edgekit import EdgekitError, GateError, workflows
from edgekit.pipeline import select
from edgekit.pipeline.distill import Distill
from edgekit.pipeline.plan import SHARES, STAGES, Share
from edgekit.pipeline.prune import Prune
from edgekit.pipeline.quantize import Quantize
from edgekit.report.run_report import RunReport, Shipped, StageRow, without_folders
from edgekit.synth.boards import draw_copper, photograph
from edgekit.workflows import _demo, _run_stages


@pytest.fixture
def repeat(finished_run, boards, student, tmp_path):
    """Return a copy of the finished run, and a function that gives the same command on it."""
    copy = shutil.copytree(finished_run, tmp_path / "run")
    return copy, lambda **changes: workflows.run(
        boards, out=copy, teacher=student, student="ghost-pico", **{"steps": 400} | changes
    )


def test_a_run_leaves_the_model_it_reports_on(finished_run, boards):
    report = json.loads((finished_run / "report.json").read_text())
    assert [stage["name"] for stage in report["stages"]] == ["teacher", "student", "calibrated", "pruned", "quantized"]
    assert all((finished_run / stage["name"] / "manifest.json").exists() for stage in report["stages"])
    shipped = finished_run / report["shipped"]["stage"] / "model.onnx"
    assert onnx.load(shipped).graph == onnx.load(finished_run / "model.onnx").graph
    scored = workflows.evaluate(shipped, boards)
    assert (scored["split"], scored["ap50"]) == ("test", pytest.approx(report["shipped"]["accuracy"]["ap50"]))
    assert scored["ap50"] > 0.6


def test_a_run_that_has_learned_says_so_everywhere(finished_run):
    models = [*(finished_run / stage for stage in STAGES if stage != "baseline"), *finished_run.rglob("model.onnx")]
    assert {edgekit.load(model).manifest.not_learned for model in models} == {None}
    assert json.loads((finished_run / "report.json").read_text())["not_learned"] is None
    assert "has not learned" not in (finished_run / "report.html").read_text("utf-8")


def test_the_report_has_the_keys_of_its_type(finished_run):
    report = json.loads((finished_run / "report.json").read_text())
    for part, kind in ((report, RunReport), (report["shipped"], Shipped), (report["stages"][0], StageRow)):
        assert part.keys() == kind.__required_keys__


def test_the_report_names_no_local_folder_and_no_test_image(repeat, boards, monkeypatch):
    folder, run = repeat
    (folder / "report.json").unlink()
    warning = f"{boards / 'train/images/a.jpg'} is odd"
    monkeypatch.setattr("edgekit.pipeline.training_set.warnings_for", lambda _: [warning])
    report = run(thresholds={"open": 1, "short": 1})  # So that some defects escape.
    assert report["data"]["warnings"] == [f"{Path('train/images/a.jpg')} is odd"]
    for name in ("report.json", "report.html"):
        assert not re.search(
            rf"{re.escape(str(boards.parent))}|(test|val)-\d+\.jpg", (folder / name).read_text("utf-8")
        )
    with (folder / "mistakes.csv").open() as table:
        assert {row["image"][:5] for row in csv.DictReader(table)} == {"test-"}


@pytest.mark.parametrize(
    ("message", "shared"),
    [
        ("see /my data/lot 1/train/a.png (and /my data/lot 1/b.png)", "see train/a.png (and b.png)"),
        ("/my data/lot 1 holds no images", "lot 1 holds no images"),
        ("../pcb/a.png, metadata/../pcb/a.png", "a.png, metadata/../pcb/a.png"),
        ("/mnt/other/a.png and C:\\boards\\b.png are 1/2 alike", "a.png and b.png are 1/2 alike"),
    ],
)
def test_folders_are_taken_out_of_messages(message, shared):
    assert without_folders(message, [Path("/my data/lot 1"), Path("../pcb"), Path()]) == shared


def test_the_page_needs_no_other_file(finished_run):
    sources = re.findall(r'(?:src|href)="([^"]{5})', (finished_run / "report.html").read_text("utf-8"))
    assert len(sources) > 3 and set(sources) == {"data:"}


def test_a_finished_run_is_left_alone_and_another_job_is_refused(repeat):
    folder, run = repeat
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*")}
    assert run() == json.loads((folder / "report.json").read_text())
    with pytest.raises(EdgekitError, match="differs in seed"):
        run(seed=1)
    assert before == {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*")}


def test_an_interrupted_run_redoes_only_what_is_missing_and_survives_a_failed_stage(repeat, monkeypatch):
    folder, run = repeat
    (folder / "report.json").unlink()
    shutil.rmtree(folder / "quantized")

    def fail(*_):
        raise GateError(f"{folder / 'quantized/model.onnx'} is no good")

    for stage in (Distill, Prune, Quantize):
        monkeypatch.setattr(stage, "prepare", fail)
    report = run()
    assert report["skipped"] == {"quantized": f"{Path('quantized/model.onnx')} is no good"}
    assert report["shipped"]["stage"] != "quantized"


def test_a_stage_that_hurts_is_never_shipped():
    rows = {  # AP, AP50, ms, GFLOPs.
        "student": (0.70, 0.95, 5, 1.0),
        "calibrated": (0.695, 0.945, 3, 1.0),
        "pruned": (0.695, 0.95, 2.9, 0.7),
        "loses-ap": (0.68, 0.95, 1, 0.5),
        "loses-ap50": (0.70, 0.93, 1, 0.5),
    }
    eligible = select.within_tolerance({name: SimpleNamespace(ap=r[0], ap50=r[1]) for name, r in rows.items()}, 0.01)
    stages = [
        {"name": name, "p50_ms": r[2], "gflops": r[3], "precision": "int8" if name == "calibrated" else "fp32"}
        | {"validation": {"ap": r[0]}}
        for name, r in rows.items()
    ]
    assert eligible == ["student", "calibrated", "pruned"]
    stages = stages[:3]
    assert [select.cheapest(stages, target) for target in ("cpu", "jetson")] == ["pruned", "calibrated"]
    stages[0]["p50_ms"] = 1.02 * stages[2]["p50_ms"]
    assert select.cheapest(stages, "cpu") == "student"


def test_a_demo_that_learns_nothing_leaves_its_files_and_fails_each_time(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(_demo, "BOARDS", {"train": 6, "val": 2, "test": 2})
    for _ in range(2):
        status, printed, error = cli("demo", "--out", tmp_path, "--steps", 1, "--no-pretrained", "--no-turn")
        assert (status, printed) == (1, "") and "has not learned" in error and "more --minutes" in error
    report = json.loads((tmp_path / "report.json").read_text())
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index(report["not_learned"]) < page.index("AP50 on")
    models = [
        tmp_path / "model.onnx",
        tmp_path / "student/model.onnx",
        *(tmp_path / s["name"] for s in report["stages"]),
    ]
    assert all("it found only 0%" in edgekit.load(model).manifest.not_learned for model in models)
    assert (report["teacher"], report["data"]["images"]["train"]) == ("effnetv2-fpn-s", 6)
    manifest = edgekit.load(tmp_path / "model.onnx").manifest
    assert (manifest.symmetry.turn, manifest.lineage[0].command) == (False, "train")


def test_golden_boards_go_through_training_export_and_prediction(boards, board, tmp_path):
    data = shutil.copytree(boards, tmp_path / "data")
    (data / "golden").mkdir()
    for number, image in enumerate(
        image for split in ("train", "val", "test") for image in sorted(data.glob(f"{split}/images/*"))
    ):
        copper = draw_copper(rng := np.random.default_rng([0, number]), 128)
        Image.fromarray(photograph(copper, rng)).save(data / "golden" / f"{image.stem}.png")
    workflows.train(data, model="ghost-pico", out=tmp_path / "model", steps=60, with_golden=True)
    workflows.export(tmp_path / "model", out=tmp_path / "model.onnx")
    assert workflows.evaluate(tmp_path / "model.onnx", data)["images"] == 8
    model = edgekit.load(tmp_path / "model.onnx")
    same, other = (model.predict(board, g, min_score=0, limit=3) for g in (data / f"golden/{board.stem}.png", board))
    assert not np.allclose(same.scores, other.scores)
    (row,) = workflows.predict(tmp_path / "model.onnx", board, golden=data / "golden", min_score=0)
    assert row["detections"][:3] == same.to_json()


def test_eval_on_unsplit_data_never_defaults_to_the_images_trained_on(boards, tmp_path):
    data = shutil.copytree(boards, tmp_path / "data")
    (data / "data.yaml").write_text(re.sub(r"(val|test):.*\n", "", (boards / "data.yaml").read_text()))
    workflows.train(data, model="ghost-pico", out=tmp_path / "model", steps=1)
    assert workflows.evaluate(tmp_path / "model", data)["images"] == 4


@pytest.mark.parametrize(("tolerance", "scale"), [(0, 1), (1, 2)])
def test_a_smaller_input_is_quantized_only_if_it_keeps_its_accuracy(repeat, boards, monkeypatch, tolerance, scale):
    folder, run = repeat
    monkeypatch.setattr(_run_stages, "why_not_prune", lambda *_: None)
    monkeypatch.setattr(_run_stages, "survives_shrinking", lambda _: True)
    for stage in ("shrunk", "quantized"):
        monkeypatch.setitem(SHARES, stage, Share(steps=0.01))
    monkeypatch.setattr(_run_stages, "ship", lambda *given: given[5] | {"not_learned": None, "comparison": None})
    report = run(tolerance=tolerance, update=True)
    rows, manifest = {row["name"]: row for row in report["stages"]}, edgekit.load(folder / "quantized").manifest
    assert (manifest.preprocessing.scale, manifest.preprocessing.usual_size) == (scale, (128 // scale,) * 2)
    assert rows["shrunk"]["gflops"] <= rows["student"]["gflops"] / 4
    assert edgekit.load(folder / "shrunk").manifest.pictures != edgekit.load(folder / "student").manifest.pictures

import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from edgekit import workflows
from edgekit.cli import app
from tests.helpers import write


def test_json_holds_the_documented_fields(cli, boards, float_onnx, board):
    def parsed(*arguments):
        status, out, _ = cli(*arguments, "--json")
        assert status == 0
        return json.loads(out)

    checked = parsed("check", boards)
    assert (checked["format"], checked["images"], checked["splits"]["val"]["images"]) == ("yolo", 56, 8)
    assert checked.keys() >= {"classes", "boxes", "warnings"}
    rows = parsed("predict", float_onnx, board, boards / "val/images")
    assert (len(rows), rows[0]["image"], set(rows[0]["detections"][0])) == (9, str(board), {"box", "score", "label"})
    assert parsed("eval", float_onnx, boards, "--split", "val").keys() >= {"ap", "ap50", "ap75", "per_class"}
    (row,) = parsed("bench", float_onnx, "--size", 64, "--seconds", 0.01, "--no-memory", "--threads", 1)
    assert row.keys() >= {"model", "runtime", "precision", "params", "gflops", "bytes", "p50_ms", "p99_ms", "fps"}


def test_each_stage_from_the_command_line(cli, boards, teacher, board, tmp_path):
    student, pruned, int8, file = (tmp_path / name for name in ("student", "pruned", "int8", "model.onnx"))
    before = {path: path.stat().st_mtime_ns for path in boards.rglob("*")}
    commands = [
        (
            [
                "distill",
                boards,
                "--teacher",
                teacher,
                "--student",
                "ghost-pico",
                "--recipe",
                "paper",
                "--losses",
                "fcd,cd",
            ],
            student,
        ),
        (["prune", student, boards, "--speedup", 1.2, "--target", "gpu", "--teacher", teacher], pruned),
        (["quantize", pruned, boards, "--qat"], int8),
    ]
    for command, out in commands:
        status, printed, _ = cli(*command, "--steps", 1, "--out", out)
        assert status == 0 and f"Next: edgekit export {out}" in printed
    assert (student / "history.csv").read_text().startswith("step,seconds,class,box,kd-fcd,kd-cd\n")
    assert "int8" in cli("export", int8, "--format", "onnx", "--out", file)[1]
    assert "pin-hole" in cli("eval", file, boards)[1] + cli("check", boards)[1]
    assert "p99 ms" in cli("bench", file, "--seconds", 0.01, "--no-memory", "--size", "32,64", "--batch", "1,2")[1]
    assert cli("predict", file, board, "--draw", tmp_path / "drawn")[0] == 0
    assert (tmp_path / "drawn" / f"{board.name}.png").exists()
    assert before == {path: path.stat().st_mtime_ns for path in boards.rglob("*")}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run {tmp}/nothing --out {out}", "no such file"),
        ("run {tmp} --out {out}", "no labels recognised"),
        ("run {boards} --student ghost-nanno --out {out}", "Did you mean 'ghost-nano'"),
        ("run {boards} --teacher effnet --out {out}", "unknown teacher"),
        ("run {boards} --target tpu --out {out}", "target"),
        ("run {boards} --minutes 0 --out {out}", "minutes"),
        ("run {boards} --with-golden --out {out}", "no such golden"),
        ("train {boards} --model ghost-pico --out {boards}/out", "never written to"),
        ("distill {boards} --teacher {tmp} --student ghost-pico --out {out}", "not a finished checkpoint"),
        ("distill {boards} --teacher {teacher} --student ghost-pico --losses mse --out {out}", "unknown loss"),
        ("prune {teacher} {boards} --speedup 2 --out {out}", "only students"),
        ("prune {run}/calibrated {boards} --speedup 2 --out {out}", "INT8 already"),
        ("quantize {run}/student {boards} --out {run}/student --overwrite", "is an input"),
        ("export {run}/model.onnx --out {run}/report.json", "already exists"),
        ("export {run}/model.onnx --size 320 --out {out}", "for engines"),
        ("predict {run}/model.onnx {tmp}", "holds no images"),
        ("predict {run}/model.onnx {run}/report.json", "not a readable image"),
        ("eval {run}/model.onnx {boards} --split tset", "'tset' split has no images"),
        ("bench {run}/model.onnx --runtime tensorrt", "cannot run"),
        ("bench {run}/report.json", "not the JSON of edgekit bench"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, boards, teacher, finished_run, tmp_path, command, message):
    places = {"tmp": tmp_path, "out": tmp_path / "out", "boards": boards, "teacher": teacher, "run": finished_run}
    status, out, error = cli(*(word.format(**places) for word in command.split()))
    (line,) = (line for line in error.splitlines() if not line.startswith("warning: "))
    assert (status, out) == (2, "") and message in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: (image := data / "test/images/test-0003.jpg").write_bytes(image.read_bytes()[:900]), "0003.jpg"),
        (lambda data: [write(path, "") for path in (data / "train/labels").iterdir()], "'train' split has no boxes"),
    ],
)
def test_bad_data_is_found_before_training(cli, boards, tmp_path, spoil, message):
    spoil(data := shutil.copytree(boards, tmp_path / "data"))
    status, _, error = cli("run", data, "--no-pretrained", "--steps", 1, "--out", tmp_path / "out")
    assert status == 2 and message in error and not (tmp_path / "out").exists()


def test_a_folder_with_other_files_is_kept_even_when_overwritten(cli, boards, tmp_path):
    notes = write(tmp_path / "notes.txt", "mine")
    command = ["train", boards, "--model", "ghost-pico", "--steps", 1, "--out", tmp_path]
    assert [cli(*command)[0], cli(*command, "--overwrite")[0], cli(*command, "--seed", 1)[0]] == [2, 0, 2]
    assert notes.read_text() == "mine"


def test_the_version_is_the_packages(cli):
    declared = re.search(r'(?m)^version = "(.*)"', (Path(__file__).parents[2] / "pyproject.toml").read_text())[1]
    assert cli("--version")[:2] == (0, f"edgekit {declared}\n")


@pytest.mark.parametrize("name", ["demo", "run", "train", "fewshot", "distill", "prune", "quantize", "anomaly"])
def test_a_training_command_hands_over_every_keyword_with_its_functions_default(name, monkeypatch):
    keywords, given = inspect.signature(getattr(workflows, name)).parameters, {}
    command = typer.main.get_command(app).commands[name]
    words = [w for each in command.params if each.required for w in (each.opts[0], "2") if w[0] in "-2"]
    monkeypatch.setattr(workflows, name, lambda *_, **options: given.update(options), raising=False)
    monkeypatch.setattr("edgekit.cli.training.show", lambda *_: None)
    command.main(words, standalone_mode=False)
    assert given.keys() | {"progress"} == {key for key, each in keywords.items() if each.kind is each.KEYWORD_ONLY}
    assert {key for key in given if keywords[key].default not in (given[key], inspect.Parameter.empty)} <= {"out"}


def test_a_missing_extra_is_named(boards, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from edgekit.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "run", boards, "--out", tmp_path], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert 'pip install ".[train]"' in done.stderr


def test_a_crash_is_not_mistaken_for_a_failed_board(cli, monkeypatch):
    monkeypatch.setattr("edgekit.line.judge.load", lambda *_, **__: 1 / 0)
    status, _, errors = cli("inspect", "model.onnx", "board.png")
    assert status == 2 and "ZeroDivisionError" in errors

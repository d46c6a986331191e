"""Kills, full disks and neighbours. `benchmarks/kills.py` does the first many times over, across `run`."""

import csv
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from edgekit import EdgekitError, GateError, workflows
from edgekit.checkpoint import Checkpoint
from edgekit.core.folders import output_folder
from edgekit.pipeline.distill import Distill
from edgekit.pipeline.plan import STAGES
from edgekit.pipeline.prune import Prune
from edgekit.pipeline.quantize import Quantize
from edgekit.train import fit
from edgekit.train.data import sampler
from edgekit.train.objective import Objective

EAGER = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
from edgekit.train import fit
from edgekit.train.data import sampler
from edgekit.cli import main
sampler.BATCH_PIXELS, fit.SAVE_EVERY_SECONDS, fit.bfloat16_is_faster = 4 * 128**2, 0, lambda _: False
main()
"""


@pytest.fixture
def train(boards, monkeypatch):
    monkeypatch.setattr(sampler, "BATCH_PIXELS", 4 * 128**2)
    monkeypatch.setattr(fit, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(fit, "bfloat16_is_faster", lambda _: False)

    def run(out, steps):
        workflows.train(boards, model="ghost-pico", out=out, steps=steps)
        return Checkpoint.load(out).manifest.weights_sha256

    return run


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
def test_a_killed_command_ends_with_the_weights_of_an_unbroken_one(train, boards, tmp_path):
    state = tmp_path / "out/resume.safetensors"
    command = [
        sys.executable,
        "-c",
        EAGER,
        "train",
        boards,
        "--model",
        "ghost-pico",
        "--steps",
        "60",
        "--out",
        state.parent,
    ]
    for stop, delay in ((signal.SIGKILL, 0.13), (signal.SIGINT, 0.07)):
        before = state.exists() and state.stat().st_mtime_ns
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
            while child.poll() is None and (state.exists() and state.stat().st_mtime_ns) == before:
                time.sleep(0.01)
            time.sleep(delay)
            child.send_signal(stop)
            assert "Traceback" not in child.communicate()[1] and child.returncode
    assert train(state.parent, 60) == train(tmp_path / "unbroken", 60)


def fill_the_disk_once_for_each_file(monkeypatch):
    """Return the names of the files whose first write has been cut short."""
    failed, replace = [], Path.replace

    def failing(partial, path):
        if str(path) not in failed:
            failed.append(str(path))
            os.truncate(partial, 1)
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(partial, path)

    monkeypatch.setattr(Path, "replace", failing)
    return failed


def until_done(work):
    for _ in range(60):
        try:
            return work()
        except EdgekitError as error:
            assert "No space left on device" in str(error) and not isinstance(error, GateError)
    pytest.fail("it does not get any further")


def test_a_full_disk_at_each_write_of_training_loses_nothing(train, tmp_path, monkeypatch):
    unbroken, failed = train(tmp_path / "unbroken", 3), fill_the_disk_once_for_each_file(monkeypatch)
    assert until_done(lambda: train(tmp_path / "out", 3)) == unbroken
    names = {"job.json", "resume.safetensors", "history.csv", "weights.safetensors", "manifest.json"}
    assert {Path(name).name for name in failed} == names and not [*tmp_path.rglob("*.partial")]


def test_a_full_disk_at_each_write_of_the_report_loses_nothing(finished_run, boards, student, tmp_path, monkeypatch):
    folder = shutil.copytree(finished_run, tmp_path / "run")
    (folder / "report.json").unlink()
    monkeypatch.setattr("edgekit.pipeline.select.TIMING_SECONDS", 0.001)
    failed = fill_the_disk_once_for_each_file(monkeypatch)
    failed += [str(folder / "teacher" / name) for name in ("manifest.json", "weights.safetensors")]
    report = until_done(lambda: workflows.run(boards, out=folder, teacher=student, student="ghost-pico", steps=400))
    assert report == json.loads((folder / "report.json").read_text()) and len(failed) == 8
    assert workflows.evaluate(folder / "model.onnx", boards)["ap"] == pytest.approx(report["shipped"]["accuracy"]["ap"])


WRITERS = {
    "check": lambda model, data, out: workflows.check(data, out=out / "check.html"),
    "export": lambda model, data, out: workflows.export(model, out=out / "half.onnx", precision="fp16"),
    "threshold": lambda model, data, out: workflows.threshold(model, data, out=out / "line.onnx"),
    "predict": lambda model, data, out: workflows.predict(model, data / "test/images", draw=out, heat_maps=out),
    "inspect": lambda model, data, out: workflows.inspect(model, data / "test/images", out=out),
    "synth": lambda model, data, out: workflows.synth(data / "test/images", method="paint", count=4, out=out),
}


@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk_at_each_write_ends_with_the_same_files(command, float_onnx, boards, tmp_path, monkeypatch):
    out = tmp_path / "out"

    def files():
        until_done(lambda: WRITERS[command](float_onnx, boards, out))
        written = (path for path in out.rglob("*") if path.is_file())
        # The records hold times.
        return {p: p.read_bytes().count(b"\n") if p.stem == "results" else p.read_bytes() for p in written}

    unbroken = files()
    shutil.rmtree(out)
    failed = fill_the_disk_once_for_each_file(monkeypatch)
    assert files() == unbroken and failed


def test_two_commands_cannot_share_a_folder(train, boards, tmp_path):
    with output_folder(tmp_path, {"command": "train"}, (), data=boards, overwrite=False):
        with pytest.raises(EdgekitError, match="another command is working"):
            workflows.train(boards, model="ghost-pico", out=tmp_path, steps=1, overwrite=True)
        assert json.loads((tmp_path / "job.json").read_text()) == {"command": "train"}


def test_a_loss_that_turns_non_finite_leaves_the_last_good_checkpoint(train, tmp_path, monkeypatch):
    forward, factors = Objective.forward, iter([1, 1, torch.nan])
    monkeypatch.setattr(Objective, "forward", lambda *given: {"box": forward(*given)["box"] * next(factors)})
    with pytest.raises(GateError, match=r"box loss is not finite at step 2\. The model of step 2 is in .*last-good"):
        train(tmp_path, 9)
    last_good = Checkpoint.load(tmp_path / "last-good")
    assert all(each.isfinite().all() for each in last_good.model.parameters()) and last_good.manifest.not_learned
    assert not (tmp_path / "manifest.json").exists()


@pytest.mark.parametrize(
    ("changes", "removed", "first"),
    [
        ({"speedup": 1.5, "update": True}, None, "pruned"),
        ({"seed": 1, "update": True}, None, "student"),
        ({}, "student", "student"),
    ],
)
def test_stale_stages_are_redone(finished_run, boards, student, tmp_path, monkeypatch, changes, removed, first):
    folder = shutil.copytree(finished_run, tmp_path / "run")
    if removed:
        shutil.rmtree(folder / removed)
        (folder / "report.json").unlink()

    def stop(stage, data, stage_folder):
        raise KeyboardInterrupt(stage_folder.name)

    for stage in (Distill, Prune, Quantize):
        monkeypatch.setattr(stage, "prepare", stop)
    with pytest.raises(KeyboardInterrupt, match=first):
        workflows.run(boards, out=folder, teacher=student, student="ghost-pico", steps=400, **changes)
    left = {path.parent.name for name in ("manifest.json", "model.onnx") for path in folder.rglob(name)}
    assert left == set(STAGES[: STAGES.index(first)]) - {"baseline"}


def test_an_interrupted_inspection_goes_on(float_onnx, boards, tmp_path, monkeypatch):
    monkeypatch.setattr("edgekit.line.finding_labels.BOARDS_PER_FILE", 3)
    lot, out = boards / "test/images", tmp_path / "records"
    rows = workflows.inspect_each(float_onnx, lot, out=out)
    before = [next(rows) for _ in range(4)]
    rows.close()
    with (out / "results.jsonl").open("a") as lines:
        lines.write('{"image": "half a li')
    after = workflows.inspect(float_onnx, lot, out=out)
    assert after[:4] == before and after == list(map(json.loads, (out / "results.jsonl").read_text().splitlines()))
    with (out / "results.csv").open(encoding="utf-8-sig") as table:
        assert [row["image"] for row in csv.DictReader(table)] == [row["image"] for row in after]
    assert workflows.check(out / "findings")["images"] == sum(bool(row["detections"]) for row in after) > 3
    assert workflows.inspect(float_onnx, lot, out=out) == after


def test_a_resumed_inspection_judges_again_after_its_golden_board_changed(float_onnx, board, tmp_path):
    (tmp_path / "golden").mkdir()
    options = {"golden": shutil.copy(board, tmp_path / "golden"), "out": tmp_path / "records"}
    rows = workflows.inspect_each(float_onnx, [board], **options)
    assert next(rows)["verdict"] != "ERROR"
    rows.close()
    shutil.copy(board.with_name("test-0001.jpg"), options["golden"])
    assert workflows.inspect(float_onnx, [board], **options)[0]["verdict"] == "ERROR"

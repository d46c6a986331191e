import json
import os

import cv2
import pytest
import torch

from edgekit import GateError, workflows
from edgekit.pipeline.options import Options
from edgekit.pipeline.orchestrator import Pipeline
from edgekit.train import device, fit
from edgekit.train.data import loader
from edgekit.train.objective import Objective
from edgekit.train.optimiser import orthogonalise
from edgekit.train.schedule import Budget, Schedule


def test_a_student_learns(student, boards):
    assert workflows.evaluate(student, boards)["ap50"] > 0.6


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_resumed_run_gives_the_same_weights(tmp_path, boards, student, monkeypatch, bfloat16):
    monkeypatch.setattr(loader, "POOL_SIZE", 1)
    monkeypatch.setattr(fit, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(fit, "bfloat16_is_faster", lambda _: bfloat16)
    monkeypatch.setattr("edgekit.train.data.hard_negatives.MIN_SCORE", 0.005)
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("{losses: [mimic, score], weights: {mimic: 1, score: 1}, balance: true, reuse: 2}")

    def distill(name):
        workflows.distill(boards, teacher=student, student="ghost-pico", recipe=recipe, out=tmp_path / name, steps=6)
        return json.loads((tmp_path / name / "manifest.json").read_text())

    unbroken = distill("unbroken")
    forward, steps = loader.BatchLoader.forward, []

    def interrupted_once(self, step, used):
        steps.append(step)
        if steps == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return forward(self, step, used)

    monkeypatch.setattr(loader.BatchLoader, "forward", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        distill("broken")
    monkeypatch.setattr(fit, "bfloat16_is_faster", lambda _: not bfloat16)  # The first choice must hold.
    assert distill("broken")["weights_sha256"] == unbroken["weights_sha256"]
    assert steps == [0, 1, 2, 3, 3, 4, 5]


def test_a_loss_that_is_not_finite_stops_training(tmp_path, boards, monkeypatch):
    monkeypatch.setattr(Objective, "forward", lambda *_: {"box": torch.tensor(torch.nan)})
    with pytest.raises(GateError, match="box loss is not finite"):
        workflows.train(boards, model="ghost-pico", out=tmp_path, steps=2)
    assert not (tmp_path / "manifest.json").exists()


@pytest.mark.parametrize(("seconds", "chosen"), [(0.5, True), (0.95, False), (9, False)])
def test_bfloat16_is_chosen_only_where_it_is_clearly_faster(monkeypatch, seconds, chosen):
    monkeypatch.setattr(device, "_step_seconds", lambda bfloat16: seconds if bfloat16 else 1)
    assert device.bfloat16_is_faster.__wrapped__(torch.device("cpu")) is chosen


@pytest.mark.parametrize(("quota", "variable", "threads"), [(2, None, [2]), (64, None, []), (2, "8", [])])
def test_threads_follow_a_containers_quota_unless_they_are_set(monkeypatch, quota, variable, threads):
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": variable} if variable else {})
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: quota)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 32)
    monkeypatch.setattr(torch, "set_num_threads", (chosen := []).append)
    Pipeline("train", "no-such-folder", Options())
    assert chosen == threads


def test_a_budget_ends_with_whichever_runs_out_first():
    both = Budget(seconds=10, steps=100)
    assert [both.used(5, 10), both.used(1, 80), both.used(99, 1), Budget(seconds=0).used(1, 0)] == [0.5, 0.8, 1, 0]


def test_the_papers_schedule_drops_by_8_percent_an_epoch():
    assert Schedule(learning_rate=1e-3, decay="step").rate_at(0.025) == pytest.approx(1e-3 * 0.92**2)


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_muons_update_is_nearly_orthogonal(shape):
    singular = torch.linalg.svdvals(orthogonalise(torch.randn(shape, generator=torch.Generator().manual_seed(0))))
    assert singular.min() > 0.6 and singular.max() < 1.3

import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import edgekit
from edgekit import workflows
from edgekit.pipeline import plan
from edgekit.pipeline.clock import Clock
from edgekit.workflows import _run_stages


def scoring(ap50):
    return SimpleNamespace(ap50=ap50, ap=ap50 - 0.2)


SCORED = SimpleNamespace(accuracy=scoring(0.5))


@pytest.mark.parametrize("left_out", [set(), {"pruned"}, {"baseline"}])
def test_the_stages_share_out_the_budget_and_make_up_for_an_overrun(fake_time, left_out):
    clock, seconds = Clock(minutes=10), {}
    for name in (stage for stage in plan.STAGES if stage not in left_out):
        seconds[name] = clock.seconds_for(plan.share_of(name, left_out, 10, 20))
        fake_time.now += seconds[name] + (25 if name == "student" else 10)
    assert 550 < clock.spent <= 600
    assert seconds["student"] / sum(seconds.values()) == pytest.approx(
        sum(plan.SHARES[stage].time for stage in {"student", *left_out}), abs=0.03
    )


def test_a_lead_counts_only_beyond_what_so_few_boxes_leave_to_chance():
    leads = [plan.clearly_better(scoring(0.8), scoring(0.7), boxes) for boxes in (5, 500)]
    assert leads == [False, True] and not plan.clearly_better(scoring(0.81), scoring(0.8), 10**6)


def test_only_a_model_that_is_known_to_have_learned_is_pruned():
    assert plan.why_not_prune(scoring(0.95), 500) is None
    assert "no accuracy to spare" in plan.why_not_prune(scoring(0.7), 500)
    assert "too few" in plan.why_not_prune(scoring(1), 5)


@pytest.mark.parametrize(
    ("change", "teacher"),
    [
        ({}, "dinov2-s"),
        *(
            (change, "effnetv2-fpn-s")
            for change in [
                {"pretrained": False},
                {"device": "cuda"},
                {"golden": True},
                {"photographs": False},
                {"boxes": 40},
                {"box_side": 24},
                {"token_side": 40, "box_side": 200},
            ]
        ),
    ],
    ids=str,
)
def test_the_teacher_is_chosen_by_the_data_and_the_device(monkeypatch, change, teacher):
    suitable = {"pretrained": True, "device": "cpu", "golden": False, "photographs": True}
    case = SimpleNamespace(**suitable | {"boxes": 200, "box_side": 50, "token_side": 20} | change)
    monkeypatch.setattr(plan, "best_device", lambda: SimpleNamespace(type=case.device))
    data = SimpleNamespace(
        train=[SimpleNamespace(boxes=np.array([[0, 0, case.box_side, 10]] * case.boxes))],
        to_crop=[],
        preprocessing=case,
        tokens=SimpleNamespace(affordable_side=lambda _: case.token_side),
        images=SimpleNamespace(are_photographs=lambda _: case.photographs),
    )
    assert plan.teacher_for(data, case.pretrained) == teacher


@pytest.fixture(scope="module")
def beaten_teacher(once, boards):
    """A run whose teacher stays untrained, so that it is no better than the baseline."""

    def run(out):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(plan.SHARES, "teacher", plan.Share(steps=0))
            workflows.run(boards, out=out, student="ghost-pico", steps=300, pretrained=False)

    return once("beaten-teacher", run)


def lineage(model):
    return [(step.command, step.details.teacher) for step in edgekit.load(model).manifest.lineage]


def test_nothing_is_learned_from_a_teacher_that_is_no_better(beaten_teacher):
    assert lineage(beaten_teacher / "quantized") == [("train", None), ("train", None), ("quantize", "ghost-pico")]
    page = (beaten_teacher / "report.html").read_text("utf-8")
    assert "not clearly better than the baseline" in page and "There is no pruned model" in page


def test_losses_that_are_asked_for_are_used_whatever_the_teacher_scores(
    beaten_teacher, boards, cli, tmp_path, monkeypatch
):
    folder = shutil.copytree(beaten_teacher, tmp_path / "run")
    command = ["run", boards, "--out", folder, "--student", "ghost-pico", "--steps", 300, "--no-pretrained"]
    assert "Did you mean 'fdd'" in cli(*command, "--update", "--losses", "fddd")[2] and (folder / "model.onnx").exists()
    assert "differs in recipe" in cli(*command, "--recipe", "paper")[2]
    monkeypatch.setitem(plan.SHARES, "student", plan.Share(steps=0.01))
    monkeypatch.setattr(_run_stages.RunStages, "_score", lambda self, name: self.candidates.update({name: SCORED}))
    monkeypatch.setattr(_run_stages.RunStages, "_compress", lambda *_: sys.exit())
    cli(*command, "--update", "--recipe", "paper", "--losses", "fdd,cd")
    (step,) = edgekit.load(folder / "student").manifest.lineage
    assert (step.details.recipe["losses"], step.details.recipe["weights"]["fdd"]) == (["fdd", "cd"], 200)


@pytest.mark.parametrize(
    ("leader", "redone", "expected"),
    [
        ("teacher", "student", [("train", None), ("distill", "effnetv2-fpn-s"), ("quantize", None)]),
        ("baseline", "calibrated", [("train", None), ("quantize", None)]),
    ],
)
def test_later_stages_follow_the_model_that_leads(
    beaten_teacher, boards, tmp_path, monkeypatch, leader, redone, expected
):
    folder = shutil.copytree(beaten_teacher, tmp_path / "run")
    (folder / "report.json").unlink()
    shutil.rmtree(folder / redone)
    monkeypatch.setitem(plan.SHARES, "student", plan.Share(steps=0.01))
    monkeypatch.setitem(plan.SHARES, "quantized", plan.Share(steps=0.01))
    monkeypatch.setattr(_run_stages.RunStages, "_leads", lambda _, first, __: first == leader)
    monkeypatch.setattr(_run_stages.RunStages, "_ship", lambda *_: {"not_learned": None, "comparison": None})
    workflows.run(boards, out=folder, student="ghost-pico", steps=300, pretrained=False)
    assert lineage(folder / "calibrated") == expected

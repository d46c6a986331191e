import json
from functools import partial

import pytest

import edgekit
from edgekit import EdgekitError, GateError, workflows
from edgekit.pipeline import board_timing, cycle_time, select
from edgekit.pipeline.cycle_time import Choice, CyclePlan, Timing, plan_for
from edgekit.pipeline.first_look import _around_limit
from edgekit.pipeline.select import most_accurate_within


def timed(choice, looked_at=1):
    ms, speedup = {"nano": (12, 2.1), "pico": (6, 1.2)}[choice.student]
    fixed, share = (1, looked_at) if choice.first_look else (0, 1)
    return Timing(fixed=fixed + 0.5 * (choice.scale > 1), network=share * ms / choice.scale**2, highest_speedup=speedup)


@pytest.mark.parametrize(
    ("max_ms", "small_box", "chosen"),
    [
        (13, 40, ("nano", 1, None)),
        (10, 40, ("nano", 1, 1.3)),
        (6.5, 40, ("nano", 2, None)),
        (6.5, 20, ("pico", 1, None)),
        (6.5, None, ("pico", 1, None)),
        (5.6, 20, ("pico", 1, 1.16)),
        (5, 20, ("nano", 2, None)),
        (3, 20, ("nano", 2, 1.3)),
        (2.2, 20, ("pico", 2, None)),
    ],
)
def test_a_picture_is_shrunk_before_the_student_only_if_its_defects_stay_large(max_ms, small_box, chosen):
    plan = plan_for(max_ms, ("nano", "pico"), 1, small_box, timed)
    assert (plan.student, plan.scale, plan.speedup) == chosen


@pytest.mark.parametrize(("max_ms", "first_look", "speedup"), [(10, False, 1.3), (7, True, None), (3.5, True, 1.7)])
def test_where_defects_are_sparse_a_first_look_comes_before_a_smaller_student(max_ms, first_look, speedup):
    plan = plan_for(max_ms, ("nano", "pico"), 1, 20, partial(timed, looked_at=0.3))
    assert (plan.student, plan.scale, plan.first_look, plan.speedup) == ("nano", 1, first_look, speedup)


def test_the_lowest_threshold_that_fits_lies_in_the_next_range_to_try():
    thresholds, times = [0.1, 0.2, 0.3], [9, 6, 4]
    assert [_around_limit(thresholds, times, ms) for ms in (10, 7, 1)] == [(0.1, 0.1), (0.1, 0.2), (0.2, 0.3)]


def test_a_time_out_of_reach_is_refused_with_one_that_is_not():
    with pytest.raises(GateError, match=r"about 1\.9 ms"):
        plan_for(1, ("nano", "pico"), 1, 13, timed)


def test_the_most_accurate_model_that_fits_is_shipped_or_none():
    rows = [
        {"name": str(ms), "p50_ms": ms, "validation": {"ap": ap, "ap50": 1}}
        for ms, ap in ((4, 0.5), (5, 0.6), (5.3, 0.7))
    ]

    def chosen(max_ms):
        return most_accurate_within(rows, max_ms)

    assert [chosen(ms) for ms in (6, 5, 3.7)] == ["5.3", "5", "4"]
    with pytest.raises(GateError, match="fastest takes 4 ms"):
        chosen(3.6)


def test_a_run_follows_its_plan_and_keeps_it_when_repeated(boards, board, cli, tmp_path, monkeypatch):
    def half_size(max_ms, students, scale, small_box, timed):
        assert min(timed(Choice("ghost-pico", 2, first_look=True)).model_dump().values()) > 0 and small_box > 0
        return CyclePlan(max_ms=max_ms, student="ghost-pico", scale=2, first_look=True, speedup=None)

    monkeypatch.setattr(board_timing, "LONGEST_SECONDS", 0.01)
    monkeypatch.setattr(select, "most_accurate_within", lambda *_: "first-look")  # Untrained models all tie.
    out, model = tmp_path / "run", tmp_path / "run/model.onnx"
    for planner in (half_size, None):
        monkeypatch.setattr(cycle_time, "plan_for", planner)
        with pytest.raises(GateError, match="has not learned"):
            workflows.run(boards, out=out, max_ms=60_000, steps=2, pretrained=False)
    manifest, report = edgekit.load(model).manifest, json.loads((out / "report.json").read_text())
    assert (manifest.architecture.name, manifest.preprocessing.scale) == ("ghost-pico", 2)
    assert [*report["skipped"]] == ["pruned"] and manifest.first_look.threshold == 0.05
    assert manifest.preprocessing.multiple == 32  # The scout's, where the student's is 16.
    assert "has not learned" in edgekit.Inspector(edgekit.load(model)).inspect(board).reason

    assert "only ONNX files keep a first look" in cli("export", model, "--format", "ncnn", "--out", tmp_path / "a")[2]
    assert edgekit.load(tmp_path / "a").manifest.first_look is None
    with pytest.raises(EdgekitError, match="--from cannot train further"):
        workflows.run(boards, out=tmp_path / "again", from_run=out)
    with pytest.raises(EdgekitError, match="does not go with"):
        workflows.run(boards, out=out, max_ms=5, target="gpu")

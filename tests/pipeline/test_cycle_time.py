import json

import pytest

import edgekit
from edgekit import EdgekitError, GateError, workflows
from edgekit.pipeline import cycle_time
from edgekit.pipeline.cycle_time import CyclePlan, Timing, plan_for
from edgekit.pipeline.select import most_accurate_within


def timed(student, scale):
    ms, speedup = {"nano": (12, 2.1), "pico": (6, 1.2)}[student]
    return Timing(shrinking=0.5 * (scale > 1), network=ms / scale**2, highest_speedup=speedup)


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


def test_a_time_out_of_reach_is_refused_with_one_that_is_not():
    with pytest.raises(GateError, match=r"about 1\.9 ms"):
        plan_for(1, ("nano", "pico"), 1, 13, timed)


def test_the_most_accurate_model_that_fits_is_shipped_or_none():
    rows = [
        {"name": str(ms), "p50_ms": ms, "validation": {"ap": ap, "ap50": 1}}
        for ms, ap in ((4, 0.5), (5, 0.6), (5.3, 0.7))
    ]

    def chosen(max_ms):
        return most_accurate_within(rows, CyclePlan(max_ms=max_ms, student="", scale=1, speedup=None, shrinking_ms=0))

    assert [chosen(ms) for ms in (6, 5, 3.7)] == ["5.3", "5", "4"]
    with pytest.raises(GateError, match="fastest takes 4 ms"):
        chosen(3.6)


def test_a_run_follows_its_plan_and_keeps_it_when_repeated(boards, tmp_path, monkeypatch):
    def half_size(max_ms, students, scale, small_box, timed):
        assert min(timed("ghost-pico", 2).model_dump().values()) > 0 and small_box > 0
        return CyclePlan(max_ms=max_ms, student="ghost-pico", scale=2, speedup=None, shrinking_ms=1000)

    for planner in (half_size, None):
        monkeypatch.setattr(cycle_time, "plan_for", planner)
        with pytest.raises(GateError, match="has not learned"):
            workflows.run(boards, out=tmp_path, max_ms=60_000, steps=2, pretrained=False)
    manifest, report = (
        edgekit.load(tmp_path / "model.onnx").manifest,
        json.loads((tmp_path / "report.json").read_text()),
    )
    assert (manifest.architecture.name, manifest.preprocessing.scale, [*report["skipped"]]) == (
        "ghost-pico",
        2,
        ["pruned"],
    )
    assert all(stage["p50_ms"] > 1000 for stage in report["stages"])
    with pytest.raises(EdgekitError, match="does not go with"):
        workflows.run(boards, out=tmp_path, max_ms=5, target="gpu")

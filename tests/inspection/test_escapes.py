from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from edgekit import EdgekitError
from edgekit.core.boxes import Detections
from edgekit.data import Sample
from edgekit.inspection.bounds import upper_bound
from edgekit.inspection.escapes import Evidence
from edgekit.inspection.operating_point import OperatingPoint, choose_thresholds
from edgekit.inspection.thresholds import calibrate_thresholds

CLASSES = ("a", "b", "c")


def board(truths, findings):
    """truths: labels, one to a place. findings: places, labels and scores."""

    def boxes(places):
        return np.array([[30 * place, 0, 30 * place + 20, 20] for place in places], "f").reshape(-1, 4)

    places, labels, scores = np.reshape(findings, (-1, 3)).T
    sample = Sample(Path(), (0, 0), boxes(range(len(truths))), np.array(truths, int))
    return sample, Detections(boxes(places), scores.astype("f"), labels.astype(int), CLASSES)


def evidence(*boards):
    return Evidence(*zip(*boards, strict=True))


def found_with(scores):
    """One class to a column."""
    rows = [[(label, label, score) for label, score in enumerate(row)] for row in scores]
    return evidence(*(board(range(len(row)), row) for row in rows))


@given(trials=st.integers(1, 3000), share=st.floats(0, 0.99))
def test_the_bound_is_clopper_and_pearsons(trials, share):
    failures = share * (trials - 0.6)
    assert upper_bound(failures, trials) == pytest.approx(stats.beta.ppf(0.95, failures + 1, trials - failures), 1e-3)


def test_what_counts_as_an_escape_and_as_a_false_call():
    misnamed, faint = board([0, 1], [(0, 2, 0.9), (5, 1, 0.6)]), board([1], [(0, 1, 0.2)])
    seen = evidence(misnamed, faint, board([], []), board([], [(0, 0, 0.4)])).at(np.full(3, 0.3))
    assert [each["escaped"] for each in seen["per_class"].values()] == [0, 2, 0]
    assert (seen["escape_rate"], seen["false_calls_per_board"], seen["defective_boards_passed"]) == (2 / 3, 0.5, 1)
    assert (seen["good_boards"], seen["good_boards_stopped"]) == (2, 1)


def test_the_promise_is_kept_as_often_as_it_says():
    rng, broken = np.random.default_rng(0), 0
    for _ in range(60):
        thresholds, _, bound = choose_thresholds(found_with(rng.uniform(0.1, 0.3, (80, 3))), OperatingPoint(0.1))
        assert bound <= 0.1
        broken += np.mean((thresholds - 0.1) / 0.2) > bound
    assert broken <= 3


@pytest.mark.parametrize(("correlation", "classes"), [(0.6, 1), (0.6, 3), (0.95, 3)])
def test_the_bound_holds_when_a_boards_defects_are_alike(correlation, classes):
    rng, broken = np.random.default_rng(0), 0
    for _ in range(100):
        boards = []
        for count in rng.integers(1, 12, 100):
            latent = correlation**0.5 * rng.normal() + (1 - correlation) ** 0.5 * rng.normal(size=count)
            labels, scores = rng.integers(classes, size=count), 0.1 + 0.2 * special.ndtr(latent)
            boards.append(board(labels, np.column_stack([np.arange(count), labels, scores])))
        thresholds, _, bound = choose_thresholds(evidence(*boards), OperatingPoint(0.1))
        broken += np.mean((thresholds[:classes] - 0.1) / 0.2) > bound
    assert broken <= 5


def lot(defects, good):
    """One defect on each defective board, and one false call on each good board, with these scores."""
    return evidence(*(board([0], [(0, 0, s)]) for s in defects), *(board([], [(0, 0, s)]) for s in good))


OVERLAPPING = lot(np.linspace(0.3, 0.9, 300), np.linspace(0.06, 0.5, 300))


def test_by_default_the_threshold_lies_in_the_gap_between_good_and_defective():
    fit = calibrate_thresholds(lot([0.45, 0.6, 0.7, 0.8], np.linspace(0.06, 0.2, 30)), OperatingPoint())
    assert 0.22 < fit["thresholds"]["a"] < 0.4 and (fit["escaped"], fit["good_boards_stopped"]) == (0, 0)


def test_by_default_an_escape_weighs_more_than_a_stopped_board():
    fit = calibrate_thresholds(OVERLAPPING, OperatingPoint())
    assert fit["escape_rate"] < 0.02 and 0.3 < fit["good_boards_stopped"] / 300 < 0.7


def test_the_fail_score_lies_above_the_false_calls_wherever_those_end():
    for top in (0.3, 0.7):
        fit = calibrate_thresholds(lot(np.linspace(0.2, 0.95, 300), np.linspace(0.06, top, 300)), OperatingPoint())
        assert top - 0.02 < fit["fail_score"] < top + 0.12


def test_each_limit_is_met_with_confidence_and_no_further():
    few_escapes = calibrate_thresholds(OVERLAPPING, OperatingPoint(max_escape=0.2))
    assert few_escapes["supported"] and 0.19 < few_escapes["escape_bound"] <= 0.2
    few_stops = calibrate_thresholds(OVERLAPPING, OperatingPoint(max_false_rejects=0.05))
    assert few_stops["supported"] and 0.04 < few_stops["false_reject_bound"] <= 0.05


def test_of_two_limits_that_conflict_the_one_on_escapes_is_kept():
    fit = calibrate_thresholds(OVERLAPPING, OperatingPoint(0.02, 0.05))
    assert not fit["supported"] and fit["escape_bound"] <= 0.02
    assert "false-reject rate of 5% is NOT supported. It cannot be met together" in " ".join(fit["statements"])


def test_a_threshold_that_is_set_is_kept_and_the_others_are_fitted():
    fit = calibrate_thresholds(
        found_with(np.linspace([0.1, 0.6, 0.8], 1, 200)), OperatingPoint(0.05, None, {"a": 0.05})
    )
    assert fit["supported"] and list(fit["thresholds"].values()) == pytest.approx([0.05, 0.615, 0.615], abs=0.02)


def test_a_promise_that_the_data_cannot_support_does_not_sink_the_threshold_into_the_noise():
    fit = calibrate_thresholds(lot([0.07, *np.linspace(0.6, 0.9, 9)], np.linspace(0.1, 0.3, 40)), OperatingPoint(0.01))
    assert not fit["supported"] and fit["good_boards_stopped"] <= 10
    assert "so low that it reports noise" in fit["statements"][1]


def test_too_few_boards_are_told_how_many_it_takes():
    fit = calibrate_thresholds(found_with(np.linspace([0.4, 0.6, 0.8], 1, 10)), OperatingPoint(0.05))
    assert not fit["supported"] and fit["escaped"] == 0
    assert "at least 59 defective boards" in fit["statements"][1] and "at least 29 good boards" in fit["statements"][-1]


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (OperatingPoint(max_escape=5), "between 0 and 1"),
        (OperatingPoint(max_false_rejects=0.1), "needs good boards"),
        (OperatingPoint(fixed={"d": 0.5}), "unknown class"),
        (OperatingPoint(fixed={"a": float("nan")}), "from 0.05 to 1"),
    ],
)
def test_what_cannot_be_fitted_is_refused(wanted, message):
    with pytest.raises(EdgekitError, match=message):
        wanted.check(CLASSES, defects=True, good_boards=False)

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from edgekit.core.boxes import Detections
from edgekit.data import Sample
from edgekit.inspection.bounds import upper_bound
from edgekit.inspection.escapes import Evidence
from edgekit.inspection.thresholds import calibrate_thresholds, fit_thresholds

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
        thresholds, bound = fit_thresholds(found_with(rng.uniform(0.1, 0.3, (80, 3))), 0.1)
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
        thresholds, bound = fit_thresholds(evidence(*boards), 0.1)
        broken += np.mean((thresholds[:classes] - 0.1) / 0.2) > bound
    assert broken <= 5


def test_each_class_gets_its_own_threshold_and_only_many_defects_raise_it():
    scores = np.linspace([0.1, 0.6, 0.8], 1, 200)
    many, few = (calibrate_thresholds(found_with(each), 0.05) for each in (scores, scores[::20]))
    assert many["supported"] and list(many["thresholds"].values()) == pytest.approx([0.12, 0.61, 0.8], abs=0.01)
    assert not few["supported"] and list(few["thresholds"].values()) == [0.099, 0.3, 0.3]
    assert "at least 59 defective boards" in few["statements"][1] and "at least 29 good boards" in few["statements"][-1]


def test_a_model_that_misses_too_much_is_told_so():
    claim = calibrate_thresholds(found_with(np.linspace([0.0], 0.4, 500)), 0.01)
    assert claim["escape_bound"] > 0.125 and "misses more than that at any threshold" in claim["statements"][1]

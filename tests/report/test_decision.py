from types import SimpleNamespace

import pytest

from edgekit.inspection.bounds import upper_bound
from edgekit.inspection.inspector import Inspection
from edgekit.inspection.operating_point import OperatingPoint
from edgekit.report.decision import Trial, decide


def decision(defective=200, escaped=0, good=100, stops=(), independent=True, wanted=None, not_learned=None):
    """Each defective board has one crack. `stops` are the verdicts of the good boards that do not pass."""
    boards = [SimpleNamespace(labels=[0])] * defective + [SimpleNamespace(labels=[])] * good
    verdicts = ["PASS"] * escaped + ["FAIL"] * (defective - escaped) + [*stops] + ["PASS"] * (good - len(stops))
    counts = {"defects": defective, "escaped": escaped}
    escapes = counts | {"escape_rate": escaped / defective, "per_class": {"crack": counts}}
    inspections = [Inspection(verdict, "") for verdict in verdicts]
    trial = Trial(boards, inspections, escapes, upper_bound(escaped, defective), independent)
    return decide(trial, wanted or OperatingPoint(), {"crack": 40}, not_learned)


@pytest.mark.parametrize(
    ("trial", "status", "words"),
    [
        ({}, "fit", "0 of 200 defective boards passed"),
        ({"escaped": 10}, "not fit", "Label more examples of crack: 10 of 200 escaped, and training had 40"),
        ({"escaped": 10, "wanted": OperatingPoint(max_escape=0.1)}, "fit", "within the limit of 10%"),
        ({"stops": ["REVIEW", "ERROR", "FAIL"] * 4}, "not fit", "12 of 100 good boards were stopped"),
        ({"stops": ["FAIL"] * 2, "wanted": OperatingPoint(max_false_rejects=0.01)}, "not fit", "again with --good"),
        ({"defective": 10}, "not proven", "Test at least 99 defective boards"),
        ({"good": 0}, "not proven", "Test at least 29 good boards"),
        ({"independent": False}, "not proven", "Set labelled boards aside"),
        ({"not_learned": "it is blind"}, "not fit", "It has not learned: it is blind"),
    ],
)
def test_the_decision_and_its_reason(trial, status, words):
    made = decision(**trial)
    assert made["status"] == status and words in " ".join([*made["reasons"], *made["advice"]])


def test_every_board_is_counted_under_its_verdict():
    assert decision(escaped=1, stops=["REVIEW", "ERROR"])["verdicts"] == {
        "good": {"PASS": 98, "FAIL": 0, "REVIEW": 1, "ERROR": 1},
        "defective": {"PASS": 1, "FAIL": 199, "REVIEW": 0, "ERROR": 0},
    }

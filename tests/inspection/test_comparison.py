from pathlib import Path

import numpy as np
import pytest

from edgekit.core.boxes import Detections
from edgekit.data import Sample
from edgekit.inspection.comparison import Outcome, compare_models
from edgekit.inspection.escapes import Evidence

BOXES = np.float32([[0, 0, 9, 9], [20, 20, 29, 29]])
BOARDS = [Sample(Path("a.png"), (32, 32), BOXES[:count], np.zeros(count, int)) for count in [2] * 50 + [0] * 50]


def outcome(missed=(), passed=(), stopped=()):
    """Each names boards, of 50 defective ones with two defects and 50 good ones."""
    counts = [0 if n in passed else 1 if n in missed else 2 for n in range(50)] + [n in stopped for n in range(50)]
    found = [Detections(BOXES[:count], np.ones(int(count)), np.zeros(int(count), int), ("a",)) for count in counts]
    return Outcome(Evidence(BOARDS, found), np.array([0.5]))


@pytest.mark.parametrize(
    ("old", "new", "worse"),
    [
        ({"missed": range(5)}, {"missed": range(5)}, None),
        ({"missed": range(5)}, {"missed": range(5, 11)}, None),
        ({"missed": range(5)}, {"missed": range(6)}, "6 of 100 defects escape, against 5"),
        ({"stopped": range(40)}, {"missed": range(3)}, "3 of 100 defects escape, against 0"),
        ({"missed": range(20)}, {"passed": [0]}, "1 of 50 defective boards pass, against 0"),
        ({}, {"stopped": range(4)}, "4 of 50 good boards are stopped, against 0"),
        ({"missed": range(5)}, {"stopped": range(4)}, None),
        ({"missed": range(1)}, {"stopped": range(30)}, "30 of 50 good boards are stopped"),
    ],
)
def test_what_counts_as_worse(old, new, worse):
    cause = compare_models({"test": (outcome(**old), outcome(**new))})["worse"]
    assert worse in cause if worse else cause is None


def test_a_gain_on_reviewed_boards_does_not_excuse_a_loss_on_the_others():
    pairs = {"test": (outcome(), outcome(range(4))), "reviewed": (outcome(range(30)), outcome())}
    assert compare_models(pairs)["worse"].startswith("on the test boards")

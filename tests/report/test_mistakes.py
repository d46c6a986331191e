import numpy as np
import pytest

from edgekit.core.boxes import Detections
from edgekit.data import Sample
from edgekit.inspection.escapes import Evidence
from edgekit.report.mistakes import find_cases, hit_rates, log_average_miss_rates


def test_a_defect_escapes_only_if_nothing_is_reported_on_it():
    hit, faint, mislabelled = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]
    sample = Sample(None, (60, 10), np.array([hit, faint, mislabelled], "f"), np.zeros(3, int))
    boxes = np.array([hit, mislabelled, [0, 20, 10, 30], [20, 20, 30, 30], faint], "f")
    found = Detections(boxes, np.array([0.9, 0.8, 0.6, 0.5, 0.2]), np.array([0, 1, 1, 0, 0]), ("a", "b"))
    cases = find_cases([sample], [found], np.full(2, 0.3))
    assert [[case.score for case in kind] for kind in cases] == [[0.8, 0.9], [0.2], [0.6, 0.5]]
    counted = Evidence([sample], [found]).at(np.full(2, 0.3))
    assert (counted["escaped"], counted["false_calls_per_board"]) == (len(cases.escaped), len(cases.false_calls))


def test_precision_recall_and_f1_at_the_thresholds():
    boxes = np.array([[x, 0, x + 10, 10] for x in range(0, 100, 20)], "f")
    sample = Sample(None, (100, 10), boxes, np.array([0, 0, 0, 0, 1]))
    found = Detections(boxes[[0, 1, 4, 2]], np.array([0.9, 0.8, 0.5, 0.2]), np.zeros(4, int), ("a", "b", "c"))
    assert hit_rates([sample], [found], np.full(3, 0.3)) == {"a": pytest.approx((2 / 3, 1 / 2, 4 / 7)), "b": (0, 0, 0)}


def test_the_log_average_miss_rate():
    boxes = np.array([[x, 0, x + 10, 10] for x in range(0, 120, 20)], "f")
    truth, good = (
        Sample(None, (120, 10), boxes[:4], np.zeros(4, int)),
        Sample(None, (9, 9), boxes[:0], np.zeros(0, int)),
    )
    found = Detections(boxes[[0, 4, 1, 5, 2]], np.array([0.9, 0.8, 0.7, 0.6, 0.5]), np.zeros(5, int), ("a", "b"))
    rates = log_average_miss_rates([truth] + [good] * 9, [found] + [found.select(np.zeros(5, bool))] * 9)
    # Ten images allow no false alarm at four of the nine points, one at two, and three or more at the rest.
    assert rates == {"a": pytest.approx((0.75**4 * 0.5**2 * 0.25**3) ** (1 / 9))}

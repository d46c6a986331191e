import numpy as np

from edgekit.core.boxes import Detections
from edgekit.data import Sample
from edgekit.report.mistakes import find_mistakes


def test_misses_and_false_alarms_worst_first():
    hit, faint, mislabelled = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]
    sample = Sample(None, (60, 10), np.array([hit, faint, mislabelled], "f"), np.zeros(3, int))
    boxes = np.array([hit, mislabelled, hit, faint], "f")
    found = Detections(boxes, np.array([0.9, 0.8, 0.5, 0.2]), np.array([0, 1, 0, 0]), ("a", "b"))
    misses, alarms = find_mistakes([sample], [found], np.full(2, 0.3))
    assert [(miss.box.tolist(), miss.score) for miss in misses] == [(mislabelled, 0), (faint, 0.2)]
    assert [(alarm.name, alarm.score) for alarm in alarms] == [("b", 0.8), ("a", 0.5)]
    assert [each.mistaken for each in misses + alarms] == ["b", None, "a", None]

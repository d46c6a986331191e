from collections import Counter
from pathlib import Path

import numpy as np

from edgekit.data import Dataset, Sample
from edgekit.data.shots import draw_shots

SAMPLES = [Sample(Path(f"{n}.png"), (9, 9), np.ones((3, 4), "f"), np.array([0, 1, 1])) for n in range(30)]
DATASET = Dataset("test", Path(), ("old", "new"), {"train": SAMPLES, "test": SAMPLES[:1]})


def test_a_shot_is_one_box_and_the_draw_follows_the_seed():
    drawn, again, other = (draw_shots(DATASET, ["new"], 5, seed).samples for seed in (0, 0, 1))
    assert Counter(label for sample in drawn for label in sample.labels) == {1: 5, 0: len(drawn)} and len(drawn) <= 10
    assert [each.image for each in drawn] == [each.image for each in again] != [each.image for each in other]


def test_keeping_some_classes_leaves_no_trace_of_the_others():
    kept = DATASET.keeping(["new"])
    assert kept.classes == ("new",) and all(s.labels.tolist() == [0, 0] and len(s.boxes) == 2 for s in kept.samples)

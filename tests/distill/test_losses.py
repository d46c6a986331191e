"""Each expected value is worked out by hand, from the paper's equations."""

from math import log, sqrt

import pytest
import torch

from edgekit.distill import losses


def maps(*channels):
    return torch.tensor(channels).float()[None, :, None, :]


def test_feature_centre():
    # Centres (2, 1) and (4, 5): the mean of 2² and 4².
    assert losses.feature_centre(maps([1, 3], [0, 2]), maps([4, 4], [10, 0])) == 10


def test_feature_difference():
    # Ours: (1, 0) and (0, 1) are each 45° from their centre. Theirs: both lie along it.
    got = losses.feature_difference(maps([1, 0], [0, 1]), maps([1, 2], [1, 2], [1, 2]))
    assert got.item() == pytest.approx((1 - 1 / sqrt(2)) ** 2)


def test_mimic_counts_a_cell_most_where_the_teacher_sees_an_object():
    # Squared errors of 1 and 4. The finer level's best score over the second cell is 1/2, so that counts 11 times.
    scores = {8: maps([0, 0, 0.25, 0], [0, 0, 0, 0.5]), 16: maps([0, 0.1], [0, 0])}
    assert losses.mimic(maps([1, 5]), maps([0, 3]), scores).item() == pytest.approx((1 + 4 * 11) / 2)


@pytest.mark.parametrize("tau", [1, 2])
def test_channel_kl_goes_from_teacher_to_student_and_skips_absent_classes(tau):
    # The teacher puts (3/4, 1/4) on the two positions and the student (1/2, 1/2).
    student, teacher = maps([5, 5], [9, -9]), maps([tau * log(3), 0], [-9, 9])
    got = losses.channel_kl(student, teacher, torch.tensor([[True, False]]), tau)
    assert got.item() == pytest.approx(tau**2 * (0.75 * log(1.5) + 0.25 * log(0.5)), rel=1e-5)
    assert losses.channel_kl(student, teacher, torch.tensor([[False, False]]), tau) == 0


def test_soft_scores():
    # A score of 1/2 against 1: a cross-entropy of ln 2, times the squared gap.
    assert losses.soft_scores(torch.zeros(1, 1, 1), torch.ones(1, 1, 1)).item() == pytest.approx(log(2) / 4)


def test_soft_boxes_follow_only_a_confident_teacher():
    ours = torch.tensor([[[0.0, 0, 2, 2], [0, 0, 1, 1]]])
    theirs = torch.tensor([[[1.0, 1, 3, 3], [50, 50, 60, 60]]])
    # IoU 1/7, and 2 of the hull's 9 are empty.
    assert losses.soft_boxes(ours, theirs, torch.tensor([[1, 0.01]])).item() == pytest.approx(1 - (1 / 7 - 2 / 9))

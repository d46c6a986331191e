import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from edgekit.runtime.nms import OWN_MERGING, Merging, suppress


def crowd(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 60, (80, 2))
    return np.hstack([corners, corners + rng.uniform(15, 40, (80, 2))]).astype("f"), rng.random((80, 3), "f")


@given(st.integers(0, 10_000))
def test_keeps_what_torchvision_keeps(seed):
    boxes, scores = crowd(seed)
    cells, labels = np.nonzero(scores >= 0.3)
    kept = batched_nms(*map(torch.tensor, (boxes[cells], scores[cells, labels], labels)), OWN_MERGING.overlap).numpy()
    _, our_scores, our_labels, _ = suppress(boxes, scores, np.full(3, 0.3))
    assert np.array_equal(our_scores, scores[cells, labels][kept])
    # Neither promises an order among equal scores.
    assert sorted(zip(our_scores, our_labels, strict=True)) == sorted(zip(our_scores, labels[kept], strict=True))


@given(st.integers(0, 10_000))
def test_a_box_does_not_move_with_the_threshold(seed):
    strict, loose = (suppress(*crowd(seed), np.full(3, threshold))[0] for threshold in (0.7, 0.01))
    assert np.allclose(strict, loose[: len(strict)], atol=1e-3)


def test_near_boxes_vote_by_how_far_they_pass_half_the_best_score():
    boxes = np.array([[0, 0, 30, 30], [3, 0, 33, 30], [-4, 0, 26, 30]], "f")
    voted, scores, *_ = suppress(boxes, np.array([[0.8], [0.6], [0.35]], "f"), np.array([0.3]))
    assert voted.tolist() == [pytest.approx([1, 0, 31, 30])]
    assert scores == pytest.approx([0.8])


@given(st.integers(0, 10_000), st.sampled_from([0.6, 0.7, np.inf]))
def test_without_voting_it_is_plain_nms_at_any_overlap(seed, overlap):
    boxes, scores = crowd(seed)
    cells, labels = np.nonzero(scores >= 0.3)
    kept = batched_nms(*map(torch.tensor, (boxes[cells], scores[cells, labels], labels)), overlap).numpy()
    ours = suppress(boxes, scores, np.full(3, 0.3), merging=Merging(overlap, vote=False))
    assert np.allclose(ours.boxes, boxes[cells][kept])

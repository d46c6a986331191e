import math

import pytest
import torch
from torchvision import ops

from edgekit.nn.iou import ciou, giou, iou, siou

BOX = torch.tensor([0.0, 0, 10, 10])


@pytest.mark.parametrize(
    ("ours", "reference"), [(iou, ops.box_iou), (giou, ops.generalized_box_iou), (ciou, ops.complete_box_iou)]
)
def test_agrees_with_torchvision(ours, reference):
    corners = torch.rand(2, 50, 2, generator=torch.Generator().manual_seed(0))
    first, second = torch.cat([corners, corners + corners.flip(1)], dim=-1) * 100
    assert torch.allclose(ours(first[:, None], second), reference(first, second), atol=1e-5)


@pytest.mark.parametrize(
    ("box", "plain", "costs"),
    [
        ([0, 0, 10, 10], 1, 0),
        ([5, 0, 15, 10], 1 / 3, 1 - math.exp(-2 / 9)),  # Along an axis, a third of the hull away.
        ([5, 5, 15, 15], 1 / 7, 2 * (1 - math.exp(-1 / 9))),
        ([-5, 0, 15, 10], 1 / 2, (1 - math.exp(-1 / 2)) ** 4),  # Only the width is off.
    ],
)
def test_siou_by_hand(box, plain, costs):
    assert siou(torch.tensor(box).float(), BOX) == pytest.approx(plain - costs / 2, abs=1e-5)


@pytest.mark.parametrize("overlap", [giou, ciou, siou])
@pytest.mark.parametrize("box", [[0, 0, 10, 10], [5, 5, 5, 5], [8, 9, 2, 1]])
def test_gradients_are_finite_for_exact_empty_and_inside_out_boxes(overlap, box):
    predicted = torch.tensor(box).float().requires_grad_()
    overlap(predicted, BOX).backward()
    assert predicted.grad.isfinite().all()

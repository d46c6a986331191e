import pytest
import torch

from edgekit.checkpoint import MODELS
from edgekit.nn.assign import IGNORE, Targets
from edgekit.nn.detector import count_parameters
from edgekit.teachers.sm_fsod.attention import DeformableAttention
from edgekit.teachers.sm_fsod.decoder import DecoderOutput
from edgekit.teachers.sm_fsod.hungarian import UNMATCHED, hungarian_loss, match
from edgekit.teachers.sm_fsod.prototypes import Supports
from edgekit.train.objective import Objective
from tests.helpers import random_batch, untrained


def test_the_paper_size_is_that_of_deformable_detr():
    with torch.device("meta"):
        assert count_parameters(MODELS["sm-fsod"].without_parts(["momp", "dpgt"]).build(3, 80)) / 1e6 == pytest.approx(
            40, 0.1
        )


@pytest.mark.parametrize("part", ["momp", "dpgt"])
def test_each_part_can_be_switched_off(part):
    whole, less = (MODELS["sm-fsod-s"].without_parts(parts).fitted((8,)).build(1, 2) for parts in ([], [part]))
    gone = {type(layer).__name__ for layer in whole.modules()} - {type(layer).__name__ for layer in less.modules()}
    assert gone == {part.upper()} and all(loss.isfinite() for loss in Objective(less)(random_batch()).values())


def test_deformable_attention_reads_where_its_offsets_point():
    attention = DeformableAttention(2, heads=2, levels=1, points=1)  # One head looks right, the other left.
    for layer in (attention.value, attention.mix):
        layer.weight.data, layer.bias.data = torch.eye(2), torch.zeros(2)
    x = (torch.arange(12.0) * 8 + 4).expand(1, 2, 5, 12)  # Each cell holds its own x.
    read = attention(torch.zeros(1, 1, 2), torch.tensor([[[30.0, 10, 50, 20]]]), {8: x})
    assert read.flatten().tolist() == pytest.approx([50, 30], abs=1e-3)


def test_an_image_is_never_its_own_support():
    supports, features = Supports(2, 1), {8: torch.tensor([3.0, 9.0]).view(2, 1, 1, 1).expand(2, 1, 8, 8)}
    targets = Targets(torch.tensor([20.0, 20, 40, 40]).expand(2, 1, 4), torch.zeros(2, 1, dtype=torch.long))
    assert supports.episode(features, targets)[:, :, 0, 0].tolist() == [[4.5, 0], [1.5, 0]]
    assert supports.stored[:, 0, 0].tolist() == [6, 0]


def test_matching_is_one_to_one_and_the_best_overall():
    true = torch.tensor([[[0.0, 0, 10, 10], [4, 0, 14, 10], [50, 0, 60, 10]]])
    boxes = torch.tensor([[[1.0, 0, 11, 10], [-2, 0, 8, 10], [50, 0, 60, 10]]])  # Greed would give the first box 0.
    assert match(
        DecoderOutput(boxes, torch.zeros(1, 3, 1)), Targets(true, torch.tensor([[0, 0, IGNORE]]))
    ).tolist() == [[1, 0, UNMATCHED]]


def test_a_query_in_an_ignored_box_learns_nothing():
    boxes, logits = torch.tensor([[[0.0, 0, 10, 10], [50, 0, 60, 10]]]), torch.zeros(1, 2, 1, requires_grad=True)
    hungarian_loss(DecoderOutput(boxes, logits), Targets(boxes[:, :1], torch.tensor([[IGNORE]])))["class"].backward()
    assert logits.grad[0, 0] == 0 < logits.grad[0, 1]


@pytest.mark.parametrize(("confused", "score"), [((), 0.09), ((1,), 0.9)])
def test_a_new_class_gives_way_to_an_old_one_unless_they_look_alike(confused, score):
    model, box = untrained("sm-fsod-s").model, torch.tensor([[[0.0, 0, 10, 10]]])
    model.grow(1, confused)
    model.branches[0].forward = lambda _: (box, torch.tensor([[[0, 0.9]]]))
    model.branches[1].forward = lambda _: (box, torch.tensor([[[0.9]]]))
    assert model.decode([{}, {}])[1].flatten().tolist() == pytest.approx([0, 0.9, 0, 0, 0, score])

import pytest
import torch

from edgekit import EdgekitError
from edgekit.checkpoint import MODELS
from edgekit.teachers.sshp_yolo.blocks import CBAM, atrous_pyramid
from edgekit.train.objective import Objective
from tests.helpers import random_batch

SPEC = MODELS["sshp-yolo-s"].fitted((8,))


def traits(*without):
    torch.manual_seed(0)
    model = SPEC.without_parts(without).build(1, 2)
    dilations = {layer.dilation[0] for layer in model.modules() if isinstance(layer, torch.nn.Conv2d)}
    return sum(isinstance(layer, CBAM) for layer in model.modules()), dilations, Objective(model)(random_batch())


def test_each_part_switches_off_alone():
    attention, dilations, losses = traits()
    assert (attention, dilations) == (3, {1, 6, 12, 18})
    assert traits("elan-c")[:2] == (0, dilations)
    assert traits("asppcspc")[:2] == (attention, {1})
    *structure, with_ciou = traits("siou")
    assert structure == [attention, dilations]
    assert with_ciou["class"] == losses["class"] and with_ciou["box"] != losses["box"]


def test_a_part_that_a_model_lacks_is_refused():
    with pytest.raises(EdgekitError, match="Did you mean 'siou'"):
        SPEC.without_parts(["iou"])
    with pytest.raises(EdgekitError, match="no parts"):
        MODELS["ghost-pico"].without_parts(["siou"])


@pytest.mark.parametrize("block", [CBAM(16, span=8), atrous_pyramid(16, span=8)])
def test_a_place_looks_the_same_however_large_the_board_around_it(block):
    board = torch.randn(1, 16, 16, 64)
    board[..., 32:] *= 5
    with torch.no_grad():
        assert torch.allclose(block.eval()(board)[..., :16], block(board[..., :32])[..., :16], atol=1e-5)

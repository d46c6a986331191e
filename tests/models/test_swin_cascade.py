import pytest
import timm
import torch

from edgekit.checkpoint import MODELS
from edgekit.nn.assign import IGNORE, Targets
from edgekit.teachers.swin_cascade.backbone import WEIGHTS, swin
from edgekit.teachers.swin_cascade.matching import match

TARGETS = Targets(
    torch.tensor([[[0.0, 0, 10, 10], [50, 0, 60, 10], [100, 0, 140, 40]]]), torch.tensor([[0, 1, IGNORE]])
)
REGIONS = torch.tensor([[[0.0, 0, 10, 9], [0, 0, 10, 5.5], [50, 0, 60, 2], [105, 5, 115, 15], [200, 0, 210, 10]]])


@pytest.mark.parametrize(("threshold", "positives"), [(0.5, [0, 1]), (0.7, [0])])
def test_a_stricter_stage_takes_fewer_regions(threshold, positives):
    matched = match(REGIONS, TARGETS, threshold, threshold)
    assert matched.positive[0].nonzero().flatten().tolist() == positives
    assert matched.counted[0].tolist() == [True, True, True, False, True]


def test_every_box_gets_an_anchor_and_doubtful_anchors_are_left_out():
    matched = match(REGIONS, TARGETS, 0.7, 0.3, allow_low_quality=True)
    assert TARGETS.labels[matched.matches].tolist() == [0, 1]
    assert matched.counted[0].tolist() == [True, False, True, False, True]


def test_proposals_follow_the_area():
    model = MODELS["swin-cascade-s"].fitted((8,)).build(1, 2).eval()
    with torch.no_grad():
        found = [model.decode(model(torch.zeros(1, *size, 1, dtype=torch.uint8))) for size in ((16, 16), (128, 320))]
    assert [scores.shape for _, scores in found] == [(1, 16, 2), (1, 40, 2)]


def test_a_trimmed_backbone_computes_what_swin_t_does(monkeypatch):
    whole = timm.create_model(WEIGHTS).eval()
    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", lambda *_, **__: whole.state_dict())
    pixels = torch.randint(0, 256, (1, 224, 224, 3), dtype=torch.uint8)
    ours = swin(3, (2, 2), 96, 7, pretrained=True).eval()
    with torch.no_grad():
        assert torch.allclose(ours(pixels)[8], whole.layers[:2](whole.patch_embed(ours.stem[:2](pixels))), atol=1e-5)

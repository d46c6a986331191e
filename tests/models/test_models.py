import pytest
import timm
import torch

from edgekit import EdgekitError
from edgekit.checkpoint import MODELS
from edgekit.nn.assign import IGNORE, Targets
from edgekit.nn.detector import count_parameters
from edgekit.train.objective import Objective
from tests.helpers import random_batch

FOLLOWED = [(8,), (8, 16, 32), (32,)]


def follows(name):
    return name not in ("effnetv2-fpn", "sshp-yolo", "sm-fsod", "swin-cascade", "ghost-paper")


@pytest.mark.parametrize(
    ("name", "levels"),
    [(name, levels) for name in MODELS for levels in (FOLLOWED if follows(name) else [(8, 16)])],
)
def test_every_parameter_gets_a_gradient(name, levels):
    model = MODELS[name].fitted(levels).with_masks().build(1, 2)
    sum(Objective(model)(random_batch()).values()).backward()
    frozen = set(model.frozen.parameters()) if model.frozen else set()
    untaught = {name: p for name, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()}
    assert set(untaught.values()) == frozen, list(untaught)


@pytest.mark.parametrize("name", ["ghost-pico", "ghost-paper", "sshp-yolo-s", "sm-fsod-s", "swin-cascade-s"])
def test_images_without_boxes_train(name):
    nothing = torch.zeros(2, 1, 4), torch.full((2, 1), IGNORE), torch.zeros(2, 1, 8, 8).bool()
    batch = random_batch()._replace(targets=Targets(*nothing))
    losses = Objective(MODELS[name].fitted((8,)).with_masks().build(1, 2))(batch)
    sum(losses.values()).backward()
    assert losses["box"] == losses.get("mask", 0) == 0 and 0 < losses["class"] < 100


@pytest.mark.parametrize(("name", "millions"), [("effnetv2-fpn", 29.3), ("ghost-paper", 13.32)])
def test_paper_sizes(name, millions):
    assert count_parameters(MODELS[name].build(3, 14)) / 1e6 == pytest.approx(millions, rel=0.03)


def test_the_sizes_of_yolov7_and_of_the_swin_detector():
    with torch.device("meta"):
        yolov7 = MODELS["sshp-yolo"].without_parts(["elan-c", "asppcspc", "siou"]).build(3, 80)
        swin = MODELS["swin-cascade"].fitted((32,)).with_masks().build(3, 18)
    assert count_parameters(yolov7) / 1e6 == pytest.approx(37, rel=0.03)
    assert count_parameters(swin) / 1e6 == pytest.approx(91, rel=0.1)


def test_the_backbone_is_ghostnet_v2():
    ours = MODELS["ghost-paper"].build(3, 1).backbone
    reference = timm.create_model("ghostnetv2_100")
    through_stride_32 = count_parameters(torch.nn.Sequential(*(ours.stages[str(2**n)] for n in range(1, 6))))
    assert through_stride_32 == pytest.approx(count_parameters(reference.blocks[:-1]), rel=0.005)


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*_, **__):
        raise FileNotFoundError

    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", offline)
    with pytest.raises(EdgekitError, match=r"tf_efficientnetv2_b0.*--no-pretrained"):
        MODELS["effnetv2-fpn-s"].fitted((8,)).build(1, 2, pretrained=True)

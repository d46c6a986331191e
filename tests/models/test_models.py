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


@pytest.mark.parametrize(
    ("name", "levels"),
    [(name, levels) for name, spec in MODELS.items() for levels in ([spec.levels] if spec.levels else FOLLOWED)],
)
def test_every_parameter_gets_a_gradient(name, levels):
    model = MODELS[name].fitted(levels).build(1, 2)
    sum(Objective(model)(random_batch()).values()).backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


@pytest.mark.parametrize("name", ["ghost-pico", "ghost-paper"])
def test_images_without_boxes_train(name):
    batch = random_batch()._replace(targets=Targets(torch.zeros(2, 1, 4), torch.full((2, 1), IGNORE)))
    losses = Objective(MODELS[name].fitted((8,)).build(1, 2))(batch)
    assert losses["box"] == 0 and 0 < losses["class"] < 100


@pytest.mark.parametrize(("name", "millions"), [("effnetv2-fpn", 29.3), ("ghost-paper", 13.32)])
def test_paper_sizes(name, millions):
    assert count_parameters(MODELS[name].build(3, 14)) / 1e6 == pytest.approx(millions, rel=0.03)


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

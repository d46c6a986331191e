import pytest
import torch

from edgekit.anomaly import ANOMALY_MODELS
from edgekit.anomaly.tinynomaly import STEP, WINDOW
from edgekit.nn.assign import Targets
from edgekit.train.data.views import Batch
from tests.helpers import random_batch

SPEC = ANOMALY_MODELS["tinynomaly"]


def batch():
    masks = torch.zeros(2, 1, 128, 128, dtype=torch.bool)
    masks[0, 0, 70:80, 10:20] = True
    return Batch(random_batch().pixels, Targets(torch.zeros(2, 1, 4), torch.zeros(2, 1), masks))


@torch.no_grad()
def test_a_cell_scores_the_window_around_it():
    torch.manual_seed(0)
    model, pixels = SPEC.build(1, 1).train(), random_batch().pixels
    for _ in range(20):  # So that the norms let the signal through.
        model(pixels)
    top, left = (cell * STEP - STEP // 2 for cell in (1, 2))
    window = model.eval().shrunk(pixels[1:, top : top + WINDOW, left : left + WINDOW])
    distances = model(pixels).exp()
    assert distances.shape == (2, 1, 4, 4) and distances.std() > 0.01 * distances.mean()
    assert distances[1, 0, 1, 2].item() == pytest.approx(
        model.reconstruct(model.backbone(window)).distances.item(), rel=1e-4
    )


def test_each_side_of_the_contest_trains_only_itself():
    objective = SPEC.model_copy(update={"pixel_loss": 1}).build(1, 1).objective()
    reached = {}
    for name, loss in objective(batch()).items():
        names, parameters = zip(*objective.named_parameters(), strict=True)
        gradients = torch.autograd.grad(loss, parameters, retain_graph=True, allow_unused=True)
        reached[name] = {
            n.removeprefix("model.").split(".")[0] for n, g in zip(names, gradients, strict=True) if g is not None
        }
    generator = {"backbone", "neck"}
    assert reached == {
        "latent": generator | {"second_encoder"},
        "blemish": generator | {"second_encoder"},
        "pointing": {"backbone", "pointer"},
        "matching": generator,
        "pixel": generator,
        "discriminator": {"discriminator"},
    }


@pytest.mark.parametrize("blemished", [False, True])
def test_a_batch_of_one_kind_of_patch_has_finite_losses(blemished):
    given = batch()
    given.targets.masks.fill_(blemished)
    assert all(loss.isfinite() for loss in SPEC.build(1, 1).objective()(given).values())


def test_the_papers_form_has_only_its_losses():
    assert set(SPEC.without_parts(["blemishes"]).build(1, 1).objective()(batch())) == {
        "latent",
        "matching",
        "discriminator",
    }


def test_only_the_plain_form_has_the_papers_optimiser():
    plain, usual = (spec.build(1, 1).schedule for spec in (SPEC.without_parts(["blemishes"]), SPEC))
    assert (plain.optimiser, plain.learning_rate, usual) == ("adam", 1e-4, None)

import numpy as np
import pytest
import torch
from PIL import Image

from edgekit.compress.calibrate import calibrate
from edgekit.compress.int8 import add_quantizers
from edgekit.data import Dataset, Sample
from edgekit.pipeline.options import Options
from edgekit.pipeline.training_set import open_training_set
from edgekit.students import STUDENTS
from edgekit.train.objective import Objective
from edgekit.train.optimiser import make_optimisers
from edgekit.train.schedule import Schedule
from edgekit.train.whitening import whiten_stem

PICO = STUDENTS["ghost-pico"].fitted((8,))


def faint_textures():
    """Return crops of very different brightness, each with a texture of a few grey levels."""
    return (torch.linspace(40, 220, 16).view(-1, 1, 1, 1) + 3 * torch.randn(16, 32, 32, 1)).byte()


def share_of_texture(model, kernel, pixels):
    """Return how much of the variance of some filters' output lies within the crops, and not between them."""
    output = torch.nn.functional.conv2d(model.backbone.stem[0](pixels), kernel)
    return (output.var(dim=(2, 3)).mean(dim=0) / output.var(dim=(0, 2, 3))).mean()


@pytest.mark.parametrize("whitened", [False, True])
def test_whitened_filters_and_their_updates_respond_to_texture_and_not_to_brightness(whitened):
    torch.manual_seed(0)
    model, pixels = PICO.for_grey_photographs().build(1, 2), faint_textures()
    objective, kernel = Objective(model), model.backbone.stem[1].conv.weight
    if whitened:
        objective.whitening = whiten_stem(model, [pixels], fresh=True)
    before, kernel.grad = kernel.detach().clone(), torch.randn_like(kernel)
    _, muon = make_optimisers(objective, Schedule(learning_rate=0.01, weight_decay=0), torch.float32)
    for group in muon.param_groups:
        group["lr"] = 0.01
    muon.step()
    shares = [share_of_texture(model, filters, pixels) for filters in (before, kernel - before)]
    assert min(shares) > 0.8 if whitened else max(shares) < 0.3


def test_trained_weights_are_kept_and_blank_crops_do_no_harm():
    model = PICO.for_grey_photographs().build(1, 2)
    before = model.backbone.stem[1].conv.weight.clone()
    ((kernel, matrix),) = whiten_stem(model, [torch.zeros(2, 32, 32, 1, dtype=torch.uint8)], fresh=False).items()
    assert torch.equal(kernel, before) and matrix.isfinite().all()


def test_whitened_filters_survive_int8():
    torch.manual_seed(0)
    model, pixels = PICO.for_grey_photographs().build(1, 2), faint_textures()
    whiten_stem(model, [pixels], fresh=True)
    model.backbone.stem[1].norm.momentum = 1
    model(pixels)
    exact = model.eval().backbone.stem[:2](pixels)
    add_quantizers(model)
    plainly_rounded = model.backbone.stem[1].layer(model.backbone.stem[0](pixels))
    calibrate(model, [pixels])
    rounded = model.backbone.stem[1].layer(model.backbone.stem[0](pixels))
    assert (rounded - exact).norm() < 0.5 * (plainly_rounded - exact).norm()


@pytest.mark.parametrize(
    ("levels", "channels", "gamma"), [((60, 200), 1, True), ((0, 255), 1, False), ((60, 200), 3, False)]
)
def test_only_grey_photographs_get_the_square_root(tmp_path, levels, channels, gamma):
    rng, samples = np.random.default_rng(0), []
    for number in range(4):
        pixels = rng.choice(np.uint8(levels), (64, 64, channels)).squeeze() // (1 if number else 10)  # One is dark.
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
        samples.append(Sample(tmp_path / f"{number}.png", (64, 64), np.array([[8, 8, 30, 30]], "f"), np.array([0])))
    data = open_training_set(Dataset("yolo", tmp_path, ("dent",), {"train": samples}), Options(), hold_out=False)
    assert data.new_detector("ghost-pico", PICO).spec.gamma == gamma

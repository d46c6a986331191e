from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from edgekit.core.manifest import Symmetry
from edgekit.data import Sample
from edgekit.nn.frozen import FrozenEncoder
from edgekit.runtime.preprocess import Preprocessor
from edgekit.train.data import sampler, tokens
from edgekit.train.data.cache import ImageCache
from edgekit.train.data.sampler import CropSampler, InputSpec
from edgekit.train.data.tokens import TokenCache
from edgekit.train.data.views import View
from tests.helpers import manifest_for

WIDTH, HEIGHT = 500, 440


class MeanColour(FrozenEncoder):
    def __init__(self, token_side):
        super().__init__()
        self.token_side, self.calls = token_side, 0

    def forward(self, pixels):
        self.calls += 1
        grid = [round(side / self.token_side) for side in pixels.shape[1:3]]
        return F.adaptive_avg_pool2d(pixels.movedim(3, 1).float(), grid).movedim(1, 3)


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    monkeypatch.setattr(tokens, "best_device", lambda: torch.device("cpu"))


@pytest.fixture
def ramp(tmp_path):
    """A picture whose red and green tell each pixel's place."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    Image.fromarray(np.dstack([x // 2, y // 2, 0 * x + 128]).astype(np.uint8)).save(tmp_path / "ramp.png")
    return Sample(tmp_path / "ramp.png", (WIDTH, HEIGHT), np.float32([[240, 210, 260, 230]]), np.array([0]))


@pytest.fixture
def images():
    return ImageCache(Preprocessor.of(manifest_for().preprocessing.model_copy(update={"channels": 3})))


@pytest.mark.parametrize(("token_side", "multiple", "tilted"), [(16, 32, False), (21, 32, True), (16, 64, False)])
def test_tokens_follow_the_pixels_through_every_change_of_geometry(
    ramp, images, monkeypatch, token_side, multiple, tilted
):
    monkeypatch.setattr(sampler, "jitter_light", lambda _, pixels: pixels)
    for name, value in {"BOX_SHARE": 1, "BLEND_SHARE": 0, "TILT_SHARE": 1, "MIN_GOOD": 1}.items():
        monkeypatch.setattr(sampler, name, value)
    samples, cache = [ramp, Sample.without_boxes(ramp.image)][: 1 + tilted], TokenCache(images, 1, None)
    assert cache.fill(MeanColour(token_side), samples)
    crops = CropSampler(
        samples, images, InputSpec(multiple), symmetry=Symmetry(), seed=[0], device=torch.device("cpu"), tokens=cache
    )
    batch = crops(0).transformed(View(swap=True, flip_x=True))
    errors = (batch.tokens - MeanColour(16)(batch.pixels)).abs()[..., :2]
    assert errors.quantile(0.8) < 0.6  # That is about one pixel. A tilted crop's corners repeat its border.


def test_each_image_is_encoded_once(ramp, images):
    cache, encoder = TokenCache(images, None, 100), MeanColour(16)
    assert cache.fill(encoder, [ramp]) and cache.fill(encoder, [ramp]) and encoder.calls == 1


def test_a_short_budget_gets_coarser_tokens_and_then_no_cache(ramp, images):
    samples, encoder = [replace(ramp) for _ in range(1000)], MeanColour(16)
    assert [TokenCache(images, minutes, None).affordable_side(samples) for minutes in (60, 15)] == [16, 32]
    assert not TokenCache(images, 5, None).fill(encoder, samples) and not encoder.calls


def test_the_cache_is_bounded_however_long_the_budget(ramp, images):
    assert not TokenCache(images, 10**6, None).fill(MeanColour(16), [replace(ramp) for _ in range(4000)])

import numpy as np
import torch

from edgekit.nn.assign import IGNORE
from edgekit.train.data.mixing import mixed
from tests.helpers import random_batch, untrained


def test_tokens_are_mixed_as_their_pixels_are_and_the_other_crops_keep_their_labels():
    shades = torch.arange(0, 240, 80).repeat(8)[:, None, None, None]
    batch = random_batch(count=24)._replace(
        pixels=shades.expand(-1, 128, 128, 1).byte(), tokens=shades.expand(-1, 8, 8, 3)
    )
    new = mixed(np.random.default_rng(0), batch, 0.5)
    assert (new.pixels[:, ::16, ::16] - new.tokens).abs().max() <= 0.5
    changed = (new.pixels != batch.pixels).flatten(1).any(dim=1)
    assert 6 < changed.sum() < 18 and {len(each.unique()) for each in new.pixels[changed]} == {1, 2}
    assert (new.targets.labels[changed] == IGNORE).all()
    assert torch.equal(new.targets.boxes[~changed], batch.targets.boxes[~changed])


def test_a_mixed_crop_is_not_learned_as_background():
    model, batch = untrained("ghost-pico").model, mixed(np.random.default_rng(0), random_batch(), 1)
    assert sum(model.criterion(model(batch.pixels), batch.targets).values()) == 0

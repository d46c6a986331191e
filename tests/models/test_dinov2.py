import pytest
import torch

from edgekit.teachers import dinov2
from tests.helpers import random_batch, untrained


@pytest.fixture(scope="module")
def model():
    return untrained("dinov2-s", layers=(1,)).model


def test_given_tokens_stand_in_for_the_encoder(model):
    pixels = random_batch().pixels
    tokens = model.frozen(pixels)
    live, given, other = (model(pixels, *more).logits[8] for more in ((), (tokens,), (tokens.flip(0),)))
    assert torch.allclose(live, given, atol=1e-5) and not torch.allclose(live, other, atol=1e-3)


def test_a_large_image_is_encoded_in_windows(model, monkeypatch):
    monkeypatch.setattr(dinov2, "WINDOW", 5)
    pixels = random_batch().pixels[:, :64]
    changed = pixels.clone()
    changed[:, :, 80:] = 0
    before, after = model.frozen(pixels), model.frozen(changed)
    assert before.shape == (2, 4, 8, 384)
    assert torch.equal(before[:, :, :4], after[:, :, :4]) and not torch.equal(before[:, :, 4], after[:, :, 4])


@pytest.mark.parametrize("channels", [1, 3])
def test_the_encoder_sees_the_board_and_not_its_golden_board(model, channels):
    board, golden = (image[None].repeat(1, 1, 1, channels) for image in random_batch(64).pixels)
    assert torch.equal(model.frozen(torch.cat([board, golden], dim=3)), model.frozen(board))

import json

import pytest
import torch

from edgekit import EdgekitError
from edgekit.checkpoint import Checkpoint
from tests.helpers import random_batch, untrained


@pytest.fixture
def folder(tmp_path):
    untrained("ghost-pico").save(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["ghost-nano", "effnetv2-fpn-s"])
def test_round_trip(tmp_path, name):
    before = untrained(name, levels=(8, 16, 32)).save(tmp_path)
    after, pixels = Checkpoint.load(tmp_path), random_batch().pixels
    assert after.manifest == before.manifest
    assert torch.equal(after.model(pixels).logits[32], before.model(pixels).logits[32])


def test_a_checkpoint_outlives_a_change_to_the_size_table(folder, monkeypatch):
    from edgekit.checkpoint import MODELS

    monkeypatch.setitem(MODELS, "ghost-pico", MODELS["ghost-small"])
    assert Checkpoint.load(folder).spec.neck == 32


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2, "novelty": 1}, "format 2.*upgrade"),
        ({"classes": []}, "damaged manifest: classes"),
        ({"classes": ["one"]}, "does not describe its weights"),
        ({"weights_sha256": "0"}, "weights.safetensors is damaged"),
    ],
)
def test_damage_is_named(folder, change, message):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(EdgekitError, match=message):
        Checkpoint.load(folder)

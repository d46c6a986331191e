import cv2
import numpy as np
import pytest

from edgekit.synth.artwork import COPPER, OTHER, artwork_of, copper_shade, shades_of, trace_width
from edgekit.synth.blemishes import blemished
from edgekit.synth.boards import draw_copper, photograph
from edgekit.synth.defects import KINDS, Style, plan_defects
from edgekit.synth.painting import painted


def scan(copper):
    """As DeepPCB's are: copper is black."""
    return np.where(copper, 0, 255).astype(np.uint8)[..., None]


def pieces(mask):
    return cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)[0] - 1


@pytest.mark.parametrize("seed", range(4))
def test_a_box_is_exactly_what_changed_plus_the_margin(seed):
    rng = np.random.default_rng(seed)
    good = scan(draw_copper(rng, 320))
    artwork = artwork_of(shades_of(good), "dark")
    defects = plan_defects(artwork, KINDS, Style(trace=9, margin=5), rng)
    change = (painted(good, artwork, defects, rng).astype(int) - good)[..., 0]
    assert len(defects) >= 5
    for defect in defects:
        x1, y1, x2, y2 = defect.box.astype(int)
        own = change[y1:y2, x1:x2]
        assert cv2.boundingRect((own != 0).view(np.uint8)) == (5, 5, x2 - x1 - 10, y2 - y1 - 10)
        assert set(own[own != 0]) == {-255 if defect.kind in ("short", "spur", "copper", "missing-hole") else 255}
        own[:] = 0
    assert not change.any()


@pytest.mark.parametrize(
    ("kind", "nets", "gaps"),
    [("open", 1, -1), ("short", -1, 1), ("mousebite", 0, 0), ("spur", 0, 0), ("copper", 1, 0), ("pin-hole", 0, 1)],
)
def test_each_kind_does_to_the_circuit_what_its_name_says(kind, nets, gaps):
    copper = np.broadcast_to(np.arange(200) % 44 < 22, (200, 200))
    artwork, rng = artwork_of(copper.astype(np.uint8), "light"), np.random.default_rng(0)
    for _ in range(8):
        (defect,) = plan_defects(artwork, [kind], Style(trace=9, margin=5, jitter=0.2), rng)
        after = copper.copy()
        after[defect.mark.window][defect.mark.covered] = defect.material
        assert (pieces(after) - pieces(copper), pieces(~after) - pieces(~copper)) == (nets, gaps)


def test_a_photograph_gives_its_copper_and_nothing_is_painted_on_its_print():
    rng = np.random.default_rng(0)
    copper = draw_copper(rng, 320)
    pixels = photograph(copper, rng)
    pixels[:24] = 255
    shades = shades_of(pixels)
    artwork = artwork_of(shades, copper_shade([shades]))
    assert np.mean((artwork.materials[30:] == COPPER) == copper[30:]) > 0.98 and (artwork.materials[:20] == OTHER).all()
    assert 7 <= trace_width([artwork]) <= 11
    defects = plan_defects(artwork, KINDS * 3, Style(trace=9, margin=0), rng)
    after = painted(pixels, artwork, defects, rng)
    assert {defect.kind for defect in defects} == set(KINDS) and (after[:22] == 255).all()
    for defect in defects:
        colour = np.median(after[defect.mark.window][defect.mark.covered], axis=0)
        assert (colour[0] > 110) == (defect.material == COPPER)


def test_the_shade_of_copper_is_told_or_left_open():
    copper = draw_copper(np.random.default_rng(0), 320)
    stripes = np.broadcast_to(np.arange(200) % 40 < 20, (200, 200))
    assert [copper_shade([shades_of(scan(each))]) for each in (copper, ~copper, stripes)] == ["dark", "light", None]


def test_blemishes_are_masked_and_keep_a_scan_black_and_white():
    rng = np.random.default_rng(0)
    good = scan(draw_copper(rng, 128))
    after, mask = blemished(good, 3, rng)
    assert mask.sum() > 30 and set(np.unique(after)) == {0, 255}
    assert mask[(after != good)[..., 0]].mean() > 0.95

import numpy as np
import pytest

from edgekit.synth.boards import draw_copper
from edgekit.synth.defects import PAINTERS, paint_defects


@pytest.mark.parametrize("seed", range(5))
def test_every_change_is_boxed_and_adds_or_removes_copper_as_its_kind_says(seed):
    rng = np.random.default_rng(seed)
    good, pads = draw_copper(rng, 320)
    faulty = good.copy()
    defects = paint_defects(faulty, pads, rng, 8)
    change = faulty.astype(int) - good
    assert defects
    for kind, (x1, y1, x2, y2) in defects:
        assert np.sign(change[y1:y2, x1:x2].sum()) == (1 if kind in ("short", "spur", "copper") else -1)
        change[y1:y2, x1:x2] = 0
    assert not change.any()


def test_all_six_kinds_occur():
    rng = np.random.default_rng(0)
    assert {kind for _ in range(8) for kind, _ in paint_defects(*draw_copper(rng, 320), rng, 8)} == set(PAINTERS)

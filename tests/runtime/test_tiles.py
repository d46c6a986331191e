from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edgekit
from edgekit.core.boxes import iou
from edgekit.core.images import round_up
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.runner import Limits
from edgekit.runtime.tiles import spans
from edgekit.synth.generate import generate_board


@pytest.fixture(scope="module")
def large_board():
    return generate_board(np.random.default_rng(1), 800)[0]


@given(
    length=st.integers(1, 9000), longest=st.integers(2, 130), multiple=st.sampled_from([16, 32]), fixed=st.booleans()
)
def test_tiles_cover_an_axis_on_the_grid_and_within_the_limits(length, longest, multiple, fixed):
    longest, whole = longest * multiple, round_up(length, multiple)
    tiles = spans(length, longest * fixed, longest, multiple)
    (side,) = {tile.stop - tile.start for tile in tiles}
    assert (tiles[0].start, tiles[-1].stop) == (0, whole)
    assert side == min(longest, whole) if fixed else side <= longest
    for tile, after in pairwise(tiles):
        assert after.start % multiple == 0 and tile.last == after.first
        assert tile.stop - after.start >= 2 * multiple * min(6, longest // multiple // 4)


@settings(max_examples=8)
@given(corner=st.tuples(*[st.integers(0, 250)] * 2), side=st.integers(24, 32), batch=st.integers(1, 3))
def test_tiled_and_whole_predictions_agree(float_onnx, large_board, corner, side, batch):
    image, model = large_board[corner[0] :, corner[1] :], edgekit.load(float_onnx, threads=1)
    whole = model.predict(image, min_score=0.3)
    tiled = Predictor(model.runner, model.manifest, Limits(batch, largest=(16 * side,) * 2)).predict(
        image, min_score=0.3
    )
    assert len(tiled) == len(whole) > 5
    assert (iou(whole.boxes[:, None], tiled.boxes) * (whole.labels[:, None] == tiled.labels)).max(axis=1).min() > 0.85
    assert np.allclose(tiled.scores, whole.scores, atol=0.01)

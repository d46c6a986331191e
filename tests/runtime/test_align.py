import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from edgekit import EdgekitError
from edgekit.core.images import to_pixels
from edgekit.runtime import align
from edgekit.runtime.preprocess import Preprocessor
from tests.helpers import by_camera, good_board

BOARD = good_board(side=700)[:601]


@settings(max_examples=12)
@example(x=13, y=0, degrees=-2, channels=1)
@given(x=st.floats(-15, 15), y=st.floats(-15, 15), degrees=st.floats(-3, 3), channels=st.sampled_from([1, 3]))
def test_a_golden_board_is_laid_to_a_fraction_of_a_pixel_and_in_the_same_light(x, y, degrees, channels):
    picture, matrix = by_camera(to_pixels(BOARD, channels), x, y, degrees)
    frame = Preprocessor(channels, aligns=True)(picture, BOARD)
    assert np.abs(align.moved(np.array([(0, 0), (700, 600)]), frame.alignment.matrix - matrix)).max() < 0.25
    image, golden = np.split(frame.pixels.astype(float), 2, axis=2)
    assert np.array_equal(image, picture) and np.abs(image - golden).mean() < 3.5


def test_a_defect_is_not_evened_out():
    picture, _ = by_camera(BOARD)
    picture[300:320, 300:320] = 255
    pixels = Preprocessor(3, aligns=True)(picture, BOARD).pixels
    assert pixels[300:320, 300:320, 5].max() < 130


def test_a_thresholded_golden_board_gains_no_greys():
    plain = np.where(to_pixels(BOARD, 1) > 110, 255, 0).astype(np.uint8)
    image, golden = Preprocessor(1, aligns=True)(np.roll(plain, (3, -5), (0, 1)), plain).pixels.T
    assert np.array_equal(image, golden)


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (good_board(1, 700)[:601], "another board"),
        (BOARD[::-1, ::-1], "another board"),
        (np.zeros_like(BOARD), "another board"),
        (BOARD[:, 120:], r"only 8\d% of the board"),
        (BOARD // 3, "0.3. times as bright"),
        (BOARD.repeat(2, 0).repeat(2, 1), "differ in scale.*1400×1202"),
        (BOARD[:9, :600], "too small"),
    ],
)
def test_what_cannot_be_compared_is_refused(picture, cause):
    with pytest.raises(EdgekitError, match=f"does not match its golden board.*{cause}"):
        Preprocessor(3, aligns=True)(picture, BOARD)


def test_a_golden_board_is_prepared_once_and_again_when_it_changes(tmp_path, monkeypatch):
    prepared, make = [], align.Golden
    monkeypatch.setattr(align, "Golden", lambda *given: prepared.append(1) or make(*given))
    preprocessor, file = Preprocessor(3, aligns=True), tmp_path / "golden.png"
    for design in (0, 1):
        Image.fromarray(good_board(design)).save(file)
        for _ in range(2):
            preprocessor(good_board(design), file)
    assert len(prepared) == 2

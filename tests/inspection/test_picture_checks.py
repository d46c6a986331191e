import cv2
import numpy as np
import pytest
from PIL import Image

import edgekit
from edgekit.data import Sample
from edgekit.inspection.picture_range import WIDE_LIGHT, joined, range_of
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.preprocess import Preprocessor
from tests.helpers import by_camera, good_board, manifest_for

BOARD = good_board(99, 256)
GRAIN = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(256, 256)), (0, 0), 2)[..., None]


class Blind:
    def run(self, pixels):
        return [np.ones((1, 1, 4), "f"), np.zeros((1, 1, 2), "f")]


def range_for(pictures, folder):
    for number, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return range_of(list(map(Sample.without_boxes, sorted(folder.iterdir()))), Preprocessor(3), WIDE_LIGHT)


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    return range_for([good_board(design, 256) for design in range(40)], tmp_path_factory.mktemp("boards"))


def judged(pixels, pictures=None, golden=None):
    manifest = manifest_for(pictures=pictures)
    manifest = manifest.changed(preprocessing=manifest.preprocessing.model_copy(update={"channels": 3}))
    return edgekit.Inspector(Predictor(Blind(), manifest), golden).inspect(pixels.clip(0, 255).astype(np.uint8))


def covered(share):
    return np.where(np.arange(256)[:, None, None] < 256 * share, 150, BOARD)


SPOILED = {
    "blurred": (cv2.GaussianBlur(BOARD, (0, 0), 3), "out of focus"),
    "blurred and noisy": (by_camera(cv2.GaussianBlur(BOARD, (0, 0), 3), 0, 0, 0, (1, 1))[0], "out of focus"),
    "smeared": (cv2.blur(BOARD, (11, 1)), "smeared"),
    "dim": (BOARD * 0.4, "dark|as bright"),
    "hazy": (BOARD * 0.3 + 90, "low in contrast"),
    "glaring": (BOARD + 150.0, "glare|as bright"),
    "grey": (BOARD.mean(axis=2, keepdims=True).repeat(3, axis=2), "grey"),
    "swapped": (BOARD[..., ::-1], "BGR"),
    "covered": (covered(0.4), "covered|colour"),
    "belt": (BOARD.mean(axis=(0, 1)) * (1.5 + 3 * GRAIN), "."),
}


@pytest.mark.parametrize("name", SPOILED)
@pytest.mark.parametrize("standard", ["training", "golden"])
def test_a_spoiled_picture_gets_no_pass_and_the_reason_names_the_fault(known, name, standard):
    pixels, fault = SPOILED[name]
    result = judged(pixels, known) if standard == "training" else judged(pixels, golden=BOARD)
    assert result.verdict in ("REVIEW", "ERROR")
    assert any(word in result.reason for word in (*fault.split("|"), "does not match")) or fault == "."


def test_new_boards_from_the_same_camera_pass(known):
    for design in range(100, 120):
        board = good_board(design, 256)
        assert judged(by_camera(board)[0], known).reason == "nothing found"
        assert judged(by_camera(board)[0], known, golden=board).reason == "nothing found"
    assert judged(BOARD * 0.8, known, golden=BOARD).verdict == "PASS"


def test_a_model_with_no_record_of_its_pictures_still_stops_the_worst():
    reasons = [
        judged(pixels).reason for pixels in (BOARD, cv2.GaussianBlur(BOARD, (0, 0), 4), BOARD * 0.3, SPOILED["grey"][0])
    ]
    assert all(word in reason for word, reason in zip(("nothing", "focus", "dark", "grey"), reasons, strict=True))


def test_a_black_and_white_golden_board_has_the_light_limit_too():
    board = np.where(BOARD[..., :1] > BOARD[..., 0].mean(), 255, 0).astype(np.uint8)
    judge = edgekit.Inspector(Predictor(Blind(), manifest_for()), board)
    results = judge.inspect([(board * gain).astype(np.uint8) for gain in (0.9, 0.7, 0.4)])
    assert [each.verdict for each in results] == ["PASS", "REVIEW", "ERROR"]


def test_a_small_cover_is_seen_against_the_golden_board_unless_it_is_ignored():
    pixels = BOARD.copy()
    pixels[:96, :96] = BOARD.mean(axis=(0, 1))
    for ignore, verdict in (((), "REVIEW"), (["0,0,100,100"], "PASS")):
        assert (
            edgekit.Inspector(Predictor(Blind(), manifest_for()), BOARD, ignore=ignore).inspect(pixels).verdict
            == verdict
        )


def test_a_range_can_be_widened(known, tmp_path):
    dim = (BOARD * 0.4).astype(np.uint8)
    assert judged(dim, known).verdict == "REVIEW"
    assert [judged(each, joined(known, range_for([dim], tmp_path))).verdict for each in (dim, BOARD)] == ["PASS"] * 2

import numpy as np
import pytest
from PIL import Image

import edgekit
from edgekit.inspection import golden_findings
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.runner import Limits
from tests.helpers import by_camera, good_board, manifest_for

BOARD = good_board(side=256)
NOISE = np.random.default_rng(0).normal(size=(256, 256))


class Finds:
    """A network that always reports one box, around (100, 100)."""

    def __init__(self, score):
        self.score = score

    def run(self, pixels):
        return [np.array([[[95, 95, 105, 105]]], "f"), np.array([[[0, self.score]]], "f")]


def inspector(score=0.0, **options):
    return edgekit.Inspector(Predictor(Finds(score), manifest_for()), **options)


@pytest.mark.parametrize(("score", "verdict"), [(0.2, "PASS"), (0.4, "REVIEW"), (0.6, "FAIL"), (np.nan, "ERROR")])
def test_the_verdict_follows_the_surest_finding(score, verdict):
    assert inspector(score).inspect(BOARD).verdict == verdict


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (0 * NOISE, "black"),
        (8 + 2 * NOISE, "black"),
        (BOARD // 10, "too dark"),
        (255 + 0 * NOISE, "blank"),
        (np.linspace(60, 200, 256) + NOISE, "blank"),
        (120 + 8 * NOISE, "noise"),
        (128 + 70 * NOISE, "noise"),
        (BOARD[:5], "only 256×5"),
    ],
)
def test_a_frame_with_no_board_never_passes(frame, cause):
    result = inspector().inspect(frame.clip(0, 255).astype(np.uint8))
    assert result.verdict == "ERROR" and cause in result.reason


def test_a_model_that_has_not_learned_passes_nothing():
    model = Predictor(Finds(0.0), manifest_for(not_learned="it found only 0%"))
    result = edgekit.Inspector(model).inspect(BOARD)
    assert result.verdict == "REVIEW" and "has not learned" in result.reason and "only 0%" in result.reason


def test_the_callers_model_keeps_its_scale():
    model = Predictor(Finds(0.9), manifest_for())
    assert edgekit.Inspector(model, scale=1.6).inspect(BOARD).found.boxes[0, 0] == 152
    assert model.predict(BOARD).boxes[0, 0] == 95


def test_every_kind_of_image_is_taken_alone_or_in_a_list(tmp_path):
    picture = Image.fromarray(BOARD)
    picture.save(path := tmp_path / "board.png")
    kinds = [path, str(path), path.read_bytes(), picture, Image.open(path), BOARD]
    judge, model = inspector(0.9), Predictor(Finds(0.9), manifest_for())
    assert [each.verdict for each in judge.inspect([*kinds, b"no image"])] == ["FAIL"] * 6 + ["ERROR"]
    assert [found.counts() for found in model.predict(kinds)] == [{"b": 1}] * 6
    assert all(found.draw().width == 256 for found in (model.predict(kinds[2]), judge.inspect(picture).found))
    for stranger in (None, 3, {"image": path}, [[path]]):
        for call in (judge.inspect, model.predict):
            with pytest.raises(edgekit.EdgekitError, match="expected a path"):
                call(stranger)


def test_a_list_goes_through_the_network_in_batches():
    class Brightness:
        batches = []

        def run(self, pixels):
            self.batches.append(len(pixels))
            return [np.tile(np.float32([1, 1, 9, 9]), (len(pixels), 1, 1)), pixels[:, :1, 0, [0, 0]] / np.float32(255)]

    images = [np.full((32, 32 if shade < 250 else 48), shade, np.uint8) for shade in (100, 150, 200, 210, 255)]
    found = Predictor(Brightness(), manifest_for(), Limits(batch=3)).predict(images)
    assert [round(each.scores[0] * 255) for each in found] == [100, 150, 200, 210, 255]
    assert Brightness.batches == [3, 1, 1]


def test_a_long_strip_aligns_with_its_golden_board():
    strip = np.vstack([good_board(design, 320) for design in range(8)] * 5)
    assert inspector(golden=strip, scale=1).inspect(np.roll(strip, 3, axis=0)).verdict == "PASS"


def test_what_a_library_raises_is_an_error_too():
    assert inspector("not a number").inspect(BOARD)[:2] == (
        "ERROR",
        "the array: ValueError: could not convert string to float: 'not a number'",
    )


def test_the_wrong_board_is_an_error_even_for_a_model_without_golden_boards():
    judge = inspector(golden=BOARD)
    assert [judge.inspect(each).verdict for each in (by_camera(BOARD)[0], good_board(1, 256))] == ["PASS", "ERROR"]


def test_a_doubtful_size_passes_only_once_the_scale_is_given():
    large = np.tile(BOARD, (2, 2, 1))
    assert [inspector(scale=scale).inspect(large).verdict for scale in (None, 1)] == ["REVIEW", "PASS"]


def test_ignore_regions_follow_the_board(tmp_path, monkeypatch):
    monkeypatch.setattr(golden_findings, "_also_in", lambda _, found: np.zeros(len(found), bool))
    moved, _ = by_camera(BOARD, x=9, y=0, degrees=0)
    Image.fromarray(BOARD).save(tmp_path / "golden.png")
    assert inspector(0.9, ignore=["96,96,104,104"]).inspect(moved).verdict == "PASS"
    judge = inspector(0.9, golden=tmp_path / "golden.png", ignore=[(96, 96, 104, 104)])
    assert judge.inspect(moved).verdict == "FAIL"
    for text, verdict in [("\ufeff0,0,5,5\r\n87 96 95 104\r\n", "PASS"), ("95,96,87,104", "ERROR")]:
        (tmp_path / "golden.ignore").write_text(text, "utf-8")
        assert judge.inspect(moved).verdict == verdict


def test_the_line_between_review_and_fail_is_the_models_own():
    verdicts = [
        edgekit.Inspector(Predictor(Finds(0.6), manifest_for(fail_score=line))).inspect(BOARD).verdict
        for line in (0.55, 0.65)
    ]
    assert verdicts == ["FAIL", "REVIEW"]


class FindsMarks:
    """A network that reports each of two places where the picture is white."""

    def run(self, pixels):
        marked = [pixels[0, at, at].min() > 200 for at in (60, 180)]
        return [
            np.array([[[at - 5, at - 5, at + 5, at + 5] for at in (60, 180)]], "f"),
            np.outer(marked, [0, 0.9])[None],
        ]


def marked(*places):
    board = BOARD.clip(0, 180)
    for at in places:
        board[at - 4 : at + 5, at - 4 : at + 5] = 255
    return board


@pytest.mark.parametrize(
    ("board", "golden", "verdict", "lefts"),
    [
        ([60], [60], "PASS", []),
        ([60, 180], [60], "FAIL", [175]),
        ([60], [], "FAIL", [55]),
        ([60], [60, 180], "REVIEW", []),
    ],
)
def test_only_what_differs_from_the_golden_board_counts(board, golden, verdict, lefts):
    result = edgekit.Inspector(Predictor(FindsMarks(), manifest_for()), marked(*golden)).inspect(marked(*board))
    assert (result.verdict, result.found.boxes[:, 0].tolist()) == (verdict, lefts)

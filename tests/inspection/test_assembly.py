import json

import cv2
import numpy as np
import pytest
from PIL import Image

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.core.boxes import Detections
from edgekit.inspection.parts import as_table, parts_of, read_parts
from edgekit.runtime.predictor import Predictor
from tests.helpers import by_camera, good_board, manifest_for, write

BARE = good_board(side=320)
CLASSES = ("=diode", "ic", "bridge")
PLACES = [(60, 60), (110, 60), (200, 150)]  # The first two are alike, and side by side.
COLOURS = (20, 20, 140), (150, 20, 20), (0, 200, 200)  # By which the detector below knows each class.


def body(label):
    """Return a part with a mark at one end."""
    pixels = np.full((24, 36, 3), COLOURS[label], np.uint8)
    pixels[4:20, 4:10] = 235 if label == 0 else COLOURS[label]
    pixels[3:9, 14:30] = 235 if label == 1 else COLOURS[label]
    return pixels


def assembled(*parts):
    board = BARE.copy()
    for (x, y), pixels in parts:
        board[y : y + len(pixels), x : x + pixels.shape[1]] = pixels
    return board


PARTS = list(zip(PLACES, map(body, (0, 0, 1)), strict=True))
GOLDEN = assembled(*PARTS)
LISTED = Detections(np.float32([[x, y, x + 36, y + 24] for x, y in PLACES]), np.ones(3), np.array([0, 0, 1]), CLASSES)


class ByColour:
    def run(self, pixels):
        boxes, scores = [[0, 0, 1, 1]], [np.zeros(3)]
        for label, colour in enumerate(COLOURS):
            mask = np.uint8(np.abs(pixels[0].astype(int) - colour).max(axis=2) < 30)
            for x, y, width, height, count in cv2.connectedComponentsWithStats(mask)[2][1:]:
                if count > 300:
                    boxes.append([x, y, x + width, y + height])
                    scores.append(0.9 * np.eye(3)[label])
        return [np.float32([boxes]), np.float32([scores])]


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "parts.csv").write_bytes(as_table(parts_of(LISTED)))
    return tmp_path / "parts.csv"


def judged(board, listed, classes=CLASSES, **options):
    manifest = manifest_for(classes)
    manifest = manifest.changed(preprocessing=manifest.preprocessing.model_copy(update={"channels": 3}))
    inspector = edgekit.Inspector(Predictor(ByColour(), manifest), GOLDEN, parts=listed, scale=1, **options)
    return inspector.inspect(by_camera(board, light=(1, 1))[0])


def faults(result):
    return [(each["name"], each["fault"]) for each in result.parts["faults"]]


def test_a_complete_board_passes_even_if_a_part_is_slightly_off(listed):
    result = judged(assembled(*PARTS[:2], ((203, 152), body(1))), listed)
    assert (result.verdict, result.reason, len(result.found)) == ("PASS", "all 3 parts are in place", 0)


@pytest.mark.parametrize(
    ("parts", "name", "fault", "reason"),
    [
        (PARTS[1:], "=diode 1", "missing", "1 missing part (=diode 1)"),
        ([*PARTS[:2], ((214, 150), body(1))], "ic 1", "shifted", "1 shifted part (ic 1: 14 pixels)"),
        ([*PARTS[:2], ((200, 150), np.rot90(body(1), 2))], "ic 1", "turned", "1 turned part (ic 1: 180°)"),
        ([*PARTS[:2], ((206, 144), np.rot90(body(1)))], "ic 1", "turned", "1 turned part (ic 1: 90°)"),
        ([*PARTS[:2], ((200, 150), body(0))], "ic 1", "wrong class", "1 wrong part (ic 1: =diode in its place)"),
        ([*PARTS, ((80, 220), body(1))], None, "extra", "1 extra part (ic)"),
        ([*PARTS, ((80, 220), body(2))], None, "extra", "1 extra part (bridge)"),
    ],
)
def test_each_fault_is_named_and_gets_one_box(parts, name, fault, reason, listed):
    result = judged(assembled(*parts), listed)
    assert result.verdict == "FAIL" and faults(result) == [(name, fault)] and len(result.found) == 1
    assert f"found {reason}" in result.reason and result.parts["counts"][fault] == 1


def test_several_faults_are_counted(listed):
    assert "found 2 missing parts (=diode 1, =diode 2)" in judged(assembled(PARTS[2]), listed).reason


def test_a_model_that_knows_no_parts_still_reports_its_own_defects(listed):
    result = judged(assembled(*PARTS[1:], ((80, 220), body(2))), listed, classes=("a", "b", "bridge"))
    assert result.found.names == ["bridge", "missing part"] and faults(result) == [("=diode 1", "missing")]


def test_edited_tolerances_hold(listed):
    write(listed, listed.read_text("utf-8-sig").replace(",6,15,yes", ",20,15,no"))
    assert judged(assembled(*PARTS[:2], ((214, 150), np.rot90(body(1), 2))), listed).verdict == "PASS"


def test_a_part_that_is_out_of_view_keeps_a_board_from_passing(listed):
    write(listed, listed.read_text("utf-8-sig") + "J1,ic,314,100,320,130,3,15,yes,0.8\n")
    result = judged(GOLDEN, listed)
    assert result.verdict == "REVIEW" and result.reason == "J1 is out of view"


def test_the_list_survives_a_spreadsheet(listed):
    text, wanted = listed.read_text("utf-8-sig"), read_parts(listed)
    assert "\n'=diode 1," in text and wanted == parts_of(LISTED)
    german = [
        f"{line.replace(',', ';').replace('0.8', '0,8').replace('yes', 'TRUE')};note" for line in text.splitlines()
    ]
    assert read_parts(write(listed, "\r\n".join([*german, ";;;"]))) == wanted
    assert read_parts(write(listed, text.replace(",ic,", ",IC,")), CLASSES) == wanted


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("diode 2", "diode 1", "row 3: the name '=diode 1' is used twice"),
        ("200,150", "300,150", "row 4: .*x2 and y2"),
        ("yes", "maybe", "row 2: polarised"),
        ("max_shift", "shift", "one column headed max_shift"),
        ("200,150,236", "400,150,436", "ic 1 lies outside the golden board"),
    ],
)
def test_a_bad_list_is_refused(old, new, cause, listed):
    with pytest.raises(EdgekitError, match=rf"parts\.csv.*{cause}"):
        judged(GOLDEN, write(listed, listed.read_text("utf-8-sig").replace(old, new)))


def test_a_list_needs_its_golden_board_and_must_lie_in_the_region(listed):
    with pytest.raises(EdgekitError, match="give the one golden board"):
        edgekit.Inspector(Predictor(ByColour(), manifest_for()), parts=listed)
    with pytest.raises(EdgekitError, match="ic 1 lies outside the region"):
        judged(GOLDEN, listed, region="0,0 190,0 190,300 0,300")


def test_an_object_with_two_classes_is_listed_once():
    twice = Detections(LISTED.boxes[[0, 0]], np.array([0.5, 0.9]), np.array([0, 1]), CLASSES)
    assert [part.name for part in parts_of(twice)] == ["ic 1"]


def test_from_labels_to_records(cli, float_onnx, tmp_path):
    golden, board, file = tmp_path / "data/golden.png", tmp_path / "board.png", tmp_path / "parts.csv"
    write(tmp_path / "data/classes.txt", "diode\nic")
    write(golden.with_suffix(".txt"), f"1 {218 / 320} {162 / 320} {36 / 320} {24 / 320}")
    Image.fromarray(GOLDEN).save(golden)
    Image.fromarray(assembled(*PARTS[:2])).save(board)
    assert json.loads(cli("parts", golden, "--labels", golden.parent, "--out", file, "--json")[1])["per_class"] == {
        "ic": 1
    }
    assert "already exists" in cli("parts", golden, "--model", float_onnx, "--out", file)[2]
    assert "not among the labelled images" in cli("parts", board, "--labels", golden.parent, "--out", tmp_path / "x")[2]

    options = {"golden": golden, "parts": file, "out": tmp_path / "records"}
    (row,) = workflows.inspect(float_onnx, board, **options)
    assert row["verdict"] == "FAIL" and row["parts"]["faults"][0]["name"] == "ic 1"
    assert workflows.inspect(float_onnx, board, **options) == [row]
    write(file, file.read_text("utf-8-sig").replace("ic 1", "U7"))
    assert workflows.inspect(float_onnx, board, **options)[0]["parts"]["faults"][0]["name"] == "U7"

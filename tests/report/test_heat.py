import numpy as np
import pytest
from PIL import Image

from edgekit import EdgekitError, workflows
from edgekit.report.heat import heat_map, heat_sheet
from tests.helpers import RELEASED


def test_a_blob_peaks_at_its_box_with_its_score():
    boxes = np.array([[10, 40, 31, 51], [80, 0, 120, 20], [500, 500, 510, 510]], "f")
    heat = heat_map(boxes, np.array([0.8, 0.3, 0.9]), (100, 60))
    assert np.unravel_index(heat.argmax(), (60, 100)) == (45, 20)
    assert (heat.max(), heat[10, 99], heat[5, 5]) == pytest.approx((0.8, 0.3, 0), abs=0.01)


@pytest.mark.parametrize("colour", [(20, 120, 40), (90,)])
def test_only_the_panel_of_the_class_is_tinted_and_the_board_shows_through(colour):
    board = np.full((300, 300, len(colour)), colour, np.uint8)
    board[:, 150:] += 100
    sheet = heat_sheet(board, np.array([[120, 120, 180, 180]]), np.array([[0, 0.95]]), ["a", "b"])
    pixels = np.array(sheet).astype(int)
    top = np.flatnonzero((pixels[:, 0] == colour).all(axis=1))[0]
    first, second = pixels[top : top + 300, :300], pixels[top : top + 300, -300:]
    assert (first == board).all() and (second[:50] == board[:50]).all()
    assert second[150, 148, 0] - second[150, 148, 1] > 50
    assert (second[150, 151] - second[150, 148]).min() > 45


@pytest.mark.parametrize("shape", [(320, 65_600, 1), (65_600, 320, 3)])
def test_a_long_strip_fits_in_a_jpeg_and_keeps_its_detail(shape):
    sheet = heat_sheet(np.zeros(shape, np.uint8), np.array([[10, 10, 40, 40]]), np.ones((1, 1)), ["a"], cells=True)
    assert max(sheet.size) <= 65_500 and min(sheet.size) > 250


def test_predict_writes_a_sheet_and_replaces_no_other_file(cli, tmp_path):
    model, board = RELEASED / "model.onnx", RELEASED / "board.png"
    assert cli("predict", model, board, "--heat-maps", tmp_path)[0] == 0
    red, green, _ = np.array(Image.open(tmp_path / "board.png.heat.png"))[:-40].astype(int).transpose(2, 0, 1)
    assert (red - green > 80).any()
    (tmp_path / "board.png.heat.png").write_text("another picture")
    with pytest.raises(EdgekitError, match="already exists"):
        workflows.predict(model, board, heat_maps=tmp_path)

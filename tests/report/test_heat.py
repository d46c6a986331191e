import numpy as np
import pytest
from PIL import Image

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.report.heat import TITLE_HEIGHT, heat_map


def test_a_blob_peaks_at_its_box_with_its_score():
    boxes = np.array([[10, 40, 31, 51], [80, 0, 120, 20], [500, 500, 510, 510]], "f")
    heat = heat_map(boxes, np.array([0.8, 0.3, 0.9]), (100, 60))
    assert np.unravel_index(heat.argmax(), (60, 100)) == (45, 20)
    assert (heat.max(), heat[10, 99], heat[5, 5]) == pytest.approx((0.8, 0.3, 0), abs=0.01)


@pytest.mark.parametrize("model", ["student", "float_onnx"])
def test_predict_colours_each_detection_in_the_panel_of_its_class(model, board, cli, tmp_path, request):
    path = request.getfixturevalue(model)
    assert cli("predict", path, board, "--heat-maps", tmp_path)[0] == 0
    sheet = np.array(Image.open(tmp_path / f"{board.name}.heat.png")).astype(int)
    found = edgekit.load(path).predict(board)
    (row, column), (x1, y1, x2, y2) = divmod(found.labels[0], 3), found.boxes[0]
    panel = sheet[row * (128 + TITLE_HEIGHT) + TITLE_HEIGHT :, column * (sheet.shape[1] + 6) // 3 :]
    assert np.ptp(panel[int(y1 + y2) // 2, int(x1 + x2) // 2]) > 50
    (tmp_path / f"{board.name}.heat.png").write_text("another picture")
    with pytest.raises(EdgekitError, match="already exists"):
        workflows.predict(path, board, heat_maps=tmp_path)

import numpy as np
import pytest
from PIL import Image

import edgekit
from edgekit import EdgekitError
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.region import BoardRegion
from tests.helpers import FLOOR_REGION, manifest_for, on_floor


class FindsAt:
    def __init__(self, x, y):
        self.box = [x - 3, y - 3, x + 3, y + 3]

    def run(self, pixels):
        """It finds its defect only where a picture has a white spot."""
        x1, y1, x2, y2 = self.box
        return [np.float32([[self.box]]), np.float32([[[0, pixels[0, y1:y2, x1:x2].min() == 255]]])]


def judged(x, y, **options):
    picture = on_floor(2, 20, -15)
    picture[y - 3 : y + 3, x - 3 : x + 3] = 255
    return edgekit.Inspector(Predictor(FindsAt(x, y), manifest_for()), **options).inspect(picture)


def test_the_region_follows_the_board_over_another_floor():
    options = {"golden": on_floor(1), "region": FLOOR_REGION}
    assert [judged(x, 100, **options).verdict for x in (42, 170)] == ["PASS", "FAIL"]
    assert judged(42, 100, golden=on_floor(1)).verdict == "ERROR"


def test_without_a_golden_board_it_stays_in_place():
    assert [judged(x, 100, region=FLOOR_REGION).verdict for x in (42, 170)] == ["FAIL", "PASS"]


@pytest.mark.parametrize("white", [1, 255])
def test_a_mask_is_the_same_as_its_polygon(white, tmp_path):
    mask = np.zeros((192, 192), np.uint8)
    mask[32:161, 32:161] = white
    Image.fromarray(mask).save(file := tmp_path / "mask.png")
    for region in (file, str(file), FLOOR_REGION, [(32, 32), (160, 32), (160, 160), (32, 160)]):
        assert ((BoardRegion(region).mask((192, 192), 1) > 0) == (mask > 0)).all()
    with pytest.raises(EdgekitError, match=r"mask\.png has 192×192 pixels, but .* 200×192"):
        BoardRegion(file).mask((200, 192), 1)


@pytest.mark.parametrize(
    ("region", "cause"),
    [("1,2,30,40", "three or more corners"), ("0,0 .5,0 .5,.5", "less than 1%"), ("none.png", "No such file")],
)
def test_a_bad_region_is_refused(region, cause):
    with pytest.raises(EdgekitError, match=cause):
        BoardRegion(region).mask((192, 192), 1)

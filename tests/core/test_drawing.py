import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from edgekit import EdgekitError
from edgekit.core import fonts
from edgekit.core.boxes import Detection, Detections
from edgekit.core.drawing import class_colour
from edgekit.core.masks import Masks
from edgekit.data import Sample
from edgekit.report.contact_sheet import contact_sheet
from edgekit.report.heat import heat_sheet
from tests.helpers import save_image

GREY = np.full((200, 300), 90, np.uint8)


def detections(boxes, labels, classes=("open", "short", "spur"), image=GREY):
    scores = np.linspace(0.75, 0.5, len(labels), dtype="f")
    return Detections(np.array(boxes, "f").reshape(-1, 4), scores, np.array(labels, int), classes, image=image)


@pytest.fixture
def found():
    return detections([[20, 40, 50, 70], [150, 40, 180, 70], [20, 140, 50, 170]], [1, 0, 1])


def test_detections_iterate_index_and_count(found):
    assert found[0] == Detection((20, 40, 50, 70), 0.75, 1, "short")
    assert [each.name for each in found] == ["short", "open", "short"] and found[-1].score == 0.5
    assert found[1:].names == ["open", "short"] and found[found.scores > 0.6].names == ["short", "open"]
    assert found.counts() == {"short": 2, "open": 1} and found.counts()["spur"] == 0
    assert repr(found).splitlines()[:2] == [
        "Detections: 2 short, 1 open",
        "  Detection(box=(20.0, 40.0, 50.0, 70.0), score=0.75, label=1, name='short')",
    ]
    assert repr(found[:0]) == "Detections: none"


def test_detections_keep_their_image_or_ask_for_it(found):
    bare = replace(found, image=None)
    assert found[:1].image is GREY and found.followed_by(bare).image is GREY and bare.followed_by(found).image is GREY
    assert Image.open(io.BytesIO(found._repr_png_())).tobytes() == bare.draw(GREY).tobytes()
    assert bare._repr_png_() is None
    with pytest.raises(EdgekitError, match="do not hold their image"):
        bare.draw()


def test_each_class_has_its_own_colour_on_its_boxes_masks_and_legend(found):
    picture = found.draw()
    assert [picture.getpixel(point) for point in [(19, 55), (149, 55)]] == [class_colour(1), class_colour(0)]
    legend = {colour for _, colour in picture.crop((0, 200, *picture.size)).getcolors(10_000)}
    assert [class_colour(label) in legend for label in range(3)] == [True, True, False]
    assert len({class_colour(label) for label in range(100)}) == 100
    masked = replace(found, masks=Masks(np.ones((3, 4, 4), "f"), found.boxes, (300, 200))).draw()
    assert masked.getpixel((35, 55))[0] < 90 < masked.getpixel((165, 55))[0]


def test_a_box_as_large_as_the_image_is_still_seen():
    picture = detections([0, 0, 300, 200], [0]).draw()
    assert picture.getpixel((0, 100)) == picture.getpixel((299, 100)) == class_colour(0)


@pytest.mark.parametrize("rows", [1, 3, 12])
def test_nothing_is_drawn_over_small_parts_that_lie_close_together(rows):
    boxes = [[x, y, x + 6, y + 6] for x in range(30, 170, 14) for y in range(30, 30 + 14 * rows, 14)]
    pixels = np.array(detections(boxes, [0] * len(boxes)).draw())
    assert all((pixels[y1:y2, x1:x2] == 90).all() for x1, y1, x2, y2 in boxes)
    assert (pixels[:25] != 90).any() == (rows < 12)  # Labels go where there is room, and a crowd gets none.


@pytest.mark.parametrize("names", [("开路", "短路"), ("Обрыв", "Сдвиг"), ("ä", "ö"), ("\U0010fff0", "\U0010fff1")])
def test_classes_in_any_script_are_told_apart_in_every_picture(names, tmp_path):
    box, image = np.array([[20, 20, 50, 50]], "f"), save_image(tmp_path / "a.png")
    sample = replace(Sample.without_boxes(image), boxes=np.tile(box, (2, 1)), labels=np.arange(2))
    contact = np.array(contact_sheet([(sample, image)], names))
    assert not np.array_equal(*np.split(contact, 2))
    heat = np.array(heat_sheet(GREY.T[..., None], box, np.ones((1, 2)), names))
    assert not np.array_equal(heat[:24, :200], heat[:24, -200:])
    legends = [np.array(detections(box, [label], names).draw())[200:, 22:] for label in range(2)]
    assert not np.array_equal(*legends)


def test_a_name_is_kept_if_a_font_has_it_and_numbered_with_a_warning_if_not(capsys):
    assert fonts.legible_name("Lötbrücke Обрыв", 3) == "Lötbrücke Обрыв"
    assert fonts.legible_name("two\nlines", 3) == "class-3" and "class-3" in capsys.readouterr().err


@pytest.mark.parametrize("upright", [False, True])
def test_a_long_strip_is_shrunk_to_fit_in_a_jpeg_with_its_boxes(upright):
    strip, box = np.zeros((320, 65_600), np.uint8), [65_000, 100, 65_100, 200]
    strip[100:200, 65_000:65_100] = 90
    picture = detections(
        [100, 65_000, 200, 65_100] if upright else box, [0], image=strip.T if upright else strip
    ).draw()
    picture.save(io.BytesIO(), "jpeg")
    line = np.array(picture)[:, 140] if upright else np.array(picture)[140]
    inside = np.flatnonzero((line[:59_900] == 90).all(axis=1))
    assert class_colour(0) in map(tuple, line[inside[0] - 5 : inside[0]])

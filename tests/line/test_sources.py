import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from edgekit import EdgekitError, workflows
from edgekit.core.images import encode_image
from edgekit.line import hot_folder
from tests.helpers import good_board, write
from tests.line.stand_in import BOARD, FirstPixel, png, recorded, save, verdicts


@pytest.fixture
def watch(model, tmp_path, monkeypatch):
    """Return `run(*steps)`, which takes one step after each look at the folder. Looks are a second apart."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(hot_folder, "time", clock)
    (tmp_path / "hot").mkdir()

    def run(*steps, **options):
        left = [*steps, None, None]

        def wait(_):
            clock.now += 1
            if step := left.pop(0):
                step()

        stop = SimpleNamespace(is_set=lambda: not left, wait=wait)
        rows = workflows.inspect_each(model, tmp_path / "hot", watch=True, stop=stop, **options)
        return [(row["image"].rpartition("/")[2], row["verdict"]) for row in rows]

    return run


def test_a_file_is_judged_only_when_it_is_whole(watch, tmp_path):
    file, whole = tmp_path / "hot/a.png", png(True)
    steps = (lambda: file.write_bytes(whole[:900]), None, None, lambda: file.write_bytes(whole), None)
    assert watch(*steps) == [("a.png", "FAIL")]


def test_a_file_that_has_its_length_but_not_yet_its_content_is_waited_for(watch, tmp_path):
    file, pixels = tmp_path / "hot/a.bmp", BOARD.copy()
    pixels[0, 0] = 255  # A BMP file ends with its top row.
    whole = encode_image(Image.fromarray(pixels), "bmp")
    file.write_bytes(whole[:-5000] + bytes(5000))
    assert watch(None, None, lambda: file.write_bytes(whole), None) == [("a.bmp", "FAIL")]


def test_a_file_that_never_becomes_whole_or_vanishes_is_an_error_and_holds_up_no_other(watch, tmp_path):
    (tmp_path / "hot/a.png").write_bytes(png(False)[:900])
    write(tmp_path / "hot/notes.txt", "no board")
    gone = save(tmp_path / "hot/gone.png", False)
    rows = watch(gone.unlink, lambda: save(tmp_path / "hot/b.png", False), *[None] * 12)
    assert rows == [("gone.png", "ERROR"), ("b.png", "PASS"), ("a.png", "ERROR")]


def test_renamed_and_replaced_files_are_judged_once_each_also_after_a_restart(watch, tmp_path):
    hot, options = tmp_path / "hot", {"out": tmp_path / "hot/records", "golden": tmp_path / "hot/golden.png"}
    save(options["golden"], False)
    part = save(hot / "a.png.part", False, serial=1)
    steps = (None, None, lambda: part.rename(hot / "a.png"), None, lambda: save(hot / "a.png", True, serial=2), None)
    assert watch(*steps, **options) == [("a.png", "PASS"), ("a.png", "FAIL")]
    save(hot / "tray/b.png", False, serial=3)
    assert watch(None, **options) == [("b.png", "PASS")]


def test_a_folder_that_is_lost_ends_the_watch_with_an_error(watch, tmp_path):
    with pytest.raises(EdgekitError, match="cannot list"):
        watch((tmp_path / "hot").rmdir)


@pytest.fixture
def clip(tmp_path):
    """Ten frames a second, without loss. The third shows a defect, and the fifth repeats the fourth."""
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, (128, 128))
    for number, design in enumerate([0, 3, 0, 3, 3, *[0, 3] * 5]):
        frame = good_board(design, 128)
        frame[0, 0] = 255 * (number == 2)
        writer.write(frame[..., ::-1].copy())
    writer.release()
    return tmp_path / "clip.avi"


def test_each_frame_is_a_board_in_its_own_colours(cli, model, clip, tmp_path):
    status, out, _ = cli("inspect", model, clip, "--video", "--json", "--out", tmp_path / "out")
    rows = list(map(json.loads, out.splitlines()))
    assert (status, verdicts(rows)) == (1, ["PASS", "PASS", "FAIL", "PASS", "REVIEW", *["PASS"] * 10])
    assert rows == recorded(tmp_path / "out")
    assert np.array_equal(np.asarray(Image.open(tmp_path / "out" / rows[2]["picture"]))[1:], BOARD[1:])
    taken = workflows.inspect(model, clip, video=True, every=0.5)
    assert [row["image"].rpartition("#")[2] for row in taken] == ["1", "6", "11"]


def test_a_video_that_breaks_off_or_is_none_is_an_error(model, clip, tmp_path):
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    assert "breaks off" in workflows.inspect(model, clip, video=True)[-1]["reason"]
    for source, cause in [
        (write(tmp_path / "x.mp4", "text"), "cannot be opened"),
        (tmp_path / "y.mp4", "no such video"),
    ]:
        with pytest.raises(EdgekitError, match=cause):
            workflows.inspect(model, source, video=True)


def test_a_camera_that_stops_is_an_error_and_ctrl_c_is_not(cli, model, clip, monkeypatch):
    capture = cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: capture({1: str(clip)}[number]))
    status, out, _ = cli("inspect", model, "1", "--video")
    assert (status, out.splitlines()[-1]) == (2, "ERROR  camera 1#16: the camera has stopped sending pictures")

    def interrupted(self, pixels, run=FirstPixel.run):
        if pixels[0, 0, 0, 0]:
            raise KeyboardInterrupt
        return run(self, pixels)

    monkeypatch.setattr(FirstPixel, "run", interrupted)
    assert cli("inspect", model, "1", "--video")[::2] == (0, "2 PASS\n")
    assert cli("inspect", model, clip, "--video")[0] != 0

"""Lots, records and cameras, with a stand-in network that fails any board whose first pixel is white."""

import json
import os
import queue
import shutil
import time

import numpy as np
import pytest
from PIL import Image

from edgekit import EdgekitError, workflows
from edgekit.core.images import encode_image
from edgekit.data import Sample, open_dataset
from edgekit.inspection.escapes import Evidence
from edgekit.line.camera_feed import CameraFeed
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.scoring import score
from tests.helpers import good_board, manifest_for, write
from tests.line.stand_in import BOARD, FirstPixel, save, verdicts


def test_every_board_in_a_folder_is_judged_but_not_the_records_or_golden_boards_in_it(model, tmp_path):
    lot = tmp_path / "lot"
    for name, broken in (("a.jfif", True), ("a.png", False), ("golden/a.png", False), ("tray/a.png", True)):
        save(lot / name, broken)
    write(lot / "a.heic", "a format that cannot be read")
    for _ in range(2):
        rows = workflows.inspect(model, lot, golden=lot / "golden", out=lot / "records")
        assert verdicts(rows) == ["ERROR", "FAIL", "PASS", "FAIL"]


def test_another_lot_under_the_same_names_is_judged_itself(model, tmp_path):
    for name in "ab":
        save(tmp_path / f"second/{name}.png", True)
        save(tmp_path / f"incoming/{name}.png", False)
    rows = workflows.inspect_each(model, tmp_path / "incoming", out=tmp_path / "records")
    assert next(rows)["verdict"] == "PASS"
    rows.close()
    shutil.rmtree(tmp_path / "incoming")
    (tmp_path / "second").rename(tmp_path / "incoming")
    assert verdicts(workflows.inspect(model, tmp_path / "incoming", out=tmp_path / "records")) == ["FAIL"] * 2


def test_records_grow_with_a_folder_and_with_a_restarted_line(model, tmp_path):
    lot, out = save(tmp_path / "lot/a.png", True).parent, tmp_path / "records"
    first = workflows.inspect(model, lot, out=out)
    save(lot / "b.png", False)
    assert workflows.inspect(model, lot, out=out)[:1] == first
    assert verdicts(workflows.inspect(model, lot / "a.png", out=out, ignore=["0,0,30,30"])) == ["PASS"]
    workflows.inspect(model, iter([lot / "a.png"]), out=out)
    assert verdicts(map(json.loads, (out / "results.jsonl").read_text().splitlines())) == [
        "FAIL",
        "PASS",
        "PASS",
        "FAIL",
    ]
    assert len(open_dataset(out / "findings").samples) == 2


def test_corrected_labels_and_notes_in_the_table_survive_a_restart(model, tmp_path):
    lot, out = save(tmp_path / "lot/a.png", True).parent, tmp_path / "records"
    workflows.inspect(model, lot, out=out)
    labels, table = out / "findings/labels.json", out / "results.csv"
    write(labels, json.dumps(json.loads(labels.read_text()) | {"annotations": []}))
    table.write_bytes(table.read_bytes().rstrip() + b",seen by the operator\r\n")
    (out / "results.jsonl").write_bytes((out / "results.jsonl").read_bytes().rstrip())
    corrected, noted = labels.read_bytes(), table.read_bytes()
    save(lot / "b.png", True)
    workflows.inspect(model, lot, out=out)
    assert labels.read_bytes() == corrected and table.read_bytes().removeprefix(noted).count(b"\n") == 1
    assert [len(sample.labels) for sample in open_dataset(out / "findings").samples] == [0, 1]
    assert len((out / "results.jsonl").read_text().splitlines()) == 2


def test_someone_elses_results_are_left_alone(model, tmp_path):
    theirs = write(tmp_path / "out/results.jsonl", '{"loss": 1')
    with pytest.raises(EdgekitError, match="did not write"):
        workflows.inspect(model, BOARD, out=theirs.parent)
    assert theirs.read_text() == '{"loss": 1'


def test_a_frozen_camera_is_noticed_whatever_its_files_hold(model, tmp_path):
    frames = [encode_image(Image.fromarray(BOARD), compress_level=level) for level in (1, 9)]
    assert verdicts(workflows.inspect(model, iter([*frames, good_board(3, 128)]))) == ["PASS", "REVIEW", "PASS"]


def test_two_golden_boards_of_one_name_are_an_error(model, tmp_path):
    for folder in ("old", "new"):
        save(tmp_path / f"golden/{folder}/a.png", False)
    (row,) = workflows.inspect(model, save(tmp_path / "a-1.png", False), golden=tmp_path / "golden")
    assert row["verdict"] == "ERROR" and "could be" in row["reason"]


def test_awkward_names_and_sizes_are_recorded_and_stop_no_other_board(cli, model, tmp_path):
    names = [os.fsdecode(b"1-pl\xe4tine.png"), "2" * 240 + ".png", "3\nPASS   forged.png"]
    for name in names:
        save(tmp_path / "lot" / name, True)
    save(tmp_path / "lot/4-strip.png", True, np.tile(BOARD[:, :32], (513, 1, 1)))
    for _ in range(2):
        status, text, errors = cli("inspect", model, tmp_path / "lot", "--out", tmp_path / "out")
        assert (status, [line[:4] for line in text.splitlines()], errors) == (1, ["FAIL"] * 4, "4 FAIL\n")
    assert len(open_dataset(tmp_path / "out/findings").samples) == len([*(tmp_path / "out/marked").iterdir()]) == 4


def test_the_record_holds_the_picture_that_was_judged(model, tmp_path, monkeypatch):
    path, run = save(tmp_path / "frame.png", True), FirstPixel.run
    content = path.read_bytes()
    monkeypatch.setattr(FirstPixel, "run", lambda *given: (path.write_bytes(b""), run(*given))[1])
    assert verdicts(workflows.inspect(model, path, out=tmp_path / "out")) == ["FAIL"]
    assert (tmp_path / "out/findings/frame.000001.png").read_bytes() == content


def test_pictures_in_memory_are_judged_recorded_and_reported(model, tmp_path):
    path, reports = save(tmp_path / "a.png", True), []
    images = [path.read_bytes(), Image.open(path), np.asarray(Image.open(path)), BOARD]
    rows = workflows.inspect(model, images, out=tmp_path / "out", progress=reports.append)
    assert verdicts(rows) == ["FAIL", "FAIL", "FAIL", "PASS"]
    assert [report.fraction for report in reports] == [0.25, 0.5, 0.75, 1]
    assert len(open_dataset(tmp_path / "out/findings").samples) == 3


@pytest.mark.parametrize("announced", [True, False])
def test_a_board_is_never_judged_on_a_later_picture(model, tmp_path, announced):
    path, lines, heard = save(tmp_path / "frame.png", True), queue.SimpleQueue(), queue.SimpleQueue()

    def camera():
        for line in iter(lines.get, None):
            yield line
            heard.put(True)

    def announce():
        lines.put(bytes(path))
        heard.get(timeout=30)

    rows = workflows.inspect_each(model, CameraFeed(camera()))
    if announced:  # The second picture is there before the first path has even been heard.
        save(path, False)
        announce()
        announce()
    else:
        announce()
        os.utime(save(path, False), (time.time() + 1,) * 2)
    assert "may show a later board" in next(rows)["reason"]
    if not announced:
        announce()
    lines.put(None)
    assert verdicts(rows) == ["PASS"]


def test_the_bit_depth_is_the_cameras(cli, model, tmp_path):
    for name, hot in (("plain", 0), ("hot", 65535)):
        grey = np.asarray(Image.open(save(tmp_path / "8.png", True)).convert("L")).astype(np.uint16) << 2
        grey[9, 9] = hot
        Image.fromarray(grey).save(tmp_path / f"{name}.png")
        status, text, _ = cli("inspect", model, tmp_path / f"{name}.png")
        assert status == 2 and "--bit-depth" in text
        assert cli("inspect", model, tmp_path / f"{name}.png", "--bit-depth", 10)[1].startswith("FAIL")


def test_a_panel_with_hundreds_of_defects_is_scored_whole(tmp_path):
    corners = np.array([(x, y) for x in range(0, 250, 10) for y in range(0, 220, 10)], "f")
    boxes = np.hstack([corners, corners + 8])

    class FindsAll:
        def run(self, _):
            return [boxes[None], np.tile(np.float32([0.9, 0]), (1, 550, 1))]

    panel = Sample(save(tmp_path / "panel.png", False, good_board(side=256)), (256, 256), boxes, np.zeros(550, int))
    accuracy, found = score(Predictor(FindsAll(), manifest_for()), [panel])
    assert Evidence([panel], found).at(np.full(2, 0.3))["escaped"] == 0 and accuracy.ap50 == 1

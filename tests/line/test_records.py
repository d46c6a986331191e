import errno
import json

import pytest

from edgekit import EdgekitError, workflows
from edgekit.data import open_dataset
from edgekit.line.journal import Journal
from tests.line.stand_in import BOARD, png, recorded, save, verdicts


def boards(serials, broken=True):
    return (png(broken, serial=serial) for serial in serials)


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def test_a_limit_holds_across_restarts_and_deletes_the_oldest_but_never_a_review(model, tmp_path):
    out, limit = tmp_path / "records", 1_000_000
    workflows.inspect(model, BOARD, out=out)
    review = save(out / "reviewed/kept.png", True)
    for start in range(0, 60, 20):
        for _ in workflows.inspect_each(model, boards(range(start, start + 20)), out=out, max_gb=limit / 1e9):
            assert size_of(out) - review.stat().st_size <= limit
    rows = [json.loads(line) for file in sorted(out.glob("*.jsonl")) for line in file.read_text().splitlines()]
    assert rows[0]["record"] > 1 and [row["record"] for row in rows] == list(range(rows[0]["record"], 62))
    assert [sample.image for sample in open_dataset(out / "findings").samples] == [out / row["picture"] for row in rows]
    assert sum(len(file.read_bytes().splitlines()) - 1 for file in out.glob("*.csv")) == len(rows)
    assert size_of(out) > 0.7 * limit


def test_a_new_limit_does_not_delete_all_earlier_records_at_once(model, tmp_path):
    workflows.inspect(model, boards(range(3)), out=tmp_path / "out")
    with pytest.raises(EdgekitError, match="deleted at once"):
        workflows.inspect(model, BOARD, out=tmp_path / "out", max_gb=1e-5)
    assert len(recorded(tmp_path / "out")) == 3


def test_a_sample_of_passed_boards_and_every_doubtful_picture_is_kept(model, tmp_path):
    rows = workflows.inspect(model, boards([*range(100), 99], broken=False), out=tmp_path / "out", keep_passed=0.2)
    assert 10 <= len([*(tmp_path / "out/passed").iterdir()]) == sum("picture" in row for row in rows[:-1]) <= 30
    assert (tmp_path / "out" / rows[-1]["picture"]).parent.name == "doubtful"


def test_records_of_the_first_release_open_for_review_and_take_another_models_boards(serving, model, tmp_path):
    out = tmp_path / "records"
    row = {"image": "lot/a.png", "verdict": "FAIL", "reason": "found 1 old", "ms": 1.0, "time": "2026-01-01T10:00:00"}
    row |= {"detections": [{"box": [5, 5, 25, 25], "score": 0.9, "label": "old"}], "model_sha256": "0" * 64}
    save(out / "findings/a.000001.png", True)
    (out / "results.jsonl").write_text(json.dumps(row) + "\n")
    with serving() as client:
        assert client.inspect("b", png(True))["record"] == 2
        assert client.call("GET", "/review")[1]["waiting"] == [1, 2]
        assert client.call("GET", "/review/1/picture")[0] == 200
    assert open_dataset(out / "findings").used_classes == {"old", "b"}


def test_a_new_model_judges_a_recorded_board_itself(model, tmp_path):
    board = save(tmp_path / "a.png", False)
    workflows.inspect(model, board, out=tmp_path / "out")
    model.write_text("blind")
    assert verdicts(workflows.inspect(model, board, out=tmp_path / "out")) == ["REVIEW"]


def test_what_a_power_cut_leaves_does_not_stop_the_line(model, tmp_path):
    out = tmp_path / "out"
    (row,) = workflows.inspect(model, png(True), out=out)
    (out / row["picture"]).write_bytes(b"")
    (out / "findings/labels.json").unlink()
    with (out / "results.jsonl").open("ab") as lines:
        lines.write(bytes(300))
    assert workflows.inspect(model, png(False), out=out)[0]["record"] == len(recorded(out)) == 2


def test_a_row_that_a_full_disk_cut_short_does_not_spoil_the_next(model, tmp_path):
    (row,) = workflows.inspect(model, BOARD)
    journal = Journal(tmp_path)
    lines = journal._lines

    class Full:
        seek, truncate = lines.seek, lines.truncate

        def write(self, content):
            lines.write(content[:9])
            raise OSError(errno.ENOSPC, "No space left on device")

    journal._lines = Full()
    with pytest.raises(EdgekitError, match="No space"):
        journal.add(row)
    journal._lines = lines
    journal.add(row)
    journal.close()
    assert recorded(tmp_path) == [row]


def test_a_row_cannot_name_a_file_elsewhere(model, tmp_path):
    (row,) = workflows.inspect(model, png(True), out=tmp_path / "out")
    (tmp_path / "out/results.jsonl").write_text(json.dumps(row | {"picture": "findings/../../model.onnx"}) + "\n")
    with pytest.raises(EdgekitError, match="not among the records"):
        workflows.inspect(model, BOARD, out=tmp_path / "out")

import errno
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from edgekit import EdgekitError, workflows
from edgekit.core.files import sha256
from edgekit.data import open_dataset
from edgekit.line.journal import Journal
from edgekit.line.service import intake
from edgekit.line.service.schemas import Row
from tests.helpers import RELEASED, good_board
from tests.line.stand_in import BOARD, Client, FirstPixel, png, recorded, save, verdicts

TOKEN = "a-long-enough-token"


def metrics_of(client):
    families = text_string_to_metric_families(client.call("GET", "/metrics")[1].decode())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


@pytest.fixture
def held(monkeypatch):
    """Keeps the network from finishing any board that fails, until `release` is set."""
    run, begun, release = FirstPixel.run, threading.Event(), threading.Event()

    def slowly(self, pixels):
        if pixels[0, 0, 0, 0] == 255:
            begun.set()
            release.wait(60)
        return run(self, pixels)

    monkeypatch.setattr(FirstPixel, "run", slowly)
    return begun, release


def test_a_board_gets_the_row_of_inspect_and_is_recorded_and_counted(serving, model, tmp_path):
    with serving() as client:
        rows = [client.inspect(name, body, "p") for name, body in (("a", png(True)), ("b", png(False)), ("c", b"no"))]
        assert recorded(tmp_path / "records") == rows
        metrics, schema = metrics_of(client), client.call("GET", "/openapi.json")[1]
        assert client.call("GET", "/health") == (200, {"model_sha256": sha256(model.read_bytes()), "drift": {}})
    (own,) = workflows.inspect(model, png(True))
    assert all(rows[0][key] == own[key] for key in ("verdict", "reason", "detections", "score", "model_sha256"))
    assert [(row.image, row.verdict) for row in map(Row.model_validate, rows)] == [
        ("a", "FAIL"),
        ("b", "PASS"),
        ("c", "ERROR"),
    ]
    assert metrics["edgekit_boards_total", "FAIL"] == metrics["edgekit_findings_total", "b"] == 1
    assert "application/octet-stream" in schema["paths"]["/inspect"]["post"]["requestBody"]["content"]


def test_each_of_many_clients_gets_its_own_answers(serving, tmp_path):
    with serving() as client, ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda number: client.inspect(number, png(number % 2, serial=number)), range(80)))
    assert [(row["image"], row["verdict"]) for row in rows] == [(str(n), ("PASS", "FAIL")[n % 2]) for n in range(80)]
    assert recorded(tmp_path / "records") == sorted(rows, key=lambda row: row["record"])


def test_a_board_may_be_sent_again_but_another_with_its_picture_gets_no_pass(serving):
    with serving() as client:
        sent = [("a", 1), ("a", 1), ("b", 2), ("c", 1)]
        assert verdicts(client.inspect(name, png(False, serial=n)) for name, n in sent) == ["PASS"] * 3 + ["REVIEW"]


def test_names_from_a_client_are_never_paths(serving, tmp_path):
    save(tmp_path / "golden/p.png", False)
    outside = save(tmp_path / "outside.png", False)
    with serving(golden=tmp_path / "golden") as client:
        for product in ("../outside", quote(str(outside.with_suffix(""))), "p.png", None):
            assert client.inspect("p", png(False), product)["verdict"] == "ERROR"
        assert client.inspect(quote(str(outside)), b"", "p")["verdict"] == "ERROR"
        assert client.inspect("good", png(False), "p")["verdict"] == "PASS"
        for serial, board in enumerate(("../../up", "C:\\x|y.json", "..", "a\0b\n")):
            picture = client.inspect(quote(board), png(True, serial=serial), "p")["picture"]
            assert (tmp_path / "records" / picture).resolve().parent == tmp_path / "records/findings"
    assert len(open_dataset(tmp_path / "records/findings").samples) == 4


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/inspect?board=a", {"Origin": "http://other.example"}, 403),
        ("/inspect?board=a", {"Origin": "null"}, 403),
        ("/inspect?board=a", {"Sec_Fetch_Site": "same-site"}, 403),
        ("/inspect?board=a", {"Host": "other.example", "Sec_Fetch_Site": "same-origin"}, 403),
        ("/reload", {"Origin": "http://other.example"}, 403),
        ("/inspect?board=a", {"Content_Type": "multipart/form-data; boundary=x"}, 415),
        ("/inspect?board=a", {"Content_Length": str(2**40)}, 413),
        ("/inspect", {}, 422),
        (f"/inspect?board={'a' * 201}", {}, 422),
        ("/elsewhere", {}, 404),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refused_request_is_an_error_and_no_board(serving, tmp_path, path, headers, status):
    with serving() as client:
        answered, body = client.call("POST", path, png(False), **headers)
    assert (answered, body["verdict"], recorded(tmp_path / "records")) == (status, "ERROR", [])


def test_a_body_of_unstated_length_is_limited_in_size_and_time(serving, monkeypatch):
    monkeypatch.setattr(intake, "MAX_IMAGE_BYTES", 1000)
    monkeypatch.setattr(intake, "RECEIVING_SECONDS", 0.2)
    with serving() as client:
        assert client.call("POST", "/inspect?board=a", iter([bytes(600)] * 2))[0] == 413
        assert client.call("POST", "/inspect?board=a", b"half", Content_Length="8")[0] == 408


def test_any_other_address_needs_a_token(serving, model, tmp_path, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it must not listen"))
    for options, cause in [({"host": "0.0.0.0"}, "needs a token"), ({"token": "short"}, "at least 16")]:
        with pytest.raises(EdgekitError, match=cause):
            workflows.serve(model, out=tmp_path / "records", **options)
    assert not (tmp_path / "records").exists()


def test_with_a_token_only_the_empty_page_is_open(serving, monkeypatch):
    monkeypatch.setenv("EDGEKIT_TOKEN", TOKEN)
    with serving() as client:
        for path in ("/health", "/metrics", "/review", "/review/1/picture"):
            assert client.call("GET", path)[0] == client.call("GET", path, Authorization="Bearer ä")[0] == 401
        assert client.call("GET", "/")[0] == client.call("GET", "/health", Authorization=f"Bearer {TOKEN}")[0] == 200


def test_overload_is_refused_while_the_model_is_still_busy(serving, held, monkeypatch):
    monkeypatch.setattr(intake, "MAX_BOARDS", 1)
    with serving() as client, ThreadPoolExecutor(1) as pool:
        first = pool.submit(client.inspect, "a", png(True))
        held[0].wait(60)
        status, body = client.call("POST", "/inspect?board=b", png(False))
        held[1].set()
        assert (status, body["verdict"], first.result()["verdict"]) == (503, "ERROR", "FAIL")
        assert client.inspect("b", png(False))["verdict"] == "PASS"


def test_a_swap_drops_no_board_and_a_bad_model_is_not_swapped_in(serving, model, held, monkeypatch):
    closed, old = [], sha256(model.read_bytes())
    monkeypatch.setattr(FirstPixel, "close", lambda self: closed.append(self))
    with serving() as client, ThreadPoolExecutor(1) as pool:
        begun = pool.submit(client.inspect, "a", png(True))
        held[0].wait(60)
        model.write_text("new")
        assert client.call("POST", "/reload")[1]["model_sha256"] == sha256(b"new") and not closed
        held[1].set()
        assert (begun.result()["verdict"], begun.result()["model_sha256"], len(closed)) == ("FAIL", old, 1)
        for content in ("damaged", "blind"):
            model.write_text(content)
            assert client.call("POST", "/reload")[0] == 422
        assert client.inspect("b", png(False))["model_sha256"] == sha256(b"new")


def test_a_board_that_cannot_be_recorded_gets_no_pass(serving, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with serving() as client:
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "add", full)
            status, body = client.call("POST", "/inspect?board=a", png(False))
        assert (status, body["verdict"], client.call("GET", "/health")[0]) == (507, "ERROR", 503)
        assert client.inspect("a", png(False))["record"] == 1 and client.call("GET", "/health")[0] == 200


def test_a_hot_folder_feeds_the_same_records_and_review(serving, tmp_path):
    save(tmp_path / "hot/a.png", True)
    with serving(watch=tmp_path / "hot") as client:
        client.inspect("b", png(True, serial=1))
        deadline = time.monotonic() + 60
        while len(client.call("GET", "/review")[1]["waiting"]) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
    assert sorted(row["image"][-5:] for row in recorded(tmp_path / "records")) == ["a.png", "b"]


def test_only_reviewed_boards_are_data_and_a_review_outlasts_a_restart(serving, tmp_path):
    records, defects = tmp_path / "records", [{"box": [40.0, 40.0, 60.0, 70.0], "label": "a"}]
    with serving(keep_passed=1) as client:
        for serial, broken in enumerate((False, True, True, "perhaps")):
            client.inspect(serial, png(broken, serial=serial))
        assert client.call("GET", "/review")[1]["waiting"] == [4, 2, 3, 1]
        with pytest.raises(EdgekitError, match="has been reviewed"):
            open_dataset(records)
        for wrong in ({"label": "c"}, {"box": [9, 9, 9, 20]}, {"box": [0, 0, 129, 9]}, {"box": None}):
            assert client.call("PUT", "/review/2", json.dumps({"defects": [defects[0] | wrong]}))[0] == 422
        for record, own in ((2, []), (2, defects), (4, [])):
            assert client.call("PUT", f"/review/{record}", json.dumps({"defects": own}))[0] == 204
        assert client.call("GET", "/review/2")[1]["decision"] == defects
        before = client.call("GET", "/review")[1]
    with serving() as client:
        after = client.call("GET", "/review")[1]
    for overview in (before, after):
        assert (overview["waiting"], overview["defects"], overview["verdicts"]["FAIL"]) == ([3, 1], {"a": 1, "b": 1}, 2)
    assert [sample.boxes.tolist() for sample in open_dataset(tmp_path).samples] == [[defects[0]["box"]], []]


def test_drift_is_in_the_rows_the_health_and_the_metrics_of_its_own_product(serving):
    with serving() as client:
        client.inspect("other", png(False, good_board(3, 128)), "q")
        for serial in range(50):
            row = client.inspect(serial, png(False, (BOARD * (1 if serial < 25 else 0.9)).astype("u1"), serial), "p")
        metrics = metrics_of(client)
        assert row["drift"] == client.call("GET", "/health")[1]["drift"]["p"] == ["the pictures are becoming too dark"]
    assert (metrics["edgekit_drift_alarm", "p"], metrics["edgekit_drift_alarm", "q"]) == (1, 0)


def test_the_command_needs_no_pytorch_and_an_answered_board_outlasts_a_kill(tmp_path):
    program = "import sys; sys.modules['torch'] = None; from edgekit.cli import main; main()"
    command = [sys.executable, "-c", program, "serve", RELEASED / "model.onnx", "--port", "0"]
    rows = []
    for board in "ab":
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as service:
            try:
                client = Client(int(service.stderr.readline().rpartition(":")[2].strip("/\n")))
                rows.append(client.inspect(board, (RELEASED / "board.png").read_bytes()))
            finally:
                service.kill()
    assert recorded(tmp_path / "records") == rows and all(row["detections"] for row in rows)

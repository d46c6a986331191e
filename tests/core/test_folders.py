import pytest

from edgekit import EdgekitError
from edgekit.core.folders import output_folder
from tests.helpers import write


@pytest.fixture
def start(tmp_path):
    def start(command="run", **options):
        with output_folder(tmp_path / "out", {"command": command}, ["model.onnx"], data=tmp_path / "data", **options):
            return sorted(path.name for path in (tmp_path / "out").glob("[!.]*"))

    return start


@pytest.mark.parametrize(
    ("name", "text"), [("model.onnx", "mine"), ("job.json", '{"command": "sh nightly.sh"}'), ("job.json", "[1]")]
)
def test_overwrite_replaces_nothing_in_a_folder_that_edgekit_did_not_make(start, tmp_path, name, text):
    file = write(tmp_path / "out" / name, text)
    with pytest.raises(EdgekitError, match=f"no record of writing .*{name}"):
        start(overwrite=True)
    assert file.read_text() == text


def test_overwrite_adds_to_a_users_folder_and_later_removes_only_its_own_files(start, tmp_path):
    write(tmp_path / "out/notes.txt", "mine")
    assert start(overwrite=True) == ["job.json", "notes.txt"]
    write(tmp_path / "out/model.onnx", "trained")
    assert start(overwrite=True) == ["job.json", "notes.txt"]


@pytest.mark.parametrize("stale", [None, lambda _: ["model.onnx"]])
def test_another_commands_folder_is_not_updated_or_offered_for_overwriting(start, tmp_path, stale):
    start("anomaly", overwrite=False)
    model = write(tmp_path / "out/model.onnx", "trained")
    with pytest.raises(EdgekitError, match=r"results of edgekit anomaly; choose another --out$"):
        start(overwrite=False, stale=stale)
    assert model.exists()

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from edgekit import EdgekitError, workflows
from edgekit.core.boxes import sides
from edgekit.data import open_dataset
from edgekit.data.golden import with_golden
from edgekit.data.splits import with_validation
from tests.helpers import good_board, save_image, write


@pytest.fixture
def good(tmp_path):
    (folder := tmp_path / "good").mkdir()
    for design in range(3):
        Image.fromarray(good_board(design, 192 + 32 * design)).save(folder / f"é {design}.png")
    return folder


@pytest.fixture
def unsplit(boards, tmp_path):
    data = shutil.copytree(boards / "train", tmp_path / "data/train").parent
    write(data / "data.yaml", "train: train/images\nnames: [Open_circuit, short, Mouse bite, spur, copper, scratch]")
    return data


def test_good_boards_alone_make_a_dataset_that_trains_without_validation(cli, good, tmp_path):
    status, printed, _ = cli("synth", good, "--method", "paint", "--count", 9, "--out", out := tmp_path / "out")
    assert status == 0 and "Copper is light" in printed and "Next: edgekit train" in printed
    dataset = open_dataset(out)
    assert (list(dataset.splits), len(dataset.classes), dataset.warnings) == (["train"], 7, ())
    assert sorted(sample.source or "" for sample in dataset.samples) == [""] * 3 + sorted(
        3 * [f"é {n}.png" for n in range(3)]
    )
    assert (out / "contact-sheet.png").exists()
    done = workflows.train(out, model="ghost-pico", steps=1, out=tmp_path / "model")
    assert done["validation"] is None and "it found only 0%" in done["not_learned"]  # Scored on training images.
    with pytest.raises(EdgekitError, match="only generated defects"):
        workflows.run(out, out=tmp_path / "run")


def test_nothing_of_validation_is_generated_or_generated_from(unsplit, tmp_path):
    workflows.synth(unsplit, method="paint", count=50, out=tmp_path / "out")
    before, after = with_validation(open_dataset(unsplit), "auto"), open_dataset(tmp_path / "out")
    held = {sample.image.name for sample in before.splits["val"]}
    generated = [sample for sample in after.splits["train"] if sample.source]
    assert {sample.image.name for sample in after.splits["val"]} == held and after.classes == before.classes
    assert len(generated) > 40 and held.isdisjoint(sample.source for sample in generated)

    originals = {sample.image.name: sample for sample in before.samples}
    added = []
    for sample in generated:
        real = originals[sample.source]
        assert np.allclose(sample.boxes[: len(real.boxes)], real.boxes, atol=1e-3)
        assert 5 not in sample.labels[len(real.boxes) :]
        added += sides(sample.boxes[len(real.boxes) :]).ravel().tolist()
    assert np.median(added) == pytest.approx(np.median([*sides(np.vstack([s.boxes for s in before.samples]))]), abs=3)

    shutil.rmtree(tmp_path / "out/val")
    again = with_validation(open_dataset(tmp_path / "out"), "auto").splits
    assert not any(sample.source for sample in again["val"])
    assert {sample.image.name for sample in again["val"]}.isdisjoint(sample.source for sample in again["train"])
    shutil.copytree(tmp_path / "out/train", tmp_path / "out/test")
    with pytest.raises(EdgekitError, match="generated image, and those may only be in train"):
        open_dataset(tmp_path / "out")


def test_golden_boards_are_painted_unless_validation_shares_them(boards, tmp_path):
    data = shutil.copytree(boards, tmp_path / "data")
    (data / "golden").mkdir()
    for design, stem in enumerate(["t", "train-000", "val"]):  # The first is that of test, and of most of train.
        Image.fromarray(good_board(design, 128)).save(data / f"golden/{stem}.png")
    workflows.synth(data, method="paint", count=3, copper="light", out=tmp_path / "out")
    generated = [sample for sample in with_golden(open_dataset(tmp_path / "out")).samples if sample.source]
    assert {(sample.source, sample.golden.name) for sample in generated} == {("train-000.png", "train-000.png")}


def test_an_interrupted_job_ends_as_an_unbroken_one(good, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}

    done, whole = workflows.synth(good, method="paint", count=4, out=tmp_path / "out"), contents()
    for path in ("summary.json", "train/labels.json"):
        (tmp_path / "out" / path).unlink()
    assert workflows.synth(good, method="paint", count=4, out=tmp_path / "out") == done and contents() == whole
    assert json.loads(whole[tmp_path / "out/summary.json"]) == done


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--method pain", "Did you mean 'paint'"),
        ("--method paint --kinds spurr", "Did you mean 'spur'"),
        ("--method paint --strength 0.5", "--strength is not an option of --method paint"),
        ("--method paint --count 0", "count"),
    ],
)
def test_bad_options_write_nothing(cli, good, tmp_path, arguments, message):
    status, _, error = cli("synth", good, *arguments.split(), "--out", tmp_path / "out")
    assert status == 2 and message in error and not (tmp_path / "out").exists()


def test_a_users_own_dataset_is_never_overwritten(good, unsplit):
    with pytest.raises(EdgekitError, match="not empty"):
        workflows.synth(good, method="paint", out=unsplit, overwrite=True)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def paint(good, tmp_path):
    return lambda data=good, **options: workflows.synth(data, method="paint", count=2, out=tmp_path / "out", **options)


@pytest.mark.parametrize("finished", [True, False])
def test_overwrite_deletes_what_synth_wrote_and_nothing_else(paint, good, tmp_path, monkeypatch, finished):
    out = tmp_path / "out"
    (good / "é 0.png").rename(good / "[m]ine*.png")  # As a pattern, this would match the user's files.
    if finished:
        paint()
    else:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("edgekit.workflows._synth.write_labels", lambda *_: 1 / 0)
            paint()
    mine = {save_image(out / name / "mine.png") for name in ("train", "val", "test", "golden", "train/more")}
    (good / "[m]ine*.png").unlink()
    paint(seed=1, overwrite=True)
    listed = {
        out / "train" / image["file_name"] for image in json.loads((out / "train/labels.json").read_bytes())["images"]
    }
    assert set(out.glob("*/**/*.png")) == mine | listed and len(listed) == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda out: write(out / "train/labels.json", "corrected"), "labels.json changed after synth wrote"),
        (lambda out: save_image(out / "train/é 1.png"), "é 1.png changed after synth wrote"),
        (lambda out: (out / ".written.json").unlink(), "no list of the files"),
        (lambda out: write(out / "job.json", '{"command": "train"}'), "not made by edgekit synth"),
        (lambda out: write(out / "job.json", "[a cron job]"), "not made by edgekit synth"),
    ],
)
def test_overwrite_is_refused_where_files_may_be_the_users(paint, tmp_path, change, message):
    paint()
    change(tmp_path / "out")
    before = files_of(tmp_path / "out")
    with pytest.raises(EdgekitError, match=message) as refusal:
        paint(seed=1, overwrite=True)
    assert files_of(tmp_path / "out") == before and "--overwrite" not in str(refusal.value)


def test_a_users_file_is_not_taken_for_a_copy_with_the_same_name(paint, good, tmp_path):
    paint()
    mine = write(tmp_path / "out/train/new.png", "mine")
    shutil.copy(good / "é 0.png", good / "new.png")
    for overwrite in (True, False, True):
        with pytest.raises(EdgekitError, match=r"new\.png, which it did not write"):
            paint(overwrite=overwrite)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("linked", [False, True])
def test_an_input_inside_the_output_is_refused(paint, tmp_path, linked):
    paint()
    data, before = tmp_path / "out/train", files_of(tmp_path / "out")
    if linked:
        (data := tmp_path / "links").mkdir()
        (data / "a.png").symlink_to(tmp_path / "out/train/é 0.png")
    with pytest.raises(EdgekitError, match="lies inside --out"):
        paint(data, overwrite=True)
    assert files_of(tmp_path / "out") == before


def test_a_job_without_a_list_of_files_resumes_and_reports_progress(paint, tmp_path):
    done, reports = paint(), []
    for name in (".written.json", "summary.json"):
        (tmp_path / "out" / name).unlink()
    assert paint(progress=reports.append) == done and not (tmp_path / "out/.written.json").exists()
    assert [report.fraction for report in reports if report.task == "generating"] == [0, 0.5, 1]

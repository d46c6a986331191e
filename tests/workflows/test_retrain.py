"""`run --from` and `--reviewed`."""

import json

import numpy as np
import pytest
from PIL import Image, ImageFilter

import edgekit
from edgekit import EdgekitError, GateError, workflows
from edgekit.checkpoint import read_manifest
from edgekit.core.images import ImageBytes, encode_image
from edgekit.data.reviewed import Defect, ReviewedBoards
from edgekit.data.similarity import short_hashes
from edgekit.inspection import comparison
from edgekit.pipeline import train
from edgekit.pipeline.options import Options
from edgekit.pipeline.reviewed import with_reviewed, without_leaks
from edgekit.pipeline.training_set import open_training_set
from edgekit.synth.generate import generate_board
from tests.helpers import good_board, manifest_for, write


@pytest.fixture
def records(tmp_path):
    """Twelve reviewed boards, one that is blurred, one with an unknown defect, and one that nobody reviewed."""
    folder = write(tmp_path / "records/results.jsonl", '{"image": "a", "verdict": "FAIL"}\n').parent

    def review(name, picture, defects):
        ReviewedBoards(folder).save(f"{name}.png", ImageBytes(name, encode_image(picture)), None, defects)

    for number in range(12):
        pixels, defects = generate_board(np.random.default_rng(500 + number), 128)
        review(f"b{number}", Image.fromarray(pixels), [Defect(box=box, label=label) for label, box in defects])
    review("blurred", Image.fromarray(good_board(600, 128)).filter(ImageFilter.GaussianBlur(4)), [])
    review("strange", Image.fromarray(good_board(601, 128)), [Defect(box=(1, 1, 9, 9), label="unknown")])
    Image.fromarray(good_board(602, 128)).save(write(folder / "findings/unreviewed.png", ""))
    return folder


def test_only_usable_reviews_are_added_and_some_are_held_out(boards, records, capsys):
    plain = open_training_set(boards, Options())
    data = with_reviewed(plain, [records, records])
    trained, held = data.reviewed["train"], data.reviewed["val"]
    assert sorted(each.image.stem for each in (*trained, *held)) == sorted(f"b{number}" for number in range(12))
    assert held and set(held) <= set(data.validation) and data.image_hashes.isdisjoint(short_hashes(held))
    assert sum(each in trained for each in data.to_crop) > len(trained)
    assert data.pictures.lowest["sharpness"] > 0.5 * plain.pictures.lowest["sharpness"]
    assert "too poor" in capsys.readouterr().err
    with pytest.raises(EdgekitError, match="holds no records"):
        with_reviewed(plain, [boards])


def test_images_that_the_previous_model_learned_from_judge_neither(boards):
    data = open_training_set(boards, Options())
    seen = [data.validation[0], data.dataset.splits["test"][0]]
    splits = without_leaks(data, manifest_for(trained_on=short_hashes(seen))).dataset.splits
    assert splits["train"][-2:] == seen and set(seen).isdisjoint([*splits["val"], *splits["test"]])
    with pytest.raises(EdgekitError, match="all the validation defects"):
        without_leaks(data, manifest_for(trained_on=short_hashes(data.validation)))


def test_the_last_student_goes_on_and_is_reported_beside_the_new(
    cli, finished_run, boards, records, tmp_path, monkeypatch
):
    monkeypatch.setattr(comparison, "_how_worse", lambda *_: None)  # On so few boards, that is a matter of chance.
    out, before = tmp_path / "new", (finished_run / "model.onnx").read_bytes()
    status, text, _ = cli("run", boards, "--from", finished_run, "--reviewed", records, "--out", out, "--steps", 20)
    old, new = (edgekit.load(folder / "model.onnx").manifest for folder in (finished_run, out))
    assert status == 0 and "reviewed, previous model" in text
    assert "Beside the previous model" in (out / "report.html").read_text()
    lineage = read_manifest(out / "student").lineage
    assert lineage[-1].command == "retrain" and lineage[:-1] == old.lineage[: len(lineage) - 1]
    assert new.architecture.widths == old.architecture.widths and set(new.trained_on) > set(old.trained_on)
    compared = json.loads((out / "report.json").read_text())["comparison"]["boards"]["test"]
    for name, folder in (("previous", finished_run), ("new", out)):
        assert compared[name] == {
            key: value
            for key, value in workflows.evaluate(folder / "model.onnx", boards)["escapes"].items()
            if key in compared[name]
        }
    assert (finished_run / "model.onnx").read_bytes() == before


def test_a_worse_model_is_not_shipped(finished_run, boards, tmp_path, monkeypatch):
    def blind(_, draft, __):
        for level in draft.checkpoint.model.head.levels.values():
            level.classify.bias.data -= 20
        return draft

    monkeypatch.setattr(train.Retrain, "finish", blind)
    for _ in range(2):
        with pytest.raises(GateError, match="is worse, and was not shipped"):
            workflows.run(boards, from_run=finished_run, out=tmp_path, steps=3)
    assert not (tmp_path / "model.onnx").exists() and "was not shipped" in (tmp_path / "report.html").read_text()
    with pytest.raises(EdgekitError, match="has shipped a model"):
        workflows.run(boards, from_run=tmp_path, out=tmp_path / "next")


def test_what_cannot_go_with_from_is_refused(finished_run, boards, tmp_path):
    for options, cause in [({"out": finished_run}, "stay as it is"), ({"out": tmp_path, "speedup": 2}, "takes no")]:
        with pytest.raises(EdgekitError, match=cause):
            workflows.run(boards, from_run=finished_run, **options)

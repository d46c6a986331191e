"""From five pictures of a new class to a student that knows it."""

import json

import numpy as np
import pytest

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.checkpoint import Checkpoint
from edgekit.data import open_dataset
from edgekit.nn.assign import IGNORE
from edgekit.pipeline import pseudo_labels
from edgekit.pipeline.fewshot import with_old_classes
from tests.workflows.shapes import SHAPES, draw

pytestmark = pytest.mark.usefixtures("tiny")


def pictures(folder, count, names, labelled=None, seed=1):
    rng = np.random.default_rng(seed)
    for number in range(count):
        draw(folder / f"{number}.png", rng, names, labelled)
    return folder


@pytest.fixture
def base(trained):
    return trained("sm-fsod-s")


@pytest.fixture
def shots(once):
    """Each picture has a second bow, without a label, and nothing of the old classes."""
    return once("shots", lambda folder: pictures(folder, 5, ["bow", "bow"], labelled=1))


@pytest.fixture
def mixed(once):
    return once("mixed", lambda folder: pictures(folder, 8, list(SHAPES), seed=2))


@pytest.fixture
def grown(once, base, shots):
    return once("grown", lambda out: workflows.fewshot(base, shots, shots=5, out=out, steps=100))


def test_a_class_is_gained_and_the_old_ones_do_not_change(base, grown, mixed):
    # Eight boxes score from 0.53 to 0.77, by seed and processor.
    assert workflows.evaluate(grown, mixed)["per_class"]["bow"]["ap50"] > 0.4
    before, after = (edgekit.load(model).predict(mixed / "0.png", min_score=0.05) for model in (base, grown))
    assert after.classes == (*before.classes, "bow") and len(before)
    assert after.select(after.labels < 2).to_json() == before.to_json()


def test_unlabelled_objects_beside_the_shots_are_found_as_surely(grown, shots):
    found = [edgekit.load(grown).predict(image, min_score=0.6) for image in shots.glob("*.png")]
    assert sum(any(box[0] > 60 for box in each.select(each.labels == 2).boxes) for each in found) >= 4


def test_classes_can_be_added_again(grown, cli, tmp_path):
    more = pictures(tmp_path / "more", 1, ["bow"])
    (more / "0.json").write_text((more / "0.json").read_text().replace("bow", "knot"))
    status, output, _ = cli("fewshot", grown, more, "--out", tmp_path / "out", "--steps", 1)
    manifest = edgekit.load(tmp_path / "out").manifest
    assert status == 0 and "Added knot" in output and "--unlabelled" in output
    assert manifest.few_shot == {"bow": 5, "knot": 1} and manifest.classes[2:] == ("bow", "knot")


def test_an_old_class_that_shots_are_taken_for_is_not_trusted(base, tmp_path, capsys):
    alike = pictures(tmp_path / "alike", 3, ["wedge", "wedge", "diamond"], labelled=1)
    for file in alike.glob("*.json"):
        file.write_text(file.read_text().replace("wedge", "sliver"))
    checkpoint = Checkpoint.load(base)
    samples = open_dataset(alike).for_classes(("diamond", "wedge", "sliver"), "").samples
    completed, confused = with_old_classes(checkpoint.predictor(), samples)
    assert confused == {1} and {label for each in completed for label in each.labels} == {2, 0, IGNORE}
    workflows.fewshot(base, alike, out=tmp_path / "out", steps=1)
    assert "look like wedge" in capsys.readouterr().err


def test_the_new_class_reaches_a_student(grown, shapes, shots, mixed, tmp_path):
    done = workflows.distill(shapes, teacher=grown, student="ghost-pico", unlabelled=shots, out=tmp_path, steps=200)
    scored = workflows.evaluate(tmp_path, mixed)["per_class"]
    assert done["few_shot"] == {"bow": 5} and min(each["ap50"] for each in scored.values()) > 0.5
    with pytest.raises(EdgekitError, match=r"no training boxes of bow.*--unlabelled"):
        workflows.prune(tmp_path, shapes, speedup=1.1, out=tmp_path / "pruned", steps=1)


def test_a_student_is_not_made_without_its_new_class(grown, shapes, tmp_path):
    options = {"teacher": grown, "student": "ghost-pico", "out": tmp_path, "steps": 1}
    with pytest.raises(EdgekitError, match=r"no training boxes of bow.*--unlabelled"):
        workflows.distill(shapes, **options)
    assert not list(tmp_path.iterdir())
    with pytest.raises(EdgekitError, match="the teacher found no bow"):
        workflows.distill(shapes, unlabelled=shapes / "val", **options)


@pytest.mark.parametrize(("offered", "label"), [(False, IGNORE), (True, 2)])
def test_a_new_class_in_the_old_data_is_not_background(grown, shots, tmp_path, offered, label):
    old = pictures(tmp_path / "old", 3, ["wedge", "diamond", "bow"], labelled=2)
    unlabelled, out = old if offered else shots, tmp_path / "out"
    workflows.distill(old, teacher=grown, student="ghost-pico", unlabelled=unlabelled, out=out, steps=1)
    rows = json.loads((out / "model-labels.json").read_text())[0]
    assert next(found for x, *_, found in rows if x > 120) == label


def test_unlabelled_images_are_labelled_while_there_is_time(base, shapes, mixed, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pseudo_labels, "TIME_SHARE", 0)
    options = {"teacher": base, "student": "ghost-pico", "out": tmp_path, "steps": 1, "minutes": 5}
    workflows.distill(shapes, unlabelled=[mixed, shapes / "val"], **options)
    rows = json.loads((tmp_path / "model-labels.json").read_text())
    assert "only 1 of 8 images" in capsys.readouterr().err  # None of the validation images is among them.
    assert [len(each) > 0 for each in rows if each is not None] == [False] * 24 + [True]
    with pytest.raises(EdgekitError, match="differs in unlabelled"):
        workflows.distill(shapes, **options)


def test_refusals(base, teacher, shapes, shots, tmp_path):
    for checkpoint, data, count, message in [
        (teacher, shots, 5, "effnetv2-fpn models cannot gain classes"),
        (base, shapes, 5, "no class to add"),
        (base, shots, 6, "5 training boxes of bow, and 6 are needed"),
        (base, shots, 0, "at least 1"),
    ]:
        with pytest.raises(EdgekitError, match=message):
            workflows.fewshot(checkpoint, data, shots=count, out=tmp_path)
    assert not list(tmp_path.iterdir())

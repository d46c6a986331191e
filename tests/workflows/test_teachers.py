"""Each teacher family, at a tiny size, through the commands."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco_mask

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.checkpoint import MODELS, Checkpoint
from edgekit.distill.recipe import SHIPPED
from edgekit.students import STUDENTS
from edgekit.teachers import TEACHERS
from edgekit.teachers.dinov2 import DinoEncoder
from edgekit.train import fit
from edgekit.train.data import loader
from tests.helpers import write
from tests.workflows.shapes import SIDE, TINY, draw_shapes

pytestmark = pytest.mark.usefixtures("tiny")


@pytest.mark.parametrize("name", TINY)
def test_learns_and_is_scored_and_timed(trained, shapes, name):
    scored = workflows.evaluate(trained(name), shapes)
    assert scored["ap50"] > 0.8 and scored["recall"] > 0.7 and 0 < scored["precision"] <= 1
    assert ("mask_ap" in scored) == (name == "swin-cascade-s")
    (row,) = workflows.bench(trained(name), size=SIDE, seconds=0.05)
    assert row["gflops"] > 0 and row["fps"] > 0


@pytest.mark.parametrize("name", TINY)
def test_teaches_by_its_own_recipe(trained, shapes, name, tmp_path):
    done = workflows.distill(shapes, teacher=trained(name), student="ghost-pico", out=tmp_path, steps=4)
    header, *_, last = (line.split(",") for line in (tmp_path / "history.csv").read_text().splitlines())
    terms = {key: float(value) for key, value in zip(header, last, strict=True) if key.startswith("kd-")}
    assert list(terms) == [f"kd-{loss}" for loss in done["recipe"]["losses"]] and all(terms.values())


def test_a_fading_teacher_leaves_the_end_of_training_to_the_labels(trained, shapes, tmp_path):
    # Other tests share the teacher, so it must not be trained under the patch below.
    teacher, recipe, out = trained("dinov2-s"), tmp_path / "recipe.yaml", tmp_path / "out"
    # At so low a rate, and on one batch, only the fading changes the loss.
    recipe.write_text("{losses: [fdd], weights: {fdd: 1}, schedule: {teacher_fade: 0.5, learning_rate: 1.0e-12}}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            loader.BatchLoader, "forward", lambda self, *_, whole=loader.BatchLoader.forward: whole(self, 0, 0)
        )
        workflows.distill(shapes, teacher=teacher, student="ghost-pico", recipe=recipe, out=out, steps=4)
    terms = np.loadtxt(out / "history.csv", delimiter=",", skiprows=1)[:, -1]
    assert terms / terms[0] == pytest.approx([1, 1, 1, 0.5], rel=0.02)


def test_a_recipe_can_leave_crops_to_the_teacher_alone(trained, shapes, tmp_path):
    recipe, out = (
        write(tmp_path / "recipe.yaml", "{losses: [score], weights: {score: 1}, schedule: {mixed_views: 1}}"),
        tmp_path / "out",
    )
    workflows.distill(shapes, teacher=trained("dinov2-s"), student="ghost-pico", recipe=recipe, out=out, steps=2)
    *from_labels, from_teacher = np.loadtxt(out / "history.csv", delimiter=",", skiprows=1)[0, 2:]
    assert not any(from_labels) and from_teacher > 0


def test_a_frozen_encoder_sees_each_image_once_and_does_not_change(trained, shapes, tmp_path, monkeypatch):
    teacher, seen, encode = trained("dinov2-s"), [], DinoEncoder.forward
    monkeypatch.setattr(DinoEncoder, "forward", lambda self, pixels: seen.append(len(pixels)) or encode(self, pixels))
    workflows.distill(shapes, teacher=teacher, student="ghost-pico", out=tmp_path, steps=8)
    assert seen == [1] * 24 + [2]  # The training images, and one trial for the widths.
    torch.manual_seed(0)
    fresh, saved = MODELS["dinov2-s"].fitted((8,)).build(1, 2).frozen, Checkpoint.load(teacher).model.frozen
    assert all(map(torch.equal, fresh.parameters(), saved.parameters()))


def test_every_pair_of_families_has_a_recipe():
    pairs = {f"{teacher.family}_{student.family}" for teacher in TEACHERS.values() for student in STUDENTS.values()}
    assert pairs - {path.stem for path in SHIPPED.glob("*.yaml")} == {"effnetv2-fpn_ghost-fast"}  # That is `default`.


def test_masks_are_learned_returned_and_drawn(trained, shapes, cli, tmp_path):
    model, image = trained("swin-cascade-s"), shapes / "val/24.png"
    assert workflows.evaluate(model, shapes)["mask_ap75"] > 0.5  # A filled box would overlap by only a half.
    wedge, found = np.array(Image.open(image)) > 200, edgekit.load(model).predict(image)
    assert (found.masks[0] & wedge).sum() / (found.masks[0] | wedge).sum() > 0.7

    _, output, _ = cli("predict", model, image, "--json", "--draw", tmp_path)
    assert np.array_equal(coco_mask.decode(json.loads(output)[0]["detections"][0]["mask"]), found.masks[0])
    drawn = np.array(Image.open(tmp_path / "24.png.png"))[:SIDE, :SIDE]  # Without the legend.
    assert np.mean(np.ptp(drawn[found.masks[0]], axis=1) > 20) > 0.9  # The grey image is tinted there.
    assert "Mask AP" in cli("eval", model, shapes)[1]


def test_changed_polygons_are_another_job(tmp_path):
    draw_shapes(tmp_path / "data")
    options = {"model": "swin-cascade-s", "out": tmp_path / "out", "steps": 1, "pretrained": False}
    workflows.train(tmp_path / "data", **options)
    labels = json.loads((tmp_path / "data/train/0.json").read_text())
    (x1, y1), (x2, _), (_, y2) = labels["shapes"][0]["points"]
    labels["shapes"][0]["points"] = [(x1, y1), (x2, y1), (x2, y2)]
    (tmp_path / "data/train/0.json").write_text(json.dumps(labels))
    with pytest.raises(EdgekitError, match="differs in polygons"):
        workflows.train(tmp_path / "data", **options)


def test_a_teacher_with_two_learning_rates_resumes_exactly(shapes, tmp_path, monkeypatch):
    def train(name):
        workflows.train(shapes, model="swin-cascade-s", out=tmp_path / name, steps=4, pretrained=False)
        return (tmp_path / name / "weights.safetensors").read_bytes()

    def interrupted(self, step, used, whole=loader.BatchLoader.forward):
        if step == 2:
            raise KeyboardInterrupt
        return whole(self, step, used)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(fit, "SAVE_EVERY_SECONDS", 0)
        patched.setattr(loader.BatchLoader, "forward", interrupted)
        train("broken")
    assert (tmp_path / "broken/resume.safetensors").exists() and train("broken") == train("unbroken")


def test_swin_takes_boxes_alone(boards, tmp_path):
    done = workflows.train(boards, model="swin-cascade-s", out=tmp_path, steps=2, pretrained=False)
    found = edgekit.load(tmp_path).predict(np.zeros((50, 70), np.uint8), min_score=0)
    assert "mask_ap" not in done["validation"] and len(found) and found.masks is None


def test_parts_that_are_switched_off_stay_off(shapes, cli, tmp_path):
    command = ("train", shapes, "--model", "sshp-yolo-s", "--out", tmp_path, "--steps", 1)
    assert cli(*command, "--without", "siou, elan-c")[0] == 0
    assert edgekit.load(tmp_path).manifest.architecture.spec["without"] == ["elan-c", "siou"]
    status, _, error = cli(*command)
    assert status == 2 and "differs in without" in error

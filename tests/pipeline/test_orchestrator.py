import json
import shutil

import numpy as np
import pytest
import torch

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.core.manifest import StepDetails
from edgekit.nn.render import rendered
from edgekit.pipeline import clock, orchestrator
from edgekit.pipeline.results import AnomalyResult, StageResult
from edgekit.train.data import loader


def test_the_clock_ends_training_and_a_resume_gets_only_what_is_left(boards, fake_time, tmp_path, monkeypatch):
    forward, steps = loader.BatchLoader.forward, []

    def four_seconds_a_step(self, step, used):
        steps.append(step)
        if steps == list(range(9)):
            raise KeyboardInterrupt
        fake_time.now += 4
        return forward(self, step, used)

    monkeypatch.setattr(loader.BatchLoader, "forward", four_seconds_a_step)
    with pytest.raises(KeyboardInterrupt):
        workflows.train(boards, model="ghost-pico", out=tmp_path, minutes=1)
    done = workflows.train(boards, model="ghost-pico", out=tmp_path, minutes=1)
    seconds = 60 - clock.START_AND_EXIT_SECONDS - orchestrator.SAVING_SECONDS
    assert (done["seconds"], done["steps"]) == (seconds, seconds / 4)
    assert steps == [*range(9), *range(6, done["steps"])]  # The state was last saved after 24 seconds.


class OnnxTeacher:
    """Runs in ONNX Runtime, and offers boxes but no features."""

    context = 0

    def __init__(self, file):
        self._model = edgekit.load(file, threads=1)
        self.manifest = self._model.manifest

    def predictor(self):
        return self._model

    def knowledge(self, pixels):
        outputs = zip(*(self._model.runner.run(crop[None]) for crop in pixels.cpu().numpy()), strict=True)
        boxes, scores = (torch.from_numpy(np.concatenate(each)).to(pixels.device) for each in outputs)
        grid = {8: pixels[:, None, ::8, ::8, 0]}
        return rendered(grid, [8], boxes, scores)._replace(features={})


def test_a_teacher_need_not_be_a_pytorch_model(float_onnx, boards, tmp_path):
    unlabelled = shutil.copytree(boards / "test/images", tmp_path / "unlabelled")
    options = {"student": "ghost-pico", "losses": ["score", "box"], "unlabelled": unlabelled, "steps": 3}
    workflows.distill(boards, teacher=OnnxTeacher(float_onnx), out=tmp_path / "out", **options)
    history = np.genfromtxt(tmp_path / "out/history.csv", delimiter=",", names=True)
    assert (history["kdscore"] > 0).all() and (history["kdbox"] > 0).all()
    assert any(json.loads((tmp_path / "out/model-labels.json").read_text())[-8:])


def test_each_stage_records_whether_its_model_has_learned(student, boards, tmp_path, capsys):
    blind = workflows.train(boards, model="ghost-pico", out=tmp_path / "blind", steps=1)
    assert "it found only 0%" in blind["not_learned"] and "has not learned" in capsys.readouterr().err
    assert edgekit.load(tmp_path / "blind").manifest.not_learned == blind["not_learned"]
    assert workflows.quantize(tmp_path / "blind", boards, out=tmp_path / "blind-int8")["not_learned"]
    assert workflows.quantize(student, boards, out=tmp_path / "int8")["not_learned"] is None
    assert edgekit.load(tmp_path / "int8").manifest.not_learned is None


def test_a_model_that_was_saved_but_not_scored_is_not_trusted(student, boards, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(orchestrator, "validate", interrupt)
        workflows.quantize(student, boards, out=tmp_path)
    assert "stopped before it was tested" in edgekit.load(tmp_path).manifest.not_learned
    workflows.quantize(student, boards, out=tmp_path)
    assert edgekit.load(tmp_path).manifest.not_learned is None


def test_pretrained_stops_a_resume_only_where_it_matters(teacher, boards, tmp_path, monkeypatch):
    options = {"teacher": teacher, "student": "ghost-pico", "out": tmp_path / "student", "steps": 1}
    assert workflows.distill(boards, pretrained=False, **options) == workflows.distill(boards, **options)
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: None)
    with pytest.raises(EdgekitError, match="differs in pretrained"):
        workflows.train(boards, model="effnetv2-fpn-s", out=shutil.copytree(teacher, tmp_path / "teacher"), steps=2)


@pytest.mark.parametrize(
    ("options", "retrained"),
    [({}, False), ({"minutes": 6}, True), ({"minutes": 6, "steps": 1}, False), ({"retrain": True}, True)],
)
def test_a_pruned_model_is_retrained_if_asked_or_given_the_time(
    student, boards, tmp_path, monkeypatch, options, retrained
):
    file = shutil.copytree(student, tmp_path / "student") / "manifest.json"
    manifest = json.loads(file.read_text())
    manifest["lineage"][-1]["details"]["seconds"] = 600
    file.write_text(json.dumps(manifest))
    monkeypatch.setattr(clock.Clock, "seconds_for", lambda *_: 0)
    done = workflows.prune(file.parent, boards, speedup=1.1, target="gpu", out=tmp_path / "out", **options)
    assert (done["retrained"], "mimic" in done["recipe"]["losses"]) == (retrained, retrained)


def test_progress_goes_to_the_callback(boards, tmp_path):
    workflows.train(boards, model="ghost-pico", out=tmp_path / "out", steps=4, progress=(reports := []).append)
    training = [report for report in reports if report.task == "training out"]
    assert [report.fraction for report in training] == [0.25, 0.5, 0.75, 1, 1] and "box" in training[0].note
    assert reports[-1].task == "scoring"


def test_the_result_types_list_every_detail_of_a_lineage():
    assert StepDetails.model_fields.keys() <= StageResult.__annotations__.keys() | AnomalyResult.__annotations__.keys()


def test_an_earlier_lineage_loses_its_file_names_and_keeps_its_scores():
    details = StepDetails.model_validate({"held_out": {"lot-7.png": 0.25}, "steps": 3})
    assert json.loads(details.model_dump_json()) == {"steps": 3, "held_out": [0.25]}

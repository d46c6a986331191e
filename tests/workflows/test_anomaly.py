import json
import shutil
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit, logit

import edgekit
from edgekit import EdgekitError, GateError, workflows
from edgekit.data import open_dataset
from edgekit.inspection.regions import within
from edgekit.pipeline.good_boards import open_good_boards
from edgekit.pipeline.options import Options
from edgekit.pipeline.results import AnomalyResult
from edgekit.runtime.unknown import CLEAR_ODDS
from edgekit.synth.generate import generate_board
from edgekit.train.data import sampler
from tests.helpers import by_camera, good_board, save_image, write

SPOT = np.array([[70, 50]])


def picture(design=3, shift=0.0):
    return by_camera(good_board(design, 128 + 32 * (design % 3)), shift, -shift, 0, (1, 1))[0]


def save_good(folder):
    folder.mkdir()
    for design in (3, 4):
        for number in range(5):
            Image.fromarray(picture(design, number / 3)).save(folder / f"{design}-{number}.png")


@pytest.fixture
def good(once):
    return once("good", save_good)


@pytest.fixture
def compare(once, good):
    return once("compare", lambda out: workflows.anomaly(good, out=out, steps=120)) / "model.onnx"


@pytest.fixture
def stained(tmp_path):
    pixels = picture()
    pixels[44:56, 64:76] = (40, 40, 220)
    Image.fromarray(pixels).save(tmp_path / "stained.png")
    return tmp_path / "stained.png"


def test_an_unknown_defect_stops_a_board_and_a_clear_one_fails_it(cli, compare, float_onnx, stained, tmp_path):
    Image.fromarray(picture()).save(clean := tmp_path / "clean.png")
    blind = edgekit.load(float_onnx)
    blind.thresholds[:] = 1
    model = edgekit.load(compare)
    judge = edgekit.Inspector(blind, anomaly=model)
    assert judge.inspect(clean).verdict == "PASS"
    found = judge.inspect(stained).found
    assert found.names == ["unknown"] and within(SPOT, found.boxes).all()
    for odds, verdict in ((CLEAR_ODDS * 0.9, "REVIEW"), (CLEAR_ODDS * 1.1, "FAIL")):
        model.thresholds[:] = expit(logit(found.scores[0]) - np.log(odds))
        assert edgekit.Inspector(model).inspect(stained).verdict == verdict
    assert edgekit.Inspector(edgekit.load(compare), ignore=["40,20,100,80"]).inspect(stained).verdict == "PASS"

    status, printed, _ = cli("inspect", float_onnx, stained, "--anomaly", compare, "--out", tmp_path / "out", "--json")
    (row,) = json.loads(printed)
    assert status == 1 and row["detections"][-1]["label"] == "unknown" and row["anomaly_sha256"]
    assert len([*(tmp_path / "out/heat").iterdir()]) == 1
    assert workflows.check(tmp_path / "out/findings")["per_class"]["unknown"] == 1


def test_known_defects_still_fail_a_board_and_another_board_is_an_error(compare, float_onnx, board):
    judge = edgekit.Inspector(edgekit.load(float_onnx), anomaly=edgekit.load(compare))
    result = judge.inspect(generate_board(np.random.default_rng(3), 128)[0])
    assert result.verdict == "FAIL" and {"unknown"} < set(result.found.names)
    assert "matches none of the good boards" in judge.inspect(board).reason
    assert workflows.bench([compare], size=[96], seconds=0.01, memory=False)[0]["p50_ms"] > 0


def test_tinynomaly_learns_to_see_a_stain_and_builds_as_an_engine(good, stained, tmp_path, monkeypatch):
    monkeypatch.setattr(sampler, "BATCH_PIXELS", 4 * 128**2)
    with suppress(GateError):  # So few steps teach it a clear stain, but not half of the faint blemishes.
        workflows.anomaly(good, out=tmp_path / "out", method="tinynomaly", pixel_loss=1, steps=300)
    model = edgekit.load(tmp_path / "out/model.onnx")
    (_, clean), (cells, scores) = (model.run(model.read(image)) for image in (picture(), stained))
    risen = (scores - clean).argmax()
    assert within(SPOT, cells[[risen]] + [-16, -16, 16, 16]).all() and scores[risen] > 1.5 * clean[risen]
    assert (tmp_path / "out/history.csv").read_text().startswith("step,seconds,latent,matching,discriminator,pixel")
    pytest.importorskip("tensorrt_rtx")
    assert workflows.export(tmp_path / "out/model.onnx", format="tensorrt", out=tmp_path / "model.engine")["bytes"]


def test_each_board_gives_a_picture_to_the_threshold_and_stays_in_training(good):
    for method, references in ((None, 2), ("tinynomaly", 0)):
        boards, chosen = open_good_boards(good, Options(), method)
        assert [sample.image.name[0] for sample in boards.validation] == ["3", "4"] and not boards.warnings
        assert len(boards.preprocessing.references) == references and chosen == (method or "compare")


def test_a_labelled_dataset_gives_only_its_good_training_images(good, boards, shapes, tmp_path):
    with pytest.raises(EdgekitError, match="0 different training images without a labelled defect"):
        open_good_boards(shapes, Options())
    data = shutil.copytree(boards, tmp_path / "data")
    for split in ("train", "test"):
        shutil.copytree(good, data / split / "images", dirs_exist_ok=True)
        for file in good.iterdir():
            (data / split / "labels" / f"{file.stem}.txt").touch()
    used = {sample.image for sample in open_good_boards(data, Options(), "memory")[0].dataset.samples}
    unlabelled = {sample.image for sample in open_dataset(data).splits["train"] if not len(sample.labels)}
    assert used == unlabelled >= {data / "train/images" / file.name for file in good.iterdir()}


def test_mvtecs_layout_gives_only_train_good(good, stained, tmp_path):
    root = shutil.copytree(good, tmp_path / "product/train/good").parents[1]
    mask = np.zeros((128, 128), np.uint8)
    mask[44:56, 64:76] = 255
    files = {"test/good/0.png": picture(6), "test/stain/0.png": np.array(Image.open(stained))}
    for name, pixels in (files | {"ground_truth/stain/0_mask.png": mask}).items():
        (root / name).parent.mkdir(parents=True)
        Image.fromarray(pixels).save(root / name)
    used = {sample.image for sample in open_good_boards(root, Options(), "memory")[0].dataset.samples}
    assert used == set((root / "train/good").iterdir())


def test_the_scores_are_returned_by_name_but_the_model_holds_no_names(compare, good):
    done = workflows.anomaly(good, out=compare.parent, steps=120)
    assert [name[0] for name in done["held_out"]] == ["3", "4"] and max(done["held_out"].values()) < done["threshold"]
    assert done.keys() <= AnomalyResult.__annotations__.keys() and edgekit.load(compare).manifest.not_learned is None
    for file in (compare, compare.with_name("manifest.json")):
        assert not any(name.encode() in file.read_bytes() for name in (*done["held_out"], str(good.parent)))


def test_a_model_that_finds_no_blemish_is_saved_but_fails_each_time(cli, good, tmp_path):
    for _ in range(2):
        status, printed, error = cli("anomaly", good, "--out", tmp_path, "--steps", 1)
        assert (status, printed) == (1, "") and "has not learned" in error and "more --minutes" in error
    for manifest in (edgekit.load(model).manifest for model in (tmp_path, tmp_path / "model.onnx")):
        assert manifest.architecture.name == "compare" and "only 0% of the blemishes" in manifest.not_learned


def test_boards_that_all_differ_cannot_be_compared(boards, tmp_path):
    with pytest.raises(EdgekitError, match="several pictures each"):
        workflows.anomaly(boards / "val/images", out=tmp_path, method="compare")
    assert open_good_boards(boards / "val/images", Options())[1] == "memory"


def test_too_few_good_boards_or_a_blank_one_are_named(good, tmp_path):
    (folder := tmp_path / "good").mkdir()
    with pytest.raises(EdgekitError, match="holds no images"):
        workflows.anomaly(folder, out=tmp_path / "out")
    for number in range(8):
        (folder / f"{number}.png").write_bytes((good / f"3-{number % 3}.png").read_bytes())
    with pytest.raises(EdgekitError, match=r"holds 3 different .* at least 4"):
        workflows.anomaly(folder, out=tmp_path / "out")
    save_image(folder / "lens-cap.png", (128, 128))
    with pytest.raises(EdgekitError, match=r"lens-cap\.png cannot be learned .* is blank"):
        workflows.anomaly(folder, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_two_kinds_of_model_are_not_mixed_up(compare, float_onnx, boards, board, tmp_path):
    with pytest.raises(EdgekitError, match="is a detector"):
        workflows.inspect(float_onnx, board, anomaly=float_onnx)
    with pytest.raises(EdgekitError, match="is an anomaly model"):
        workflows.quantize(compare.parent, boards, out=tmp_path)


def test_an_anomaly_models_threshold_is_fitted_on_labelled_or_on_good_boards(compare, stained, tmp_path, capsys):
    (data := tmp_path / "data").mkdir()
    for number in range(12):
        Image.fromarray(picture(3, 0.1 + number / 7)).save(data / f"{number}.png")
    fit = workflows.threshold(compare, data, max_false_rejects=0.4, out=tmp_path / "good.onnx")
    stopped = [row["verdict"] != "PASS" for row in workflows.inspect(tmp_path / "good.onnx", data)]
    assert fit["supported"] and 0 < fit["good_boards_stopped"] == sum(stopped) < 4

    shutil.copy(stained, data)
    write(data / "classes.txt", "stain")
    write(data / "stained.txt", f"0 {70 / 128} {50 / 128} 0.1 0.1")
    for number in range(10):
        write(data / f"{number}.txt", "")
    fit = workflows.threshold(compare, data, out=tmp_path / "labelled.onnx")
    assert "images with no label file were left out" in capsys.readouterr().err
    assert (fit["defects"], fit["escaped"], fit["good_boards"]) == (1, 0, 10)
    assert workflows.inspect(tmp_path / "labelled.onnx", stained)[0]["verdict"] != "PASS"

    scores = workflows.evaluate(compare, data)
    assert scores["image_auroc"] == 1 and scores["pixel_auroc"] > 0.95
    assert scores["good"]["PASS"] == 10 and sum(scores["defective"].values()) == 1 > scores["defective"]["PASS"]

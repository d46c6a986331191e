"""The default anomaly method, on a board that lies anywhere on a floor that is never the same."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.anomaly import resnet
from edgekit.core.boxes import centres
from edgekit.pipeline.good_boards import open_good_boards
from edgekit.pipeline.options import Options
from edgekit.runtime.region import BoardRegion
from tests.helpers import FLOOR_REGION, on_floor


@pytest.fixture
def weights():
    try:
        resnet.resnet18(3, pretrained=True)
    except EdgekitError as error:
        pytest.skip(str(error))


@pytest.fixture
def good(tmp_path):
    (tmp_path / "good").mkdir()
    for number in range(4):
        Image.fromarray(on_floor(number, 3 * number, -2 * number)).save(tmp_path / f"good/{number}.png")
    return tmp_path / "good"


def test_four_pictures_teach_a_board_but_not_its_floor(good, cli, tmp_path, weights):
    options = "--method", "memory", "--region", FLOOR_REGION, "--steps", 24, "--out", tmp_path / "out"
    status, printed, _ = cli("anomaly", good, *options, "--json")
    done, file = json.loads(printed), tmp_path / "out/model.onnx"
    assert status == 0 and list(done["held_out"]) == ["0.png", "1.png", "2.png", "3.png"] and done["caught"] > 0.8
    assert cli("anomaly", good, *options, "--json")[1] == printed
    assert cli("anomaly", good, *options, "--region", "30,30 150,30 150,150")[0] == 2

    for model in (edgekit.load(file), edgekit.load(file.parent)):
        assert model.manifest.precision == "int8" and model.manifest.preprocessing.region.follows
        judge, picture = edgekit.Inspector(model), on_floor(9, 5, -4)
        picture[:20] = (230, 180, 150)  # A hand.
        assert judge.inspect(picture).verdict == "PASS"
        picture[80:100, 90:110] = (40, 40, 220)
        result = judge.inspect(picture)
        assert result.verdict == "FAIL" and np.abs(centres(result.found.boxes[0]) - (100, 90)).max() < 16
        assert "region cannot be found" in judge.inspect(on_floor(9, design=5)).reason
    assert workflows.export(file, precision="fp16", out=tmp_path / "half.onnx", images=good)["parity"]
    pytest.importorskip("tensorrt_rtx")
    assert workflows.export(file, format="tensorrt", out=tmp_path / "model.engine")["bytes"]


def test_a_region_stays_in_place_if_the_board_cannot_be_followed(good):
    Image.fromarray(on_floor(7, design=5)).save(good / "other.png")
    data, _ = open_good_boards(good, Options(), "memory", BoardRegion(FLOOR_REGION))
    assert not data.preprocessing.region.follows and "other.png" in data.warnings[0]
    first, last = (data.images[sample] for sample in (data.train[0], data.train[-1]))
    assert (first[:30] == last[:30]).all() and (first[40:150, 40:150] != last[40:150, 40:150]).any()


def test_large_pictures_are_shrunk_unless_the_user_says_otherwise(good):
    for file in good.iterdir():
        Image.fromarray(np.tile(np.array(Image.open(file)), (3, 3, 1))).save(file)
    scales = [open_good_boards(good, Options(), "memory", shrink=each)[0].preprocessing.scale for each in (None, 1)]
    assert scales == [2, 1]
    with pytest.raises(EdgekitError, match="--shrink 20 would leave"):
        open_good_boards(good, Options(), shrink=20)


def test_real_transistors_that_are_missing_or_turned_are_stopped(real_data, tmp_path, weights):
    (good := tmp_path / "good").mkdir()
    for file in sorted((real_data / "transistor/train/good").iterdir())[:4]:
        shutil.copy(file, good)
    assert workflows.anomaly(good, out=tmp_path / "out", steps=24)["model"] == "memory"
    misplaced, usual = (
        [row["score"] for row in workflows.inspect(tmp_path / "out/model.onnx", sorted(folder.iterdir())[:10])]
        for folder in (real_data / "transistor/test/misplaced", real_data / "transistor/test/good")
    )
    assert np.median(misplaced) > max(0.5, *usual)

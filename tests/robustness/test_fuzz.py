"""Spoiled label files, images and manifests give a result or an `EdgekitError`, and nothing else.

For a longer search, set EDGEKIT_FUZZ to a number of rounds.
"""

import json
import os
import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

import onnx
import pytest

import edgekit
from edgekit import EdgekitError, workflows
from tests.data.test_masks import save_mask
from tests.helpers import save_image, write

ROUNDS = int(os.environ.get("EDGEKIT_FUZZ", 60))
RELEASED = Path(__file__).parents[1] / "released/format-1"
ODD = [
    "",
    "-1",
    "0",
    "1e999",
    "NaN",
    "9" * 30,
    "null",
    "[]",
    "{}",
    "[[]]",
    "true",
    '"x"',
    '""',
    '"\\u0000"',
    "0.5",
    "../..",
]
ODD += ['"\\ud800"', "[1]", "[1,2,3]", "1e30", '"/"', "\0", '"' + "x" * 300 + '"']
SHAPE = {"x": 10, "y": 10, "width": 20, "height": 20, "rotation": 5, "rectanglelabels": ["a"]}
RESULT = {"type": "rectanglelabels", "original_width": 100, "original_height": 80, "value": SHAPE}
FILES = {
    "coco.json": {
        "images": [{"id": 1, "file_name": "a.png", "width": 100, "height": 80}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40], "segmentation": [[1, 2, 31, 2, 31, 42]]},
            {"image_id": 1, "category_id": 1, "segmentation": {"size": [80, 100], "counts": [500, 20, 7480]}},
        ],
    },
    "a.json": {
        "imagePath": "a.png",
        "imageWidth": 100,
        "imageHeight": 80,
        "shapes": [
            {"label": "a", "shape_type": kind, "points": [[9, 9], [14, 16]]} for kind in ("rectangle", "circle")
        ],
    },
    "studio.json": [{"data": {"image": "/upload/a.png"}, "annotations": [{"result": [RESULT]}]}],
    "createml.json": [
        {"image": "a.png", "annotations": [{"label": "a", "coordinates": {"x": 20, "y": 20, "width": 9, "height": 9}}]}
    ],
    "rotated.xml": "<annotation><filename>a.png</filename><object><name>a</name><robndbox><cx>30</cx><cy>30</cy>"
    "<w>20</w><h>9</h><angle>0.5</angle></robndbox></object></annotation>",
    "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\na:250,50,83::\nb:9,90,9::",
    "a.xml": '<?xml version="1.0" encoding="utf-8"?><annotation><filename>a.png</filename><size><width>100</width>'
    "<height>80</height></size><object><name>a</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax>"
    "</bndbox></object></annotation>",
    "cvat.xml": '<annotations><image name="a.png" width="100" height="80">'
    '<box label="a" xtl="1" ytl="2" xbr="30" ybr="40" '
    'rotation="3"/><polygon label="a" points="1,2;30,2;30,40"/><ellipse label="a" cx="9" cy="9" rx="4" ry="5"/></image>'
    "</annotations>",
    "data.yaml": "path: .\ntrain: .\nnames: {0: a, 1: b}",
    "a.txt": "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.3 0.1 0.3 0.4",
}


def spoiled(text, rng):
    for _ in range(rng.randint(1, 2)):
        pattern = rng.choice([r"[\d.]+", r"[\d.]+", r'"[^"]*"', r"\[[^][]*\]", r"\{[^{}]*\}", r"\w+", r"."])
        if spans := [match.span() for match in re.finditer(pattern, text)]:
            start, stop = rng.choice(spans)
            text = text[:start] + rng.choice(ODD) + text[stop:]
    return text


def flipped(content, rng):
    content = bytearray(content[: rng.choice([None, None, None, rng.randrange(1, len(content))])])
    for _ in range(rng.randint(1, 3)):
        content[rng.randrange(min(len(content), rng.choice([40, 200, 10**9])))] = rng.choice(
            [0, 255, rng.randrange(256)]
        )
    return bytes(content)


def faults(attempt, inputs):
    """Return one input for each kind of fault."""
    found = {}
    for each in inputs:
        try:
            with suppress(EdgekitError):
                attempt(each)
        except Exception as error:
            found.setdefault(f"{type(error).__name__}: {str(error)[:50]}", each[:700])
    return found


@pytest.mark.parametrize("name", FILES)
def test_labels(tmp_path, name):
    text, rng = FILES[name] if isinstance(FILES[name], str) else json.dumps(FILES[name]), random.Random(0)
    save_image(tmp_path / "a.png")
    if name == "labelmap.txt":
        save_mask(tmp_path / "a_mask.png", {(250, 50, 83): (1, 2, 30, 40)}, "RGB")
    for each in ("data.yaml", "a.txt") if name in ("data.yaml", "a.txt") else ():
        write(tmp_path / each, FILES[each])

    def attempt(text):
        write(tmp_path / name, text)
        return workflows.check(tmp_path)

    assert attempt(text)["boxes"]
    assert faults(attempt, (spoiled(text, rng) for _ in range(ROUNDS))) == {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif", "webp"])
def test_images(tmp_path, suffix):
    image, rng = save_image(tmp_path / f"a.{suffix}", (32, 24)), random.Random(0)
    content = image.read_bytes()

    def attempt(content):
        image.write_bytes(content)
        edgekit.core.images.read_image(image)

    assert faults(attempt, (flipped(content, rng) for _ in range(ROUNDS))) == {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("image", "mask", "mode"),
    [
        ("images/a.png", "masks/a.png", "P"),
        ("a.png", "a_label.bmp", "RGB"),
        ("a.png", "a_mask.tif", "L"),
        ("test/open/a.png", "ground_truth/open/a_mask.png", "L"),
    ],
)
def test_masks(tmp_path, image, mask, mode):
    save_image(tmp_path / image), save_image(tmp_path / "train/good/b.png")
    file, rng = save_mask(tmp_path / mask, {1: (1, 2, 30, 40), 2: (50, 50, 60, 60)}, mode), random.Random(0)
    content = file.read_bytes()

    def attempt(content):
        file.write_bytes(content)
        return workflows.check(tmp_path)

    assert attempt(content)["boxes"] == 2
    assert faults(attempt, (flipped(content, rng) for _ in range(ROUNDS))) == {}


@pytest.mark.filterwarnings("ignore")
def test_manifests_and_models(tmp_path):
    folder, rng = shutil.copytree(RELEASED, tmp_path / "released"), random.Random(0)
    manifest = json.dumps(json.loads((folder / "checkpoint/manifest.json").read_text()) | {"lineage": []})
    model = onnx.load(folder / "model.onnx")

    def use(path):
        edgekit.load(path, threads=1).predict(folder / "board.png")

    def as_checkpoint(text):
        use(write(folder / "checkpoint/manifest.json", text).parent)

    def as_onnx(content):
        (folder / "spoiled.onnx").write_bytes(content)
        use(folder / "spoiled.onnx")

    def labelled(text):
        onnx.helper.set_model_props(model, {"edgekit": text})
        return model.SerializeToString()

    texts = [spoiled(manifest, rng) for _ in range(ROUNDS // 2)]
    files = [*(flipped(labelled(manifest), rng) for _ in texts), *map(labelled, texts)]
    assert faults(as_checkpoint, texts) | faults(as_onnx, files) == {}

"""Teachers at a tiny size, and pictures that they learn in seconds."""

import json

import numpy as np
from PIL import Image, ImageDraw

SIDE = 64
TINY = {
    "effnetv2-fpn-s": {"width": 32},
    "dinov2-s": {"layers": (1,), "width": 32},
    "sshp-yolo-s": {"stem": ((16, 1, 1),), "stages": {4: (8, 16), 8: (16, 32), 16: (16, 32)}, "neck": {8: 32, 16: 32}},
    "sm-fsod-s": {"width": 32, "hidden": 64, "decoders": 1},
    "swin-cascade-s": {"depths": (1, 1), "embedding": 32, "width": 16, "hidden": 64},
}
STEPS = {"effnetv2-fpn-s": 100, "dinov2-s": 120, "sshp-yolo-s": 120, "sm-fsod-s": 100, "swin-cascade-s": 280}
SHAPES = {
    "wedge": (240, [(0, 0), (1, 0), (0, 1)]),
    "diamond": (10, [(0.5, 0), (1, 0.5), (0.5, 1), (0, 0.5)]),
    "bow": (190, [(0, 0), (1, 1), (1, 0), (0, 1)]),
}


def draw(path, rng, names, labelled=None):
    """Write a picture with a row of shapes, and LabelMe polygons for the first `labelled`. Each fills half its box."""
    picture, shapes = Image.fromarray(rng.integers(110, 130, (SIDE, SIDE * len(names)), dtype=np.uint8)), []
    for place, name in enumerate(names):
        (x, y), (width, height), (grey, corners) = rng.uniform(2, 28, 2), rng.uniform(22, 34, 2), SHAPES[name]
        points = [(place * SIDE + x + across * width, y + down * height) for across, down in corners]
        ImageDraw.Draw(picture).polygon(points, grey)
        shapes.append({"label": name, "points": points})
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)
    path.with_suffix(".json").write_text(json.dumps({"shapes": shapes[:labelled]}))


def draw_shapes(folder):
    rng = np.random.default_rng(0)
    for number in range(32):
        draw(folder / ("train" if number < 24 else "val") / f"{number}.png", rng, [("wedge", "diamond")[number % 2]])

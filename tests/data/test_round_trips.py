"""A dataset written in each format reads back the same."""

import json
import tempfile
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgekit.data import open_dataset
from tests.data.test_masks import save_mask
from tests.helpers import save_image, write

CLASSES = ["open", "0402", "no", "Lötbrücke", "短路", "a <b> & c"]
WIDTH, HEIGHT = 120, 80


def edges(side):
    return st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True).map(sorted)


OBJECTS = st.builds(
    lambda name, x, y: (name, x[0], y[0], x[1], y[1]), st.sampled_from(CLASSES), edges(WIDTH), edges(HEIGHT)
)
NAMES = st.sampled_from(["a.png", "board 7.JPG", "плата.v2.bmp", "50%.tif"])
BOARDS = st.dictionaries(NAMES, st.lists(OBJECTS, max_size=4, unique=True), min_size=1)


def coco(root, boards):
    annotations = [
        {"image_id": image, "category_id": 7 * CLASSES.index(name), "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for image, objects in boards.items()
        for name, x1, y1, x2, y2 in objects
    ]
    images = [{"id": image, "file_name": f"D:\\old\\{image}"} for image in boards]
    categories = [{"id": 7 * number, "name": name} for number, name in enumerate(CLASSES)]
    write(root / "labels.json", json.dumps({"images": images, "categories": categories, "annotations": annotations}))


def yolo(root, boards):
    write(root / "data.yaml", f"train: images\nnames: {json.dumps(CLASSES, ensure_ascii=False)}")
    for image, objects in boards.items():
        lines = []
        for name, x1, y1, x2, y2 in objects:
            fractions = np.array([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]) / [WIDTH, HEIGHT, WIDTH, HEIGHT]
            lines.append(" ".join(map(str, [CLASSES.index(name), *fractions])))
        write(root / f"labels/{Path(image).stem}.txt", "\r\n".join(lines))


def voc(root, boards):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    for image, objects in boards.items():
        text = "".join(f"<object><name>{escape(name)}</name>{box.format(*rest)}</object>" for name, *rest in objects)
        write(root / f"{Path(image).stem}.xml", f"<annotation>{text}</annotation>")


def cvat(root, boards):
    box, text = '<box label={} xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>', ""
    for image, objects in boards.items():
        shapes = "".join(box.format(quoteattr(name), *rest) for name, *rest in objects)
        text += f'<image name="{image}" width="{WIDTH}" height="{HEIGHT}">{shapes}</image>'
    write(root / "annotations.xml", f"<annotations>{text}</annotations>")


def labelme(root, boards):
    for image, objects in boards.items():
        shapes = [{"label": name, "shape_type": "rectangle", "points": [box[2:], box[:2]]} for name, *box in objects]
        write(root / f"{Path(image).stem}.json", json.dumps({"shapes": shapes, "imagePath": image}))


def label_studio(root, boards):
    def region(name, x1, y1, x2, y2):
        percent = np.array([x1, y1, x2 - x1, y2 - y1]) * 100 / [WIDTH, HEIGHT, WIDTH, HEIGHT]
        value = dict(zip(("x", "y", "width", "height"), percent.tolist(), strict=True)) | {"rectanglelabels": [name]}
        return {"original_width": WIDTH, "original_height": HEIGHT, "value": value}

    tasks = [
        {
            "data": {"image": f"/data/upload/1/0123abcd-{image}"},
            "annotations": [{"result": [region(*o) for o in objects]}],
        }
        for image, objects in boards.items()
    ]
    write(root / "export.json", json.dumps(tasks))


def createml(root, boards):
    def box(name, x1, y1, x2, y2):
        centre = {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2}
        return {"label": name, "coordinates": centre | {"width": x2 - x1, "height": y2 - y1}}

    entries = [{"image": image, "annotations": [box(*each) for each in objects]} for image, objects in boards.items()]
    write(root / "labels.json", json.dumps(entries))


def boxes_by_image(dataset):
    return {
        each.image.name: [
            (dataset.classes[n], *box) for n, box in zip(each.labels, each.boxes.round(3).tolist(), strict=True)
        ]
        for each in dataset.samples
    }


@pytest.mark.parametrize("save", [coco, yolo, voc, cvat, labelme, label_studio, createml])
@settings(max_examples=15)
@given(boards=BOARDS)
def test_what_is_written_is_read(save, boards):
    with tempfile.TemporaryDirectory() as folder:
        for image in boards:
            save_image(Path(folder, "images", image), (WIDTH, HEIGHT))
        save(Path(folder), boards)
        dataset = open_dataset(folder)
    assert (boxes_by_image(dataset), dataset.warnings) == (boards, ())


def indexed_masks(root, image, name, box):
    write(root / "classes.txt", "\n".join(CLASSES))
    save_image(root / "images" / image, (WIDTH, HEIGHT))
    save_mask(root / f"masks/{Path(image).stem}.png", {CLASSES.index(name) + 1: box}, size=(WIDTH, HEIGHT))


def mvtec(root, image, name, box):
    save_image(root / "test" / name / image, (WIDTH, HEIGHT))
    save_mask(root / f"ground_truth/{name}/{Path(image).stem}_mask.png", {255: box}, size=(WIDTH, HEIGHT))


@pytest.mark.parametrize("save", [indexed_masks, mvtec])
@settings(max_examples=15)
@given(boards=st.dictionaries(NAMES, OBJECTS.filter(lambda each: "<" not in each[0]), min_size=1))
def test_a_painted_box_is_read(save, boards):
    with tempfile.TemporaryDirectory() as folder:
        save_image(Path(folder, "train/good/good.png"))
        for image, (name, *box) in boards.items():
            save(Path(folder), image, name, box)
        dataset = open_dataset(folder)
    assert boxes_by_image(dataset) == {"good.png": []} | {image: [each] for image, each in boards.items()}

"""What labelling tools really export, and what else lies in a dataset's folder."""

import json

import numpy as np
import pytest

from edgekit import EdgekitError, workflows
from edgekit.data import open_dataset
from edgekit.data.splits import with_validation
from tests.data.test_masks import found, save_mask
from tests.data.test_readers import BOX, coco, cvat, deeppcb, drawn, label_studio, labelme, voc, yolo
from tests.helpers import save_image, write

LINE = "0.25 0.5 0.3 0.5"  # BOX, as YOLO writes it.


def voc_with(root, shape, extra=""):
    return write(voc(root), f"<annotation>{extra}<object><name>short</name>{shape}</object></annotation>")


def bndbox(*edges):
    return "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format(*edges)


def createml(root, keys=("image", "annotations")):
    save_image(root / "test-point.png")
    box = {"label": "short", "coordinates": {"x": 25, "y": 40, "width": 30, "height": 40}}
    return write(root / "test-point.json", json.dumps([{keys[0]: "test-point.png", keys[1]: [box]}]))


def masks(root):
    save_image(root / "images/a.png"), save_mask(root / "masks/short/a.png", {255: BOX})


def labelled(root, *paths, number=0):
    for path in paths:
        save_image(root / f"{path}.png")
        write(root / f"{path.replace('images', 'labels').replace('Images', 'Labels')}.txt", f"{number} {LINE}")


def stems(dataset):
    return {name: [sample.image.stem for sample in split] for name, split in dataset.splits.items()}


TURNED = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
POSE = "train: train/images\nnames: [open, short]\nkpt_shape: [2, {}]"


@pytest.mark.parametrize(
    ("make", "change", "polygons"),
    [
        (coco, {"annotation": {"bbox": [5, 25, 40, 30], "attributes": {"rotation": 90.0}}}, 1),
        (coco, {"annotation": {"attributes": {"rotation": "reversed"}}}, 0),
        (voc_with, {"shape": bndbox(5, 25, 45, 55) + TURNED}, 1),
        (voc_with, {"shape": "<robndbox><cx>25</cx><cy>40</cy><w>40</w><h>30</h><angle>1.5708</angle></robndbox>"}, 1),
        (labelme, {"shapes": [{"shape_type": "rotation", "points": [[10, 20], [40, 20], [40, 60], [10, 60]]}]}, 1),
        (yolo, {"line": f"1 {LINE} 0.2 0.4 0.3 0.6", "config": POSE.format(2)}, 0),
        (yolo, {"line": f"1 {LINE} 0.2 0.4 2 0.3 0.6 2", "config": POSE.format(3)}, 0),
        (yolo, {"line": f"1 {LINE} 0.87"}, 0),
        (yolo, {"config": "names: [open, short]\nnc: 2"}, 0),
        (createml, {}, 0),
        (createml, {"keys": ("imagefilename", "annotation")}, 0),
        (coco, {"image": {"width": None, "height": None}}, 0),
        (voc_with, {"shape": bndbox(*BOX), "extra": "<size><width>None</width><height/></size>"}, 0),
        (labelme, {"imageWidth": None, "imageHeight": "", "imagePath": None}, 0),
    ],
)
def test_each_dialect_gives_its_box(tmp_path, make, change, polygons):
    make(tmp_path, **change)
    dataset = open_dataset(tmp_path)
    (sample,) = dataset.split("train")
    assert np.allclose(sample.boxes, [BOX], atol=1e-3)
    assert (dataset.classes[sample.labels[0]], len(sample.outlines)) == ("short", polygons)


def test_a_positive_angle_turns_clockwise(tmp_path):
    voc_with(tmp_path, "<robndbox><cx>50</cx><cy>40</cy><w>50</w><h>0</h><angle>0.6435011</angle></robndbox>")
    assert np.allclose(open_dataset(tmp_path).samples[0].outlines[0][0][:4], [30, 25, 70, 55])


@pytest.mark.parametrize(
    ("make", "change", "box"),
    [
        (voc, {"xmax": "<xmax>10</xmax>"}, [10, 20, 11, 60]),
        (voc_with, {"shape": bndbox(100, 20, 100, 60)}, [99, 20, 100, 60]),
        (deeppcb, {"line": "10 20 40 20 2"}, [10, 20, 40, 21]),
        (coco, {"annotation": {"bbox": [10, 20, 0, 40]}}, [10, 20, 11, 60]),
    ],
)
def test_a_box_may_be_one_pixel_wide(tmp_path, make, change, box):
    assert open_dataset(make(tmp_path, **change)).samples[0].boxes.tolist() == [box]


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (yolo, {"line": "0 0.5 0.5 0 0"}),
        (coco, {"annotation": {"iscrowd": 1}}),
        (coco, {"annotation": {"bbox": [5, 5, 0, 0]}}),
        (voc_with, {"shape": bndbox(0, 0, 0, 0)}),
        (deeppcb, {"line": "5 5 5 5 1"}),
        (cvat, {"shape": '<polyline label="short" points="1,1;9,9"/>'}),
        (cvat, {"shape": '<tag label="NG"/>'}),
        (labelme, {"shapes": [{"shape_type": "new kind", "points": [[1, 1], [9, 9]]}]}),
        (labelme, {"shapes": [{"label": "__ignore__", "points": [[1, 1], [9, 9], [1, 9]]}]}),
        (labelme, {"shapes": [], "flags": {"defective": True}}),
        (label_studio, drawn(x=5, y=5, width=1)),
        (label_studio, {"annotations": [{"result": [{"value": {"choices": ["Defect"]}}]}]}),
    ],
)
def test_a_marked_image_without_a_box_is_never_a_good_board(tmp_path, make, change):
    make(tmp_path, **change)
    with pytest.raises(EdgekitError, match=r"no labelled images.*left out"):
        open_dataset(tmp_path)


def test_other_images_outlive_one_that_is_left_out(tmp_path):
    labelme(tmp_path, name="box"), labelme(tmp_path, [{"shape_type": "point", "points": [[5, 5]]}], name="point")
    labelme(tmp_path, [], "flagged", flags={"short": True})
    labelme(tmp_path, [], "good", flags={"short": False, "reviewed": True})
    dataset = open_dataset(tmp_path)
    assert stems(dataset) == {"train": ["box", "good"]} and "flagged.jpg and 1 more" in dataset.warnings[-1]


def test_a_coco_image_with_no_size_and_no_boxes_may_be_unlabelled(tmp_path):
    file = coco(tmp_path, image={"width": None, "height": None})
    write(file, json.dumps(json.loads(file.read_text()) | {"annotations": []}))
    assert "may be unlabelled" in open_dataset(tmp_path).warnings[0]


@pytest.mark.parametrize("make", [yolo, coco, voc, cvat, labelme, label_studio, createml, deeppcb, masks])
def test_unrelated_and_hidden_files_are_not_labels(tmp_path, make):
    make(tmp_path)
    clutter = {
        "notes.json": '{"categories": [{"id": 0, "name": "open"}], "info": {}}',
        "upload.json": '{"images": [{"file_name": "a.png"}], "annotations": "by the night shift"}',
        "drawing.json": '{"shapes": ["round"]}',
        "settings.json": "{ // A comment.\n}",
        "empty.json": "",
        "camera.xml": "<camera><annotations/></camera>",
        "broken.xml": "<camera>",
        "camera.yaml": "usernames: [a]",
        "docs/broken.yml": "a: [",
        "train/labels/._a.txt": "\0",
        "._a.xml": "<annotation",
        ".backup/data.yaml": "train: a\nnames: [b]",
    }
    for name, text in clutter.items():
        write(tmp_path / name, text)
    dataset = open_dataset(tmp_path)
    assert (dataset.format, dataset.warnings) == (make.__name__.replace("_", "-"), ())
    assert np.allclose(dataset.samples[0].boxes, [BOX])


@pytest.mark.parametrize("make", [coco, voc, cvat, labelme, createml])
def test_an_image_that_no_label_file_names_is_reported(tmp_path, make):
    file = make(tmp_path)
    save_image(open_dataset(tmp_path).samples[0].image.with_name("forgotten.png"))
    assert "forgotten.png" in open_dataset(tmp_path).warnings[0] and not open_dataset(file).warnings


@pytest.mark.parametrize("name", ["boards.zip", "boards.tar.gz", "boards.7z", "boards.RAR"])
def test_an_archive_must_be_unpacked(tmp_path, name):
    for place in (write(tmp_path / name, "packed"), tmp_path):
        with pytest.raises(EdgekitError, match=f"{name} is an archive.*unpack"):
            open_dataset(place)


@pytest.mark.parametrize("encoding", ["gb2312", "utf-16", "utf-8"])
@pytest.mark.parametrize("make", [voc, cvat])
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, make, encoding):
    file = make(tmp_path)
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + file.read_text("utf-8").replace("short", "开路")
    file.write_bytes(text.encode(encoding))
    assert open_dataset(tmp_path).classes == ("开路",)


def test_a_yolo_path_that_exists_as_written_wins(tmp_path):
    labelled(tmp_path, "v1/images/train/a", number=1), labelled(tmp_path, "v2/images/train/b")
    config = write(tmp_path / "v2/data.yaml", "train: [../v1/images/train, images/train]\nnames: [open, short]")
    assert found(open_dataset(config)) == {"train/a": [("short", BOX)], "train/b": [("open", BOX)]}
    (tmp_path / "v1").rename(tmp_path / "moved")
    with pytest.raises(EdgekitError, match="lead to the same folder"):
        open_dataset(config)


def test_each_folder_may_have_its_own_class_list(tmp_path):
    labelled(tmp_path, "1/a", "2/b")
    write(tmp_path / "1/classes.txt", "open\nshort"), write(tmp_path / "2/classes.txt", "spur\nopen")
    assert found(open_dataset(tmp_path)) == {"train/a": [("open", BOX)], "train/b": [("spur", BOX)]}
    labelled(tmp_path, "3/c")
    with pytest.raises(EdgekitError, match=r"1.classes\.txt and .*2.classes\.txt"):
        open_dataset(tmp_path)


def test_a_class_list_that_disagrees_with_the_yaml_is_reported(tmp_path):
    yolo(tmp_path), write(tmp_path / "train/labels/classes.txt", "short\nopen")
    assert "classes.txt" in open_dataset(tmp_path).warnings[0]


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "Train: Train.txt\nValidation: Validation.txt\nTEST: Test.txt\nnames: [open]"},
        {"obj.names": "open"},
    ],
)
def test_yolo_splits_from_lists_in_any_letter_case(tmp_path, files):
    labelled(tmp_path, "Images/a", "Images/b", "Images/c")
    lists = {"Train.txt": "data/Images/a.png\nImages/._a.png", "Validation.txt": "Images\\b.png"}
    for name, text in (files | lists | {"Test.txt": "./Images/c.png"}).items():
        write(tmp_path / name, text)
    assert stems(open_dataset(tmp_path)) == {"train": ["a"], "val": ["b"], "test": ["c"]}


@pytest.mark.parametrize("names", [("Train", "Validation", "Test"), ("trainval", "valid", "testing")])
def test_voc_prefers_the_main_lists_in_any_spelling(tmp_path, names):
    for stem, name in zip("abc", names, strict=True):
        voc(tmp_path, stem), save_mask(tmp_path / f"SegmentationClass/{stem}.png", {})
        write(tmp_path / f"ImageSets/Main/{name}.txt", stem)
        write(tmp_path / f"ImageSets/Segmentation/{name}.txt", "a")
    voc(tmp_path, "unlisted")
    dataset = open_dataset(tmp_path)
    assert stems(dataset) == {"train": ["a"], "val": ["b"], "test": ["c"]}
    assert ["unlisted.jpg" in warning for warning in dataset.warnings] == [True]


def test_a_listed_image_that_does_not_exist_is_reported(tmp_path):
    voc(tmp_path, "a"), write(tmp_path / "ImageSets/Main/test.txt", "gone")
    assert "test.txt" in open_dataset(tmp_path).warnings[0]


def test_an_empty_export_is_named(tmp_path):
    write(coco(tmp_path), "")
    with pytest.raises(EdgekitError, match=r"train2017\.json is empty or damaged"):
        open_dataset(tmp_path)


def test_deeppcb_takes_a_validation_list_and_has_aligned_golden_boards(tmp_path):
    line = deeppcb(tmp_path).read_text()
    save_image(tmp_path / "g/1/8_test.png"), write(tmp_path / "g/1_not/8.txt", "")
    write(tmp_path / "trainval.txt", line + line.replace("7", "8")), write(tmp_path / "Val.txt", line)
    dataset = open_dataset(tmp_path)
    assert (stems(dataset), dataset.aligned_golden) == ({"train": ["8_test"], "val": ["7_test"]}, True)


def test_missing_and_empty_splits_are_reported_and_validation_is_held_out(tmp_path):
    labelled(tmp_path, "train/images/a", "train/images/b", "train/images/c")
    (tmp_path / "valid/images").mkdir(parents=True)
    write(tmp_path / "data.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [a]")
    dataset = open_dataset(tmp_path)
    assert [warning.split()[1] for warning in dataset.warnings] == ["val", "test"]
    assert list(map(len, with_validation(dataset, "image").splits.values())) == [2, 1]


def test_an_empty_coco_split_is_left_out(tmp_path):
    write(coco(tmp_path).with_name("val.json"), '{"images": [], "annotations": [], "categories": []}')
    dataset = open_dataset(tmp_path)
    assert list(dataset.splits) == ["train"] and "the val split" in dataset.warnings[0]


def test_check_reports_its_progress(tmp_path):
    masks(tmp_path)
    reports = []
    workflows.check(tmp_path, progress=reports.append)
    assert {("reading masks", 1), ("reading images", 1)} <= {report[:2] for report in reports}

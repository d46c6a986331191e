import json
import unicodedata
from itertools import groupby

import numpy as np
import pytest

from edgekit import EdgekitError, workflows
from edgekit.data import open_dataset
from tests.helpers import save_image, write

BOX = [10, 20, 40, 60]
WEDGE = [10, 20, 40, 20, 10, 60]


def yolo(root, line="1 0.25 0.5 0.3 0.5", config="train: train/images\nnames: [open, short]\n"):
    save_image(root / "train/images/плата 1.PNG")
    write(root / "train/labels/плата 1.txt", line)
    return write(root / "data.yaml", config)


def coco(root, name="annotations/instances_train2017.json", image=None, annotation=None):
    save_image(root / "train2017/плата 1.png")
    document = {
        "images": [{"id": 7, "file_name": "C:\\boards\\плата 1.png", "width": 100, "height": 80} | (image or {})],
        "categories": [{"id": 90, "name": "short"}, {"id": 5, "name": "open"}],
        "annotations": [{"image_id": 7, "category_id": 90, "bbox": [10, 20, 30, 40]} | (annotation or {})],
    }
    return write(root / name, json.dumps(document))


def voc(root, name="плата 1", xmax="<xmax>40.0</xmax>"):
    save_image(root / f"JPEGImages/{name}.jpg")
    box = f"<bndbox><xmin>10</xmin><ymin>20</ymin>{xmax}<ymax>60</ymax></bndbox>"
    text = f"<annotation><filename>old</filename><object><name> short </name>{box}</object></annotation>"
    return write(root / f"Annotations/{name}.xml", text)


def labelme(root, shapes=({"shape_type": "rectangle", "points": [[40, 60], [10, 20]]},), name="плата 1", **fields):
    save_image(root / f"{name}.jpg")
    document = {"shapes": [{"label": "short"} | shape for shape in shapes], "imagePath": "..\\old.jpg"} | fields
    return write(root / f"{name}.json", json.dumps(document))


def cvat(root, shape='<box label="short" xtl="10" ytl="20" xbr="40" ybr="60"/>', subset="default"):
    save_image(root / "images/плата 1.png")
    labels = "<meta><task><labels><label><name>short</name></label></labels></task></meta>"
    image = f'<image name="day 1/плата 1.png" subset="{subset}" width="100" height="80">{shape}</image>'
    return write(root / "annotations.xml", f"<annotations>\n{labels}{image}</annotations>")


def region(kind="rectanglelabels", **value):
    shape = value or {"x": 10, "y": 25, "width": 30, "height": 50}
    return {"original_width": 100, "original_height": 80, "value": shape | {kind: ["short"]}}


def label_studio(root, annotations=None, image="/data/upload/3/e97d4735-%D0%B6%201.png"):
    annotations = annotations or [{"result": [region()]}]
    save_image(root / "images/ж 1.png")
    return write(root / "project-3.json", json.dumps([{"data": {"img": image}, "annotations": annotations}]))


def brushed(box):
    """Return a box on the 100×80 image as Label Studio packs a brush's pixels, with runs of both kinds."""
    alpha = np.zeros((80, 100, 4), int)
    alpha[box[1] : box[3], box[0] : box[2]] = 255
    bits = f"{alpha.size:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}" + "000" + "001" + "0" * 16
    for value, run in groupby(alpha.ravel()[2:].tolist()):
        bits += f"111{len(list(run)) - 1:016b}{value:08b}"
    return np.packbits(list(map(int, bits))).tolist()


def deeppcb(root, line="10 20 40 60 2"):
    save_image(root / "g/1/7_test.png")
    write(root / "g/1_not/7.txt", line)
    return write(root / "trainval.txt", "g/1/7.jpg g/1_not/7.txt\n")


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("make", [yolo, coco, voc, cvat, labelme, label_studio, deeppcb])
def test_each_format_is_recognised_from_its_folder_and_its_file(tmp_path, make, windows):
    file = make(tmp_path)
    if windows:
        for path in (path for path in tmp_path.rglob("*.*") if path.suffix in (".txt", ".yaml", ".json", ".xml")):
            write(path, "\ufeff" + path.read_text("utf-8").replace("\n", "\r\n") + "\r\n\r\n")
    for dataset in map(open_dataset, (tmp_path, file)):
        (sample,) = dataset.split("train")
        assert dataset.format == make.__name__.replace("_", "-")
        assert np.allclose(sample.boxes, [BOX])
        assert (dataset.classes[sample.labels[0]], sample.size, dataset.warnings) == ("short", (100, 80), ())


@pytest.mark.parametrize(
    ("make", "change", "message"),
    [
        (yolo, {"line": "2 0.5 0.5 0.1 0.1"}, r"1\.txt, line 1: unknown class 2"),
        (yolo, {"line": "0 25 40 30 40"}, "fractions"),
        (yolo, {"line": "0 0.5 0.5 0.1"}, "got 4 numbers"),
        (yolo, {"line": "0 0,5 0,5 0,1 0,1"}, "line 1.*0,5"),
        (yolo, {"line": "0 nan 0.5 0.1 0.1"}, "not finite"),
        (yolo, {"config": "train: nowhere/images\nnames: [a]"}, "'nowhere/images' does not exist"),
        (yolo, {"config": "train: train/images\nnames: [a, a]"}, "share a name"),
        (yolo, {"config": "train: train/images\nnames: []"}, r"data\.yaml names no classes"),
        (yolo, {"config": "train: train/images\nnames: ['', b]"}, "class name '' is empty"),
        (yolo, {"config": "names: [a"}, r"data\.yaml"),
        (coco, {"annotation": {"category_id": 3}}, "unknown class id 3"),
        (coco, {"annotation": {"image_id": 3}}, "unknown image id 3"),
        (coco, {"annotation": {"bbox": [1, 2, 3]}}, r"annotations\.0\.bbox"),
        (coco, {"annotation": {"bbox": [500, 2, 3, 3]}}, "lies outside"),
        (coco, {"image": {"file_name": "gone.png"}}, "'gone.png' is not under"),
        (coco, {"image": {"width": 80, "height": 100}}, "resized or turned"),
        (labelme, {"shapes": [{"points": [[1, 2, 3]]}]}, r"1\.json.*shapes\.0\.points"),
        (labelme, {"shapes": [{"points": [[1, 2]], "shape_type": "circle"}]}, "circle needs its centre"),
        (labelme, {"imageWidth": 80, "imageHeight": 100}, "resized or turned"),
        (voc, {"xmax": ""}, r"1\.xml: an <object> has no bndbox/xmax"),
        (voc, {"xmax": "<xmax>4</xmax>"}, "negative size"),
        (voc, {"xmax": "<xmax>"}, r"1\.xml: mismatched tag"),
        (cvat, {"shape": '<box label="short" xtl="1"/>'}, r"annotations\.xml, image day 1.*'ytl' is missing"),
        (cvat, {"shape": '<box label="x" xtl="1" ytl="1" xbr="5" ybr="5"/>'}, "unlisted class 'x'"),
        (cvat, {"shape": "</image><track/><image>"}, "video tracks"),
        (label_studio, {"image": "s3://bucket/gone.png"}, "'gone.png' is not under"),
        (label_studio, {"annotations": [{"result": [region("choices")]}]}, "task 1: a shape needs one class"),
        (label_studio, {"annotations": [{"result": [region(rle=[0] * 9)]}]}, "not the size of its image"),
        (coco, {"annotation": {"bbox": None}}, "no bbox, and no mask"),
        (deeppcb, {"line": "10 20 40 60 0"}, "unknown class 0"),
    ],
)
def test_bad_labels_name_the_file_and_the_cause(tmp_path, make, change, message):
    make(tmp_path, **change)
    with pytest.raises(EdgekitError, match=message):
        open_dataset(tmp_path)


def test_an_empty_label_file_is_a_good_board_and_a_missing_one_is_reported(tmp_path):
    yolo(tmp_path)
    save_image(tmp_path / "train/images/good.png")
    write(tmp_path / "train/labels/good.txt", "")
    save_image(tmp_path / "train/images/forgotten.png")
    write(tmp_path / "train/labels/orphan.txt", "")
    dataset = open_dataset(tmp_path)
    assert [len(sample.labels) for sample in dataset.samples] == [0, 1]
    assert ["forgotten.png" in dataset.warnings[0], "orphan.txt" in dataset.warnings[1]] == [True, True]


def test_yolo_names_stay_text_and_ids_may_be_sparse(tmp_path):
    yolo(tmp_path, "9 0.1 0.25 0.4 0.25 0.3 0.75", "train: /home/x/set/train/images\nnames: {9: 0402, 2: no}")
    dataset = open_dataset(tmp_path)
    assert dataset.classes == ("no", "0402")
    assert dataset.samples[0].labels.tolist() == [1]
    assert np.allclose(dataset.samples[0].boxes, [BOX])


def test_yolo_validation_that_is_the_training_set_is_not_used(tmp_path):
    yolo(tmp_path, config="train: train/images\nval: ../train/images\nnames: [a, b]")
    assert list(open_dataset(tmp_path).splits) == ["train"]


def test_yolo_from_a_class_list(tmp_path):
    yolo(tmp_path).unlink()
    write(tmp_path / "classes.txt", "open\nshort\n")
    assert open_dataset(tmp_path).samples[0].labels.tolist() == [1]


@pytest.mark.parametrize("length", [0, 90])
def test_a_damaged_coco_split_is_an_error_and_not_a_missing_split(tmp_path, length):
    whole = coco(tmp_path)
    write(tmp_path / "annotations/val.json", whole.read_text()[:length])
    with pytest.raises(EdgekitError, match=r"val\.json"):
        open_dataset(tmp_path)


def test_names_that_look_alike_are_one_class(tmp_path):
    for name, spelling in {"a": "trou bouch\u00e9", "b": "trou\u00a0bouche\u0301"}.items():
        file = voc(tmp_path, name)
        write(file, file.read_text().replace("short", spelling))
    assert open_dataset(tmp_path).classes == ("trou bouch\u00e9",)


def test_voc_splits_come_from_image_sets(tmp_path):
    for name in "abc":
        voc(tmp_path, name)
    for split, names in {"trainval": "a\nb\n", "val": "b\n", "test": "c\n"}.items():
        write(tmp_path / f"ImageSets/Main/{split}.txt", names)
    splits = {name: [sample.image.stem for sample in split] for name, split in open_dataset(tmp_path).splits.items()}
    assert splits == {"train": ["a"], "val": ["b"], "test": ["c"]}


@pytest.mark.parametrize(
    ("name", "format", "classes", "splits"),
    [
        ("deeppcb", "deeppcb", 6, {"train": 1000, "test": 500}),
        ("pku", "yolo", 6, {"train": 301, "val": 32, "test": 120}),
        ("neu-det", "voc", 6, {"train": 1440}),
        ("formats/deeppcb-as-published", "deeppcb", 6, {"train": 4, "test": 2}),
        ("formats/roboflow-yolo", "yolo", 6, {"train": 15, "test": 1}),
        ("formats/roboflow-coco", "coco", 13, {"test": 6}),
        ("formats/voc-pku", "voc", 1, {"train": 1}),
    ],
)
def test_public_datasets(real_data, name, format, classes, splits):
    dataset = open_dataset(real_data / name)
    assert (dataset.format, len(dataset.classes)) == (format, classes)
    assert {name: len(split) for name, split in dataset.splits.items()} == splits


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (yolo, {"line": "1 0.1 0.25 0.4 0.25 0.1 0.75"}),
        (coco, {"annotation": {"segmentation": [WEDGE]}}),
        (labelme, {"shapes": [{"points": np.reshape(WEDGE, (3, 2)).tolist()}]}),
    ],
)
def test_polygons_are_kept_beside_their_boxes(tmp_path, make, change):
    dataset = open_dataset(make(tmp_path, **change))
    (sample,) = dataset.samples
    assert np.allclose(sample.boxes, [BOX]) and np.allclose(sample.outlines, [[WEDGE]]) and not dataset.warnings


@pytest.mark.parametrize(
    ("segmentation", "warning"),
    [
        ({"size": [80, 100], "counts": "abc"}, "not polygons"),
        (WEDGE, "not polygons"),
        ([[10, 20, 40, 60]], "fewer than three"),
        ([[0.1, 0.25, 0.4, 0.25, 0.1, 0.75]], "stray"),
        ([[10, 20, 40, 20, 10, float("nan")]], "stray"),
    ],
)
def test_an_unsound_polygon_costs_only_itself(tmp_path, segmentation, warning):
    dataset = open_dataset(coco(tmp_path, annotation={"segmentation": segmentation}))
    assert (dataset.samples[0].boxes.tolist(), dataset.samples[0].outlines) == ([BOX], ())
    assert warning in dataset.warnings[0]


def test_labelme_groups_circles_and_shapes_that_are_no_objects(tmp_path):
    shapes = [
        {"points": [[10, 20], [20, 20], [10, 30]], "group_id": 0},
        {"points": [[50, 40], [50, 50]], "shape_type": "circle"},
        {"points": [[40, 60], [30, 60], [40, 50]], "group_id": 0},
        {"points": [[1, 1], [9, 9]], "shape_type": "line"},
        {"points": [[1, 1], [9, 9], [1, 9]], "label": "__ignore__"},
    ]
    dataset = open_dataset(labelme(tmp_path, shapes))
    assert np.allclose(dataset.samples[0].boxes, [BOX, [40, 30, 60, 50]])
    assert [len(outline) for outline in dataset.samples[0].outlines] == [2, 1]
    assert dataset.classes == ("short",) and len(dataset.warnings) == 2


def test_labelme_reports_missing_and_damaged_files(tmp_path):
    labelme(tmp_path, name="a"), labelme(tmp_path, shapes=[], name="good"), save_image(tmp_path / "c.jpg")
    dataset = open_dataset(tmp_path)
    assert [len(sample.labels) for sample in dataset.samples] == [1, 0] and "c.jpg" in dataset.warnings[0]
    write(tmp_path / "c.json", '{"vers')
    with pytest.raises(EdgekitError, match=r"c\.json"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(("name", "boxes", "masks"), [("labelme-boxes", 9, 0), ("labelme-polygons", 12, 12)])
def test_labelmes_own_examples(real_data, name, boxes, masks):
    counts = workflows.check(real_data / "formats" / name)
    assert (counts["format"], counts["boxes"], counts["masks"]) == ("labelme", boxes, masks)


RUNS = {"size": [80, 100], "counts": [10 * 80 + 20, *[40, 40] * 29, 40, 20 + 60 * 80]}


def drawn(**value):
    return {"annotations": [{"result": [region("labels", **value)]}]}


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (cvat, {"shape": '<polygon label="short" points="10,20;40,20;10,60"/>'}),
        (cvat, {"shape": '<mask label="short" rle="1,2" left="10" top="20" width="30" height="40"/>'}),
        (cvat, {"shape": '<ellipse label="short" cx="25" cy="40" rx="20" ry="15" rotation="90"/>'}),
        (cvat, {"shape": '<box label="short" xtl="5" ytl="25" xbr="45" ybr="55" rotation="90"/>'}),
        (label_studio, drawn(points=[[10, 25], [40, 25], [10, 75]])),
        (label_studio, drawn(x=40, y=25, width=40, height=37.5, rotation=90)),
        (label_studio, drawn(x=25, y=50, radiusX=15, radiusY=25)),
        (label_studio, drawn(rle=brushed(BOX))),
        (label_studio, {"image": "/data/local-files/?d=boards%5C%D0%B6%201.png"}),
        (coco, {"annotation": {"bbox": [], "segmentation": [WEDGE]}}),
        (coco, {"annotation": {"bbox": None, "segmentation": RUNS}}),
        (coco, {"annotation": {"iscrowd": 1, "segmentation": RUNS, "attributes": {}}}),
    ],
)
def test_every_kind_of_shape_gives_its_box(tmp_path, make, change):
    make(tmp_path, **change)
    assert np.allclose(open_dataset(tmp_path).samples[0].boxes, [BOX])


def test_label_studio_takes_one_annotation_a_task_and_no_unlabelled_task(tmp_path):
    skipped, latest = {"result": [], "was_cancelled": True}, {"result": [], "updated_at": "2"}
    label_studio(tmp_path, [latest, {"result": [region()], "updated_at": "1"}, skipped | {"updated_at": "3"}])
    assert workflows.check(tmp_path)["boxes"] == 0
    label_studio(tmp_path, [latest, {"result": [region()], "ground_truth": True}])
    assert workflows.check(tmp_path)["boxes"] == 1
    label_studio(tmp_path, [skipped])
    with pytest.raises(EdgekitError, match="no labelled images"):
        open_dataset(tmp_path)


def test_a_label_studio_shape_without_a_size_takes_its_images(tmp_path):
    label_studio(tmp_path, [{"result": [region() | {"original_width": None}]}])
    assert open_dataset(tmp_path).samples[0].boxes.tolist() == [BOX]


def test_labels_in_a_second_format_are_reported(tmp_path):
    coco(tmp_path)
    write(tmp_path / "annotations.xml", "<annotations/>")
    assert "annotations.xml holds labels too" in open_dataset(tmp_path).warnings[0]


def test_an_accent_may_be_stored_apart_from_its_letter(tmp_path):
    coco(tmp_path, image={"file_name": "café.png"})
    save_image(tmp_path / unicodedata.normalize("NFD", "café.png"))
    assert open_dataset(tmp_path).samples[0].image.exists()


@pytest.mark.parametrize("make", [coco, voc, cvat, labelme, label_studio])
def test_labels_without_images_can_be_checked_and_not_trained_on(tmp_path, make):
    make(tmp_path)
    for image in [*tmp_path.rglob("*.png"), *tmp_path.rglob("*.jpg")]:
        image.unlink()
    found = workflows.check(tmp_path)
    assert (found["images"], found["boxes"], "holds no images" in found["warnings"][0]) == (1, 1, True)
    with pytest.raises(EdgekitError, match="holds no images"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "format", "images", "boxes"),
    [
        ("cvat/annotations.xml", "cvat", 12, 125),
        ("cvat/instances.json", "coco", 12, 100),
        ("label-studio/boxes.json", "label-studio", 2, 4),
        ("label-studio/polygons.json", "label-studio", 1, 1),
    ],
)
def test_real_exports_without_images(real_data, name, format, images, boxes):
    found = workflows.check(real_data / "formats" / name)
    assert (found["format"], found["images"], found["boxes"]) == (format, images, boxes)

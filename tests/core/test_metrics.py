from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edgekit.core.boxes import Detections
from edgekit.core.masks import Masks
from edgekit.core.metrics import coco_accuracy
from edgekit.data import Sample

CLASSES = ("a", "b", "never labelled")
SIZE = (340, 330)
WEDGE = np.fliplr(np.triu(np.ones((28, 28), "f")))


def scene(rng):
    count = rng.integers(0, 6)
    corners = rng.uniform(0, 200, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 120, (count, 2))])
    wedges = tuple(((x1, y1, x2, y1, x1, y2),) for x1, y1, x2, y2 in boxes.tolist())
    truth = Sample(None, SIZE, boxes, rng.integers(0, 2, count), outlines=wedges)
    guesses = np.repeat(boxes, 3, axis=0) + rng.normal(0, 3, (3 * count, 4))
    masks = Masks(np.tile(WEDGE, (3 * count, 1, 1)), guesses.clip(0), SIZE)
    return truth, Detections(guesses, rng.random(3 * count), rng.integers(0, 3, 3 * count), CLASSES, masks)


def true_rows(truths):
    return [
        {"image_id": image, "category_id": int(label), "bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": [*outline]}
        for image, truth in enumerate(truths)
        for (x1, y1, x2, y2), label, outline in zip(truth.boxes, truth.labels, truth.outlines, strict=True)
    ]


def found_rows(images):
    return [
        {"image_id": image, "category_id": int(label), "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
        | {"segmentation": coco_mask.encode(mask.astype(np.uint8))}
        for image, each in enumerate(images)
        for (x1, y1, x2, y2), label, score, mask in zip(each.boxes, each.labels, each.scores, each.masks, strict=True)
    ]


@pytest.mark.parametrize(("kind", "prefix"), [("bbox", ""), ("segm", "mask_")])
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_pycocotools(seed, kind, prefix):
    rng = np.random.default_rng(seed)
    truths, found = zip(*(scene(rng) for _ in range(30)), strict=True)
    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": image, "width": SIZE[0], "height": SIZE[1]} for image in range(30)],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [
            row | {"id": number, "iscrowd": 0, "area": row["bbox"][2] * row["bbox"][3]}
            for number, row in enumerate(true_rows(truths), start=1)
        ],
    }
    reference.createIndex()
    scorer = COCOeval(reference, reference.loadRes(found_rows(found)), kind)
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()

    ours = coco_accuracy(truths, found, CLASSES).to_json()
    assert [ours[prefix + key] for key in ("ap", "ap50", "ap75")] == pytest.approx(scorer.stats[:3])
    assert list(ours["per_class"]) == ["a", "b"] and ours[f"{prefix}ap"] > 0.1
    assert ours["per_class"]["b"][f"{prefix}ap"] == pytest.approx(scorer.eval["precision"][:, :, 1, 0, -1].mean())


def test_finding_nothing_scores_zero():
    truth, found = scene(np.random.default_rng(0))
    scored = coco_accuracy([truth], [found.select(found.scores > 1)], CLASSES)
    assert scored.ap50 == scored.masks.ap50 == 0


def test_an_object_with_only_a_box_does_not_count_for_masks():
    boxes = np.array([[10, 10, 66, 66], [100, 100, 156, 156]], "f")
    truth = Sample(None, SIZE, boxes, np.zeros(2, int), outlines=((), ((100, 100, 156, 100, 100, 156),)))
    found = Detections(boxes, np.array([0.9, 0.8]), truth.labels, CLASSES, Masks(np.stack([WEDGE] * 2), boxes, SIZE))
    assert coco_accuracy([truth], [found], CLASSES).masks.ap75 == pytest.approx(1)
    assert coco_accuracy([replace(truth, outlines=())], [found], CLASSES).masks is None
    assert coco_accuracy([truth], [replace(found, masks=None)], CLASSES).masks is None

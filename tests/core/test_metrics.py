import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edgekit.core.boxes import Detections
from edgekit.core.metrics import coco_accuracy

CLASSES = ("a", "b", "never labelled")


def scene(rng):
    count = rng.integers(0, 6)
    corners = rng.uniform(0, 200, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 120, (count, 2))])
    truth = Detections(boxes, np.ones(count), rng.integers(0, 2, count), CLASSES)
    guesses = np.repeat(boxes, 3, axis=0) + rng.normal(0, 3, (3 * count, 4))
    return truth, Detections(guesses, rng.random(3 * count), rng.integers(0, 3, 3 * count), CLASSES)


def rows(images):
    return [
        {"image_id": image, "category_id": int(label), "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
        for image, objects in enumerate(images)
        for (x1, y1, x2, y2), label, score in zip(objects.boxes, objects.labels, objects.scores, strict=True)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    truths, found = zip(*(scene(rng) for _ in range(30)), strict=True)
    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(30)],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [
            row | {"id": number, "iscrowd": 0, "area": row["bbox"][2] * row["bbox"][3]}
            for number, row in enumerate(rows(truths), start=1)
        ],
    }
    reference.createIndex()
    scorer = COCOeval(reference, reference.loadRes(rows(found)), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()

    ours = coco_accuracy(truths, found, CLASSES).to_json()
    assert [ours["ap"], ours["ap50"], ours["ap75"]] == pytest.approx(scorer.stats[:3])
    assert list(ours["per_class"]) == ["a", "b"]
    assert ours["per_class"]["b"]["ap"] == pytest.approx(scorer.eval["precision"][:, :, 1, 0, -1].mean())


def test_finding_nothing_scores_zero():
    truth = Detections(np.array([[0.0, 0, 9, 9]]), np.ones(1), np.zeros(1, int), CLASSES)
    assert coco_accuracy([truth], [truth.select(np.zeros(1, bool))], CLASSES).ap50 == 0

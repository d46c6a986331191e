import base64

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.core.boxes import iou
from edgekit.core.manifest import FirstLook
from edgekit.export.relabel import with_manifest
from edgekit.runtime.first_look import FirstLookRunner
from edgekit.runtime.predictor import Predictor
from tests.helpers import ONNX_RUNTIMES, manifest_for


class Blobs:
    """Each cell in a bright blob gives that blob's box, as far as it is in view, and its brightness as the score."""

    runtime = "test"

    def __init__(self, stride):
        self.stride, self.pixels_seen = stride, 0

    def run(self, batch):
        self.pixels_seen += batch.size
        return [np.float32(each) for each in zip(*map(self._find, batch[..., 0]), strict=True)]

    def _find(self, image):
        _, blobs, stats, _ = cv2.connectedComponentsWithStats(np.uint8(image > 0))
        cells = np.s_[self.stride // 2 :: self.stride, self.stride // 2 :: self.stride]
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        return boxes[blobs[cells].ravel()], image[cells].reshape(-1, 1) / 255


def picture(boxes, shape=(512, 640), shade=230):
    pixels = np.zeros(shape, np.uint8)
    for x, y, width, height in boxes:
        pixels[y : y + height, x : x + width] = shade
    return pixels


def model(network, scout=None, threshold=0.2):
    return Predictor(FirstLookRunner(network, scout or Blobs(16), threshold, 32), manifest_for(["a"], multiple=32))


def whole(pixels):
    return listed(Predictor(Blobs(8), manifest_for(["a"], multiple=32)).predict(pixels))


def listed(found):
    return sorted(found.boxes.round().tolist())


@given(st.lists(st.tuples(st.integers(0, 24), st.integers(16, 100), st.integers(16, 100)), min_size=4, max_size=4))
def test_windows_find_what_the_whole_picture_does_from_fewer_pixels(shapes):
    corners = [(0, 0), (600, 0), (130, 200), (300, 470)]  # Three are at its edges.
    pixels = picture([(x + by, y + by, *size) for (x, y), (by, *size) in zip(corners, shapes, strict=True)])
    network = Blobs(8)
    assert listed(model(network).predict(pixels)) == whole(pixels) and len(whole(pixels)) == 4
    assert network.pixels_seen <= 4 * 128**2


def test_a_defect_at_the_edge_of_anothers_window_is_not_reported_in_part():
    pixels = picture([(100, 100, 20, 20), (134, 80, 60, 60)])
    assert listed(model(Blobs(8)).predict(pixels)) == whole(pixels)


@pytest.mark.parametrize("step", [32, 64])
def test_a_crowded_picture_is_looked_at_whole(step):
    pixels, network = picture([(x, y, 16, 16) for x in range(0, 640, step) for y in range(0, 512, step)]), Blobs(8)
    assert listed(model(network).predict(pixels)) == whole(pixels) and network.pixels_seen == pixels.size


def test_the_most_suspicious_place_is_looked_at_however_low_it_scores():
    pixels = np.maximum(picture([(50, 50, 20, 20)], shade=120), picture([(300, 300, 20, 20)], shade=100))
    assert listed(model(Blobs(8), threshold=0.9).predict(pixels)) == [[50, 50, 70, 70]]


def test_a_strip_narrower_than_a_window_and_a_batch_of_unlike_pictures():
    strips = [picture(boxes, (32, 2048)) for boxes in ([(500, 4, 90, 20)], [(16, 0, 20, 20), (900, 8, 20, 20)])]
    predictor = model(Blobs(8))
    outputs = predictor.runner.run(np.stack(strips)[..., None])
    assert [listed(predictor.finish(own, (2048, 32))) for own in zip(*outputs, strict=True)] == [*map(whole, strips)]


@pytest.mark.parametrize("damaged", [0, 1])
def test_a_network_or_scout_that_gives_nan_is_an_error(damaged, monkeypatch):
    runners = Blobs(8), Blobs(16)
    run = runners[damaged].run
    monkeypatch.setattr(runners[damaged], "run", lambda batch: [run(batch)[0], run(batch)[1] * np.nan])
    with pytest.raises(EdgekitError, match="not finite"):
        model(*runners).predict(picture([]))


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_a_file_brings_its_scout_with_it(float_onnx, boards, tmp_path, runtime):
    def with_scout(scout):
        look = FirstLook(scout=base64.b64encode(scout).decode(), threshold=0.2)
        (tmp_path / "model.onnx").write_bytes(with_manifest(float_onnx, first_look=look))
        return tmp_path / "model.onnx"

    scout = onnx.load(float_onnx)  # The student as its own scout, with its classes merged.
    scout.graph.node.append(onnx.helper.make_node("ReduceMax", ["scores", "classes"], ["any"]))
    scout.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2]), "classes"))
    scout.graph.output[1].CopyFrom(onnx.helper.make_tensor_value_info("any", onnx.TensorProto.FLOAT, None))
    panel = cv2.vconcat([cv2.imread(str(each))[..., ::-1] for each in sorted(boards.glob("test/images/*"))])
    panel = cv2.copyMakeBorder(panel, 0, 0, 0, 896, cv2.BORDER_REPLICATE)  # Or it would be too crowded for windows.
    looking, plain = (
        edgekit.load(each, runtime=runtime) for each in (with_scout(scout.SerializeToString()), float_onnx)
    )
    assert len(looking.run(looking.read(panel))[0]) != len(plain.run(plain.read(panel))[0])
    sure = plain.predict(panel, min_score=0.5)
    assert len(sure) and (iou(sure.boxes[:, None], looking.predict(panel).boxes).max(axis=1) > 0.5).mean() > 0.7
    assert workflows.bench(tmp_path / "model.onnx", size=256, seconds=0.05, runtime=runtime)[0]["fps"] > 0
    with pytest.raises(EdgekitError, match=r"the scout in .*model\.onnx"):
        edgekit.load(with_scout(b"damaged"), runtime=runtime)

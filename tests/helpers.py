import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from edgekit.checkpoint import MODELS, Checkpoint
from edgekit.core.manifest import Architecture, Manifest, Preprocessing
from edgekit.nn.assign import Targets
from edgekit.synth.boards import draw_copper, photograph
from edgekit.train.data.views import Batch

RELEASED = Path(__file__).parent / "released/format-1"
needs_openvino = pytest.mark.skipif(sys.version_info < (3, 11), reason="OpenVINO needs Python 3.11")
ONNX_RUNTIMES = ["onnxruntime", pytest.param("openvino", marks=needs_openvino)]


def save_image(path, size=(100, 80)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, 90).save(path)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def manifest_for(classes=("a", "b"), multiple=16, golden=False, architecture=None, **fields):
    sizes = {"usual_size": (128, 128), "largest_size": (256, 256)}
    return Manifest(
        architecture=architecture or Architecture(name="test", family="test", spec={}),
        classes=classes,
        preprocessing=Preprocessing(channels=1, golden=golden, multiple=multiple, **sizes),
        **fields,
    )


def untrained(name, levels=(8,), **changes):
    """Return a checkpoint whose norms have seen a batch, so that signal reaches its outputs."""
    torch.manual_seed(0)
    spec = MODELS[name].fitted(levels).model_copy(update=changes)
    model = spec.build(1, 2)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model(random_batch(128, count=4).pixels)
    architecture = Architecture(name=name, family=spec.family, spec=spec.model_dump(mode="json"))
    return Checkpoint(model.eval(), manifest_for(multiple=model.multiple, architecture=architecture))


def random_batch(side=128, count=2, boxes=((20, 30, 50, 56), (8, 4, 120, 100))):
    pixels = torch.randint(
        0, 256, (count, side, side, 1), dtype=torch.uint8, generator=torch.Generator().manual_seed(1)
    )
    labels = torch.arange(len(boxes)) % 2
    masks = torch.ones(count, len(boxes), 8, 8).tril().bool()
    return Batch(pixels, Targets(torch.tensor(boxes).float().expand(count, -1, -1), labels.expand(count, -1), masks))


def foreign_model(nodes=None, constants=None, shape=(1, 3, 32, 32), outputs=("y",)):
    """Return an ONNX model with the input x; by default one 3×3 convolution from 3 channels to 8."""
    nodes = nodes or [helper.make_node("Conv", ["x", "w"], ["y"], "conv", pads=[1] * 4)]
    constants = constants or {"w": np.random.default_rng(0).normal(size=(8, 3, 3, 3)).astype(np.float32)}
    graph = helper.make_graph(
        nodes,
        "foreign",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def saved(model, path):
    onnx.save(model, path)
    return path


def good_board(design=0, side=320):
    rng = np.random.default_rng(design)
    return photograph(draw_copper(rng, side), rng)


def by_camera(pixels, x=4.3, y=-2.6, degrees=0.8, light=(0.8, 1.1)):
    """Return the board moved, unevenly lit and noisy; and the transform."""
    size = pixels.shape[1::-1]
    matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, 1) + np.array([[0, 0, x], [0, 0, y]])
    moved = np.atleast_3d(cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE))
    lit = moved * np.linspace(*light, size[1])[:, None, None] + np.random.default_rng(0).normal(0, 3, moved.shape)
    return lit.clip(0, 255).astype(np.uint8), matrix


FLOOR_REGION = "32,32 160,32 160,160 32,160"


def on_floor(floor, x=0, y=0, design=3):
    """Return a board that is shifted from `FLOOR_REGION`, on a floor of coloured tiles."""
    tiles = np.random.default_rng(floor).integers(0, 256, (16, 16, 3), np.uint8)
    picture = tiles.repeat(12, axis=0).repeat(12, axis=1)
    picture[32 + y : 160 + y, 32 + x : 160 + x] = by_camera(good_board(design, 128), floor / 20, 0, 0, (1, 1))[0]
    return picture

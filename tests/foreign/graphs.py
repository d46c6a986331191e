"""Small graphs in the forms of other tools' detectors."""

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

from edgekit.runtime.graph import read_onnx

WIDTH, HEIGHT, CELLS = 96, 64, 96 + 24 + 6
HEADER = '<ir_version: 9, opset_import: ["": 19]>'

# Class 0 is the box round all pure red pixels, and class 1 that round the pure blue ones.
FIND_COLOURS = """
    scaled = Mul(images, std)  levels = Add(scaled, mean)  both = Gather<axis=1>(levels, red_and_blue)
    error = Sub(both, white)  distance = Abs(error)  hit = Less(distance, two)  mask = Cast<to=1>(hit)
    across = Mul(mask, ramps)  reach = ReduceMax<keepdims=0>(across, grid_axes)
    signed = Mul(reach, signs)  turned = Add(signed, ends)  corners = Transpose<perm=[1, 2, 0]>(turned)
    present = ReduceMax<keepdims=0>(mask, grid_axes)  column = Unsqueeze(present, last)  score = Mul(column, sure)
    centred = MatMul(corners, to_centres)  fractions = Div(centred, sizes)  by_class = Mul(score, identity)
"""
TABLE = "float[1, rows, columns] output0"
ENDINGS = {
    "yolo": "t = Concat<axis=2>(centred, by_class)  p = Pad(t, cells)  output0 = Transpose<perm=[0, 2, 1]>(p)",
    "end-to-end": "output0 = Concat<axis=2>(corners, score, numbers)",
    "yolov5": "t = Concat<axis=2>(centred, score, identity)  output0 = Pad(t, anchors)",
    "ultralytics-rt-detr": "output0 = Concat<axis=2>(fractions, score, numbers)",
    "yolox": """units = Div(centred, eight)  xy, wh = Split<axis=2, num_outputs=2>(units)  raw_xy = Sub(xy, first_cells)
        size = Abs(wh)  raw_wh = Log(size)  t = Concat<axis=2>(raw_xy, raw_wh, score, identity)
        output0 = Pad(t, cells)""",
    "decoded-yolox": """t = Concat<axis=2>(centred, score, identity)  p = Pad(t, cells)
        output0 = Add(p, background_centres)""",
    "d-fine": """given = Cast<to=1>(orig_target_sizes)  twice = Concat<axis=1>(given, given)
        shares = Div(corners, sizes)  boxes = Mul(shares, twice)  scores = Squeeze(score, last)
        n = Squeeze(numbers, last)  labels = Cast<to=7>(n)""",
    "rf-detr": """dets = Identity(fractions)  slots = Pad(by_class, background_first)  steep = Mul(slots, eight)
        labels = Sub(steep, five)""",
}
OUTPUTS = {
    "d-fine": "int64[1, 2] labels, float[1, 2, 4] boxes, float[1, 2] scores",
    "rf-detr": "float[1, 2, 4] dets, float[1, 2, 3] labels",
}
TO_CENTRES = np.float32([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])


def parsed(text, constants):
    model = onnx.parser.parse_model(HEADER + text)
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(numpy_helper.from_array(constants[name], name) for name in used & constants.keys())
    return model


def more_rows(count):
    return np.int64([0, 0, 0, 0, count, 0])


def colour_finder(form, shape=f"1, 3, {HEIGHT}, {WIDTH}", **metadata):
    """It finds nothing unless its input has the order and range that the form's exporter documents."""
    mean, std = (0, 1) if "yolox" in form else (0, 255)
    if form == "rf-detr":
        mean, std = 255 * np.array([0.485, 0.456, 0.406]), 255 * np.array([0.229, 0.224, 0.225])
    y, x = np.indices((HEIGHT, WIDTH))
    floats = {
        "mean": np.reshape(mean, (-1, 1, 1)),
        "std": np.reshape(std, (-1, 1, 1)),
        "ramps": np.reshape([WIDTH - x, HEIGHT - y, x + 1, y + 1], (4, 1, 1, HEIGHT, WIDTH)),
        "signs": np.reshape([-1, -1, 1, 1], (4, 1, 1)),
        "ends": np.reshape([WIDTH, HEIGHT, 0, 0], (4, 1, 1)),
        "to_centres": TO_CENTRES,
        "sizes": [WIDTH, HEIGHT] * 2,
        "identity": [np.eye(2)],
        "numbers": [[[0], [1]]],
        "first_cells": [[0, 0], [1, 0]],
        "background_centres": np.pad(np.full((CELLS - 2, 2), HEIGHT), ((2, 0), (0, 5))),
    } | {"white": 255, "two": 2, "five": 5, "eight": 8, "sure": 0.9}
    constants = {name: np.array(value, np.float32) for name, value in floats.items()} | {
        "red_and_blue": np.int64([2, 0] if "yolox" in form else [0, 2]),
        "grid_axes": np.int64([-2, -1]),
        "last": np.int64([-1]),
        "cells": more_rows(CELLS - 2),
        "anchors": more_rows(3 * CELLS - 2),
        "background_first": np.int64([0, 0, 1, 0, 0, 0]),
    }
    inputs = f"float[{shape}] images" + ", int64[n, 2] orig_target_sizes" * (form == "d-fine")
    model = parsed(f"g ({inputs}) => ({OUTPUTS.get(form, TABLE)}) {{ {FIND_COLOURS} {ENDINGS[form]} }}", constants)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    return model


def as_yolo(file, classes, side=128):
    """Return one of edgekit's own models, with one head at stride 8, in the form that Ultralytics exports."""
    inner = read_onnx(file)
    constants = {"white": np.float32(255), "to_centres": TO_CENTRES, "cells": more_rows((side // 32) ** 2 * 5)}
    before = f"""g (float[1, 3, {side}, {side}] images) => (uint8[1, {side}, {side}, 3] bytes) {{
        a = Mul(images, white)  b = Round(a)  c = Cast<to=2>(b)  bytes = Transpose<perm=[0, 2, 3, 1]>(c) }}"""
    after = f"""g (float[1, n, 4] corners, float[1, n, k] by_class) => ({TABLE}) {{
        centred = MatMul(corners, to_centres)  {ENDINGS["yolo"]} }}"""
    graph = compose.merge_graphs(parsed(before, constants).graph, inner.graph, [("bytes", "pixels")])
    graph = compose.merge_graphs(graph, parsed(after, constants).graph, [("boxes", "corners"), ("scores", "by_class")])
    model = helper.make_model(graph, opset_imports=inner.opset_import, ir_version=inner.ir_version)
    helper.set_model_props(model, {"names": str(dict(enumerate(classes))), "task": "detect"})
    return model

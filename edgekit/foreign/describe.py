"""Working out a manifest for a foreign ONNX file, from its metadata and from a trial run."""

import ast
from collections.abc import Iterable, Mapping

import onnx

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.images import Size
from edgekit.core.manifest import BY_SIMILARITY, FOREIGN, FOREIGN_KEY, Architecture, Manifest, Preprocessing
from edgekit.foreign.forms import FORMS, recognise
from edgekit.foreign.runner import LARGEST_SIDE, Interface
from edgekit.runtime.graph import dtype_of, inputs_of, metadata_of, precision_of, random_input, shape_of
from edgekit.runtime.runner import DEFAULT_SIZE, SIZES_INPUT, Runner

ASSUMED_CLASSES = 100  # Where a file does not tell. A finding of a later class is an error.


def manifest_for(model: onnx.ModelProto, network: Runner, source: object) -> Manifest:
    """Return the manifest that edgekit has stored in the file, or else a new one."""
    metadata = metadata_of(model)
    if FOREIGN_KEY in metadata:
        return Manifest.parse(metadata[FOREIGN_KEY], source).at(precision_of(model))
    if metadata.get("task", "detect") != "detect":
        raise EdgekitError(f"{source} was exported for the task {metadata['task']!r}. Export a detection model")
    (image, *others), size = inputs_of(model), input_size(model, source)
    axes, dtype = shape_of(image), dtype_of(image)
    if others or len(axes) != 4 or axes[0] > 1 or axes[1] not in (-1, 1, 3) or dtype.name not in ("float16", "float32"):
        raise _unknown_form(model, source)
    planes, names = 1 if axes[1] == 1 else 3, [output.name for output in model.graph.output]
    trial = network.run(random_input((1, planes, *size[::-1]), dtype))
    outputs = {name: output[0] for name, output in zip(names, trial, strict=True) if output.shape[:1] == (1,)}
    if len(outputs) < len(names) or not (recognised := recognise(outputs, size)):
        raise _unknown_form(model, source)

    classes = _class_names(metadata, source)
    if classes and recognised.classes not in (None, len(classes)):
        raise EdgekitError(f"{source} names {len(classes)} classes, but scores {recognised.classes}. Export it again")
    with reading(source):
        interface = Interface.model_validate(
            {"form": recognised.form, "fit": FORMS[recognised.form].fits[0], "size": size, "planes": planes}
            | {"dtype": dtype.name, "outputs": names, "named": bool(classes), "counted": bool(recognised.classes)}
        )
        return Manifest(
            architecture=Architecture(name=recognised.form, family=FOREIGN, spec=interface.model_dump(mode="json")),
            classes=classes or tuple(map(unnamed_class, range(recognised.classes or ASSUMED_CLASSES))),
            preprocessing=Preprocessing(
                channels=interface.planes, golden=False, multiple=1, usual_size=size, largest_size=size
            ),
            precision=precision_of(model),
            group=BY_SIMILARITY,
        )


def unnamed_class(number: int) -> str:
    return f"class {number}"


def input_size(model: onnx.ModelProto, source: object) -> Size:
    """Return the width and height that a network takes. If it takes any, return those that it was exported for."""
    height, width = [-1, -1, *shape_of(inputs_of(model)[0])[2:]][-2:]
    if min(height, width) < 0:
        with reading(f"{source}: its imgsz is damaged", SyntaxError):
            height, width = map(int, ast.literal_eval(metadata_of(model).get("imgsz", str(DEFAULT_SIZE))))
    if not all(0 < side <= LARGEST_SIDE for side in (height, width)):
        raise EdgekitError(f"{source} takes pictures of {width}×{height}, and the limit is {LARGEST_SIDE} a side")
    return width, height


def fix_input_size(model: onnx.ModelProto, source: object) -> None:
    width, height = input_size(model, source)
    rows, columns = inputs_of(model)[0].type.tensor_type.shape.dim[2:]
    rows.dim_value, columns.dim_value = height, width


def with_one_input(model: onnx.ModelProto, source: object) -> onnx.ModelProto:
    """Make RT-DETR's second input a constant, in place, so that its boxes come in pixels of the first."""
    match inputs_of(model):
        case [_, sizes] if sizes.name == SIZES_INPUT:
            data_type, size = sizes.type.tensor_type.elem_type, input_size(model, source)
            model.graph.initializer.append(onnx.helper.make_tensor(sizes.name, data_type, (1, 2), size))
            model.graph.input.remove(sizes)
    return model


def _class_names(metadata: Mapping[str, str], source: object) -> tuple[str, ...]:
    """Ultralytics writes its names as a Python dictionary, and the original YOLOv5 may write a list."""
    with reading(f"{source}: its class names are damaged", SyntaxError):
        listed = ast.literal_eval(metadata.get("names", "[]"))
        names = tuple(str(listed[number]) for number in range(len(listed)))
    if len(set(names)) < len(names):
        raise EdgekitError(f"{source} has two classes of the same name. Rename one, and export it again")
    return names


def _unknown_form(model: onnx.ModelProto, source: object) -> EdgekitError:
    return EdgekitError(
        f"{source} is not a detector that edgekit can read. It takes {_listed(inputs_of(model))}, and returns "
        f"{_listed(model.graph.output)}. edgekit reads Ultralytics YOLO and RT-DETR, YOLOv5, YOLOX, RT-DETR, D-FINE "
        "and RF-DETR, each with a float input for one picture. bench and export take any ONNX file with one input"
    )


def _listed(tensors: Iterable[onnx.ValueInfoProto]) -> str:
    def shape(tensor: onnx.ValueInfoProto) -> str:
        return "×".join(str(length) if length > 0 else "any" for length in shape_of(tensor)) or "any shape"

    return " and ".join(f"{tensor.name} ({dtype_of(tensor)}, {shape(tensor)})" for tensor in tensors)

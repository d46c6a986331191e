"""Building a TensorRT engine. Releases are told apart by their features, not by their version numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import onnx

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import write_atomically
from edgekit.core.manifest import Precision
from edgekit.export.convert import convert
from edgekit.runtime.cuda import Gpu
from edgekit.runtime.engine_file import Profile
from edgekit.runtime.graph import inputs_of, leading_to, precision_of
from edgekit.runtime.trt_library import cleared_logger

TURING = "7.5"


@dataclass(frozen=True)
class BuildOptions:
    profile: Profile
    workspace_mib: int | None = None
    timing_cache: Path | None = None
    gpu: Gpu | None = None


def build_plan(
    trt: ModuleType, model: onnx.ModelProto, precision: Precision, options: BuildOptions, source: object
) -> bytes:
    """Return the serialised engine for one of our ONNX models or a third-party one."""
    # 10.x picks precisions from flags, and its strong typing is incomplete before 10.12. Later releases and
    # TensorRT-RTX have no such flags, and take the precision from the graph.
    by_flags = hasattr(trt.BuilderFlag, "FP16")
    stays_fp32 = by_flags and precision == "fp16" and precision_of(model) != "fp16"
    graph = convert(model, "fp32" if stays_fp32 else precision, source, for_tensorrt=True)

    logger = cleared_logger(trt)
    builder = trt.Builder(logger)
    network = builder.create_network(0 if by_flags else 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph.SerializeToString()):
        faults = [_parser_fault(parser.get_error(index), graph) for index in range(parser.num_errors)]
        raise EdgekitError(f"TensorRT cannot parse {source}: {'; '.join(faults[:3]) or logger.summary()}")

    config = builder.create_builder_config()
    # TensorRT-RTX builds for every GPU from Ampere on. For the one before, it must be asked.
    if hasattr(trt, "ComputeCapability") and options.gpu and options.gpu.compute_capability == TURING:
        config.num_compute_capabilities = 1
        if not config.set_compute_capability(trt.ComputeCapability.SM75, 0):
            raise EdgekitError(f"TensorRT cannot build for the {options.gpu.name}: {logger.summary()}")
    if options.workspace_mib:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, options.workspace_mib << 20)
    if by_flags and precision != "fp32":
        config.set_flag(trt.BuilderFlag.FP16)
        if precision == "int8":
            config.set_flag(trt.BuilderFlag.INT8)
        _keep_decoding_in_fp32(trt, network, config, graph)
    if options.profile.smallest != options.profile.largest or -1 in tuple(network.get_input(0).shape):
        profile = builder.create_optimization_profile()
        profile.set_shape(
            inputs_of(graph)[0].name, options.profile.smallest, options.profile.usual, options.profile.largest
        )
        if config.add_optimization_profile(profile) < 0:
            raise EdgekitError(f"TensorRT refused the input sizes {options.profile}: {logger.summary()}")
    cache = options.timing_cache and _attach_timing_cache(config, options.timing_cache)

    plan = builder.build_serialized_network(network, config)
    if plan is None:
        named = _nodes_named_in(logger.errors, graph)
        raise EdgekitError(f"TensorRT cannot build {source}{f' at {named}' if named else ''}: {logger.summary()}")
    if options.timing_cache and cache:
        write_atomically(options.timing_cache, bytes(cache.serialize()))
    return bytes(plan)


def _keep_decoding_in_fp32(trt: ModuleType, network: Any, config: Any, model: onnx.ModelProto) -> None:
    """Left to itself, the builder may add up pixel coordinates in float16."""
    body = leading_to(model, "Conv")
    decoding = {node.name for node in model.graph.node if body.isdisjoint(node.output)}
    for layer in map(network.get_layer, range(network.num_layers)):
        outputs = [layer.get_output(index) for index in range(layer.num_outputs)]
        if layer.name in decoding and all(output.dtype == trt.float32 for output in outputs):
            layer.precision = trt.float32
            for index in range(layer.num_outputs):
                layer.set_output_type(index, trt.float32)
    config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)


def _attach_timing_cache(config: Any, path: Path) -> Any:
    """Return the cache, or None on TensorRT-RTX, which times nothing while it builds."""
    with reading(path):
        saved = path.read_bytes() if path.exists() else b""
    cache = config.create_timing_cache(saved)
    if (cache is None or not config.set_timing_cache(cache, False)) and saved:
        raise EdgekitError(f"{path} is not a timing cache of this GPU and TensorRT; name another file")
    return cache


def _parser_fault(error: Any, model: onnx.ModelProto) -> str:
    index = error.node()
    place = _describe(model.graph.node[index]) if 0 <= index < len(model.graph.node) else "the graph"
    return f"{place}: {error.desc()}"


def _nodes_named_in(messages: Sequence[str], model: onnx.ModelProto) -> str:
    """The builder gives its reasons only in the log, by layer name or else by the kind of layer."""
    text, nodes = " ".join(messages), model.graph.node
    named = [node for node in nodes if node.name and re.search(rf"(?<!\w){re.escape(node.name)}(?!\w)", text)]
    return ", ".join(map(_describe, (named or [node for node in nodes if node.op_type in text])[:3]))


def _describe(node: onnx.NodeProto) -> str:
    return f"node {node.name or node.output[0]!r} ({node.op_type})"

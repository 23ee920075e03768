"""`--precision`: converts a bundle's graph to bf16, fp16 or int8, and measures what that costs in accuracy."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import TensorProto, helper, version_converter

from sightcheck.export.dataset import Dataset
from sightcheck.export.graphs.bf16 import as_bf16
from sightcheck.export.graphs.graph import Conversion, Graph
from sightcheck.export.graphs.layers import Layers, prune, sort_nodes
from sightcheck.export.options import FitOptions
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES
from sightcheck.runtime.backends.registry import CPU, OPENVINO
from sightcheck.runtime.common.errors import SightcheckError, brief
from sightcheck.runtime.messages.choices import Precision

RANGE_IMAGES = 100
"""The ranges of int8 activations are taken from this many calibration images."""
PER_CHANNEL_OPSET = 13
NARROW_TYPES = {TensorProto.FLOAT16, TensorProto.BFLOAT16}
QUANTISERS = {"DequantizeLinear", "DynamicQuantizeLinear"}


def convert(graph: Graph, dataset: Dataset, options: FitOptions, accuracy: Callable[[Graph, str], float]) -> Graph:
    """`accuracy` scores a graph on the calibration images, and takes a name for its progress bar."""
    if (precision := options.precision) == "fp32":
        return graph
    model = onnx.load_from_string(graph.content)
    is_quantised = QUANTISERS & {node.op_type for node in model.graph.node}
    if is_quantised or any(tensor.data_type in NARROW_TYPES for tensor in model.graph.initializer):
        raise SightcheckError("The model is not fp32 to begin with: leave out --precision to keep it as it is.")
    original = accuracy(graph, "Scoring fp32")
    samples = dataset.thinned(RANGE_IMAGES if precision == "int8" else 0).examples(graph.preprocessing).values()
    try:
        content, tensorrt = _forms(model, precision, [image[None] for image, _ in samples])
    except Exception as error:  # the converters raise whatever they meet
        raise SightcheckError(f"The model cannot become {precision} ({brief(error)}): use fp32.") from None

    conversion = Conversion(backend=OPENVINO if precision == "bf16" else CPU)

    def loss_of(form: bytes, name: str) -> float:
        return original - accuracy(replace(graph, content=form, conversion=conversion), f"Scoring {name}")

    def excess(lost: float) -> str:
        text = f"loses {100 * lost:.1f} points of fp32's {original:.1%}, and the limit is {options.max_loss:g}"
        return text if round(100 * lost, 6) > options.max_loss else ""

    lost, advice = loss_of(content, precision), []
    if excess(lost):
        raise SightcheckError(f"As {precision} the model {excess(lost)}: raise --max-loss, or --precision.")
    if tensorrt and (problem := excess(loss_of(tensorrt, "TensorRT's form"))):
        tensorrt, advice = None, [f"The int8 form for TensorRT is left out: it {problem}. Use fp16 there."]
    return replace(graph, content=content, conversion=Conversion(lost, tensorrt, advice, conversion.backend))


def _forms(model: onnx.ModelProto, precision: Precision, samples: list[Array]) -> tuple[bytes, bytes | None]:
    """The graph to fit the oracle on, and its other form if TensorRT needs one."""
    from sightcheck.export.graphs.quantisation import int8_forms

    if precision == "bf16":
        return _tidied(as_bf16(model)), None
    model = _folded(model)
    layers = Layers(model.graph, IMAGES, model.graph.output[0].name)
    if len(layers.weighted) < 2:
        raise ValueError("it has too few layers")
    # Preprocessing, taps, the last layer and what follows it stay in fp32. Rounded or clipped, they would tie
    # scores, and hide from the oracle whatever lies outside the calibration images' range.
    names = [node.name for node in layers.nodes]
    body = layers.nodes[names.index(layers.weighted[0].name) : names.index(layers.weighted[-1].name)]
    if precision == "fp16":
        return _tidied(_as_fp16(model, body)), None
    for_cpu, for_tensorrt = int8_forms(model, body, {node.name for node in layers.weighted}, samples)
    return _tidied(for_cpu), _tidied(for_tensorrt)


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with constants and batch normalisation folded into the weights, and a name for each node."""
    from onnxruntime.quantization import quant_pre_process

    if any(not opset.domain and opset.version < PER_CHANNEL_OPSET for opset in model.opset_import):
        model = version_converter.convert_version(model, PER_CHANNEL_OPSET)
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, before := Path(scratch, "before.onnx"))
        quant_pre_process(before, after := Path(scratch, "after.onnx"), skip_symbolic_shape=True)
        model = onnx.load(after)
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}-{index}"
    return model


def _as_fp16(model: onnx.ModelProto, body: list[onnx.NodeProto]) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    kept = {node.name for node in model.graph.node} - {node.name for node in body}
    model = convert_float_to_float16(model, keep_io_types=True, node_block_list=kept)
    # The converter passes through fp16 even between two nodes that it has kept in fp32.
    casts = [(node, helper.get_node_attr_value(node, "to")) for node in model.graph.node if node.op_type == "Cast"]
    unrounded = {node.output[0]: node.input[0] for node, target in casts if target == TensorProto.FLOAT16}
    for node, target in casts:
        if target == TensorProto.FLOAT:
            node.input[0] = unrounded.get(node.input[0], node.input[0])
    return model


def _tidied(model: onnx.ModelProto) -> bytes:
    """The converters append nodes out of order, and declare operator sets that they do not use."""
    sort_nodes(model.graph)
    prune(model.graph)
    domains = {"", *(node.domain for node in model.graph.node)}
    used = [opset for opset in model.opset_import if opset.domain in domains]
    del model.opset_import[:]
    model.opset_import.extend(used)
    return bytes(model.SerializeToString())

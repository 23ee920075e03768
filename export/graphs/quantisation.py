"""Static int8, through ONNX Runtime's quantiser. No one form suits both its CPU kernels and TensorRT."""

import copy
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_static

from sightcheck.export.graphs.stem import recast_stem
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES

WEIGHT_LEVELS = 64
"""The quantiser's reduced range. Without VNNI, x86 adds two products in 16 bits, and 2 * 255 * 64 just fits."""
PRODUCTS = ["Gemm", "MatMul"]
LAYERS = ["Conv", *PRODUCTS]
FOLLOWERS = {"Add", "Clip", "Concat", "MaxPool", "Relu", "Resize"}
"""These stay in int8 between convolutions. Elsewhere, as in a transformer's trunk, 8 bits are too few."""
FOR_TENSORRT = {"ActivationSymmetric": True, "QuantizeBias": False, "OpTypesToExcludeOutputQuantization": LAYERS}
"""Zero points of 0, and biases in fp32. TensorRT fuses a layer with all up to the next quantiser."""


def int8_forms(
    model: onnx.ModelProto, body: list[onnx.NodeProto], weighted: set[str], samples: list[Array]
) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """The forms for the CPU and for TensorRT. Each of the `samples` is [1, height, width, 3]."""
    chosen, recast = _chosen(body, weighted), copy.deepcopy(model)
    recast_stem(recast.graph, body[0].name)
    # Unsigned activations absorb each ReLU. Without that, ONNX Runtime leaves the convolution before it in fp32.
    for_cpu = _quantise(recast, chosen, samples, QuantType.QUInt8)
    layers = [node for node in chosen if node.name in weighted]
    return for_cpu, _quantise(model, layers, samples, QuantType.QInt8, **FOR_TENSORRT)


def _chosen(body: list[onnx.NodeProto], weighted: set[str]) -> list[onnx.NodeProto]:
    chosen, floats = [], set[str]()
    for node in body:
        is_layer = node.name in weighted and node.op_type in LAYERS
        follows = node.op_type in FOLLOWERS and floats.isdisjoint(node.input)
        if is_layer or follows:
            chosen.append(node)
        if node.op_type in PRODUCTS or not (is_layer or follows):
            floats.update(node.output)
    return chosen


def _quantise(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], samples: list[Array], activations: Any, **options: Any
) -> onnx.ModelProto:
    kernels = {node.input[1] for node in nodes if node.op_type == "Conv"}
    for tensor in model.graph.initializer:
        if tensor.name in kernels:
            tensor.CopyFrom(numpy_helper.from_array(round_evenly(numpy_helper.to_array(tensor)), tensor.name))
    feeds = ({IMAGES: sample} for sample in samples)
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, before := Path(scratch, "before.onnx"))
        quantize_static(
            before,
            after := Path(scratch, "after.onnx"),
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=sorted({node.op_type for node in nodes}),
            nodes_to_quantize=[node.name for node in nodes],
            per_channel=True,
            reduce_range=True,
            activation_type=activations,
            extra_options={"OpTypesToExcludeOutputQuantization": PRODUCTS} | options,
        )
        return onnx.load(after)


def round_evenly(weights: Array) -> Array:
    """A convolution's weights on the quantiser's grid, rounded so that each kernel's errors cancel.

    Neighbouring inputs are alike, so errors that lean one way add up. The weights nearest to a tie are rounded the
    other way, as in SQuant (Guo et al., 2022).
    """
    step = np.abs(weights).reshape(len(weights), -1).max(1).reshape(-1, 1, 1) / WEIGHT_LEVELS + 1e-30
    is_pointwise = weights[0, 0].size == 1
    exact = weights.reshape(len(weights), 1 if is_pointwise else weights.shape[1], -1) / step
    errors = exact - exact.round()
    lean = errors.sum(-1, keepdims=True).round()
    rank = (-np.sign(lean) * errors).argsort(-1).argsort(-1)
    levels = exact.round() + np.sign(lean) * (rank < np.abs(lean))
    return np.asarray(levels * step, weights.dtype).reshape(weights.shape)

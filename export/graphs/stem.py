"""Recasts a model's first convolution, without changing its result, into a shape that int8 CPU kernels run quickly.

ONNX Runtime's fast convolution takes channels in fours, and pays for each position of the kernel.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sightcheck.kernels.arrays import Array

COLOURS, STRIDE = 3, 2
RECAST = "sightcheck/stem"


def recast_stem(graph: onnx.GraphProto, first_layer: str) -> None:
    index, layer = next((index, node) for index, node in enumerate(graph.node) if node.name == first_layer)
    kernel = next((tensor for tensor in graph.initializer if tensor.name == layer.input[1]), None)
    if layer.op_type != "Conv" or kernel is None or len(kernel.dims) != 4 or kernel.dims[1] != COLOURS:
        return
    weights = numpy_helper.to_array(kernel)
    weights, node = _fold_stride(graph, layer, weights) or _add_channel(graph, layer, weights)
    kernel.CopyFrom(numpy_helper.from_array(weights, kernel.name))
    layer.input[0] = RECAST
    graph.node.insert(index, node)


def _fold_stride(graph: onnx.GraphProto, layer: onnx.NodeProto, weights: Array) -> tuple[Array, onnx.NodeProto] | None:
    """Each square of four pixels becomes one of 12 channels, which leaves the kernel a third of its positions."""
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in layer.attribute}
    shape = {value.name: value.type.tensor_type.shape.dim for value in graph.value_info}.get(layer.input[0])
    plain = {"dilations": [1, 1], "group": 1, "auto_pad": b"NOTSET"}
    if settings.get("strides") != [STRIDE] * 2 or any(settings.get(name, v) != v for name, v in plain.items()):
        return None
    if not shape or any(side.dim_value <= 0 or side.dim_value % STRIDE for side in shape[2:]):
        return None
    (before, after), sides = np.reshape(settings.get("pads", [0] * 4), (2, 2)), np.array(weights.shape[2:])
    lead = -before % STRIDE
    blocks, new_before = -(-(lead + sides) // STRIDE), (before + lead) // STRIDE
    new_after = (before + after - sides) // STRIDE + blocks - new_before
    if min(new_after) < 0:
        return None
    weights = np.pad(weights, [(0, 0), (0, 0), *zip(lead, STRIDE * blocks - lead - sides, strict=True)])
    weights = weights.reshape(-1, COLOURS, blocks[0], STRIDE, blocks[1], STRIDE).transpose(0, 3, 5, 1, 2, 4)
    del layer.attribute[:]
    layer.attribute.append(helper.make_attribute("pads", [*new_before.tolist(), *new_after.tolist()]))
    node = helper.make_node("SpaceToDepth", [layer.input[0]], [RECAST], "Fold-stride", blocksize=STRIDE)
    return weights.reshape(len(weights), -1, *blocks), node


def _add_channel(graph: onnx.GraphProto, layer: onnx.NodeProto, weights: Array) -> tuple[Array, onnx.NodeProto]:
    """The fourth repeats the first, and has no weight. Past a Pad, OpenVINO would reorder only three."""
    channels = numpy_helper.from_array(np.array([0, 1, 2, 0], np.int64), "sightcheck/channels")
    graph.initializer.append(channels)
    node = helper.make_node("Gather", [layer.input[0], channels.name], [RECAST], "Add-channel", axis=1)
    return np.insert(weights, COLOURS, 0, axis=1), node

"""The output side of a bundle's graph: what the tasks share in finding scores, and in making logits of them."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from sightcheck.export.graphs.builder import Builder
from sightcheck.export.graphs.layers import Shapes, prune
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import LOGITS
from sightcheck.runtime.common.errors import SightcheckError

REPACKAGINGS = {"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
ROUNDINGS = {"QuantizeLinear", "DequantizeLinear"}
SIGMOIDS = {"Sigmoid", "HardSigmoid", "QLinearSigmoid"}
NEVER_NEGATIVE = {"Relu", "Softplus", "Exp", "Abs"}

ONE_LABEL = "Multi-label models are not supported: give one that chooses one class, trained through a softmax."


def behind(graph: onnx.GraphProto, tensor: str, operators: set[str]) -> onnx.NodeProto:
    """The node that makes the tensor, looking back past these operators."""
    makers = {name: node for node in graph.node for name in node.output}
    node: onnx.NodeProto = makers.get(tensor, onnx.NodeProto())
    while node.op_type in operators and node.input[0] in makers:
        node = makers[node.input[0]]
    return node


def possible_scores(graph: onnx.GraphProto) -> list[str]:
    """The outputs, and for one that is only the winning class or is in bytes, the scores that it was made from."""
    names = []
    for output in graph.output:
        maker = behind(graph, output.name, REPACKAGINGS)
        if maker.op_type == "ArgMax":  # which also shows that sigmoids before it stand for one label
            sigmoid = behind(graph, maker.input[0], REPACKAGINGS)
            maker = sigmoid if sigmoid.op_type == "Sigmoid" else maker
            names.append(maker.input[0])
        else:
            names.append(maker.input[0] if maker.op_type == "QuantizeLinear" else output.name)
    return list(dict.fromkeys(names))


def is_probabilities(example: Array) -> bool:
    """`example` is [frames, classes, ...]."""
    return bool(example.min() >= 0 and abs(example.sum(1, dtype=float) - 1).max() < 0.02)


def add_logits(builder: Builder, scores: str, example: Array, ending: onnx.NodeProto, path: Path) -> int:
    """Makes logits of float scores like the `example`, [1, classes, ...], and gives the number of classes.

    `ending` is the model's last node for them. A single score is the second class's: its probability if that node is a
    sigmoid, and otherwise its log odds.
    """

    def logarithm(probabilities: str) -> str:
        return builder.add("Log", builder.add("Add", probabilities, np.array(1e-30, np.float32)))

    if example.shape[1] > 1:
        parts = [behind(builder.graph, name, REPACKAGINGS | ROUNDINGS) for name in ending.input]
        if all(part.op_type in SIGMOIDS for part in (parts if ending.op_type == "Concat" else [ending])):
            raise SightcheckError(f"{path} ends in a sigmoid for each class. {ONE_LABEL}")
        logits = logarithm(scores) if is_probabilities(example) else scores  # a second softmax would flatten them
    elif ending.op_type in NEVER_NEGATIVE:
        raise SightcheckError(
            f"{path} gives one amount that is never negative, as a depth model does, which is not supported: "
            "give a classifier or a segmenter."
        )
    else:
        signs = np.array([-1, 1], np.float32).reshape(2, *[1] * (example.ndim - 2))
        signed = builder.add("Mul", scores, signs)
        if ending.op_type in SIGMOIDS:
            logits = logarithm(builder.add("Relu", builder.add("Add", signed, (1 - signs) / 2)))
        else:
            logits = builder.add("Mul", signed, np.array(0.5, np.float32))
    builder.add("Identity", logits, output=LOGITS)
    return max(2, int(example.shape[1]))


def declare_outputs(graph: onnx.GraphProto, shapes: Shapes) -> None:
    """`shapes` are those of one frame."""
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "frames"
    del graph.output[:]
    for name, shape in shapes.items():
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["frames", *shape]))
    prune(graph)

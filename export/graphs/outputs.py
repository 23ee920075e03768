"""The output side of a bundle's graph: what the tasks share in finding scores, and in making logits of them."""

import math
from pathlib import Path
from typing import NamedTuple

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
STEEPNESS = 4
"""The log odds that are given to a score of twice its threshold. Calibration then finds the true scale."""


class Threshold(NamedTuple):
    """Makes log odds of one score."""

    level: float
    slope: float
    """Negative if the second class lies below the level."""

    @classmethod
    def at(cls, level: float, side: int = 1, inclusive: bool = False) -> "Threshold":
        """A tie goes to the first class, so an inclusive level moves by the least step."""
        slope = side * (STEEPNESS / abs(level) if level else 1)
        return cls(level - inclusive * side * float(np.spacing(np.float32(max(abs(level), 1e-20)))), slope)

    def before_sigmoid(self, path: Path) -> "Threshold":
        if not 0 < self.level < 1:
            raise SightcheckError(
                f"{path} gives a probability, and the threshold is {self.level:g}: give one from 0 to 1."
            )
        return Threshold(math.log(self.level / (1 - self.level)), math.copysign(1, self.slope))


def behind(graph: onnx.GraphProto, tensor: str, operators: set[str]) -> onnx.NodeProto:
    """The node that makes the tensor, looking back past these operators."""
    makers = {name: node for node in graph.node for name in node.output}
    node: onnx.NodeProto = makers.get(tensor, onnx.NodeProto())
    while node.op_type in operators and node.input[0] in makers:
        node = makers[node.input[0]]
    return node


def is_probabilities(example: Array) -> bool:
    """`example` is [frames, classes, ...]."""
    return bool(example.min() >= 0 and abs(example.sum(1, dtype=float) - 1).max() < 0.02)


def add_logits(
    builder: Builder, scores: str, example: Array, ending: onnx.NodeProto, path: Path, threshold: Threshold | None
) -> int:
    """Makes logits of float scores like the `example`, [1, classes, ...], and gives the number of classes.

    `ending` is the model's last node for them. A single score is the second class's: its probability if that node is a
    sigmoid, and otherwise its log odds, unless a threshold makes it a mere amount.
    """

    def logarithm(probabilities: str) -> str:
        return builder.add("Log", builder.add("Add", probabilities, np.array(1e-30, np.float32)))

    signs = np.array([-1, 1], np.float32).reshape(2, *[1] * (example.ndim - 2))
    if example.shape[1] > 1:
        parts = [behind(builder.graph, name, REPACKAGINGS | ROUNDINGS) for name in ending.input]
        if all(part.op_type in SIGMOIDS for part in (parts if ending.op_type == "Concat" else [ending])):
            raise SightcheckError(f"{path} ends in a sigmoid for each class. {ONE_LABEL}")
        if threshold:
            raise SightcheckError(
                f"{path} has a score for each class, and a threshold would allow several. {ONE_LABEL}"
            )
        logits = logarithm(scores) if is_probabilities(example) else scores  # a second softmax would flatten them
    elif threshold:
        margin = builder.add("Sub", scores, np.array(threshold.level, np.float32))
        logits = builder.add("Mul", margin, signs * np.float32(threshold.slope / 2))
    elif ending.op_type in SIGMOIDS:
        logits = logarithm(builder.add("Relu", builder.add("Add", builder.add("Mul", scores, signs), (1 - signs) / 2)))
    elif ending.op_type in NEVER_NEGATIVE or (example.size > 1 and 0 <= example.min() <= example.max() <= 1):
        raise SightcheckError(
            f"{path} gives one amount that is never negative, as a depth model does, which is not supported: give a "
            "classifier or a segmenter. For an anomaly score, give --threshold the score above which it is an anomaly."
        )
    else:
        logits = builder.add("Mul", scores, signs / 2)
    builder.add("Identity", logits, output=LOGITS)
    return max(2, int(example.shape[1]))


def declare_outputs(graph: onnx.GraphProto, shapes: Shapes) -> None:
    """`shapes` are those of one frame."""
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "frames"
    del graph.output[:]
    for name, shape in shapes.items():
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["frames", *shape]))
    prune(graph)
    for index in reversed(range(len(graph.initializer))):  # the classes' names, which a GPU has no type for
        if graph.initializer[index].data_type == TensorProto.STRING:
            del graph.initializer[index]

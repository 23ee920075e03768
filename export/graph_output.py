"""The output side of a bundle's graph: finds the class scores, and adds float32 logits and pooled taps."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from sightcheck.export.dataset import even_rows
from sightcheck.export.graph_builder import Builder
from sightcheck.export.layers import Layers, Tap
from sightcheck.kernels.compiler import Array
from sightcheck.runtime.backend import IMAGES, LOGITS, TAPS
from sightcheck.runtime.errors import SightcheckError

MAX_CLASSES = 4096
EARLY_CHANNELS, EMBEDDING_CHANNELS = 256, 1024
"""Wider taps keep this many channels, which bounds the oracle's tables and time."""
REPACKAGINGS = {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze"}


def behind(graph: onnx.GraphProto, tensor: str, operators: set[str]) -> onnx.NodeProto:
    """The node that makes the tensor, looking back past these operators."""
    makers = {name: node for node in graph.node for name in node.output}
    node: onnx.NodeProto = makers.get(tensor, onnx.NodeProto())
    while node.op_type in operators and node.input[0] in makers:
        node = makers[node.input[0]]
    return node


def possible_scores(graph: onnx.GraphProto) -> list[str]:
    """The outputs, and for one that is only the winning class, the scores that it was chosen from."""
    makers = {output.name: behind(graph, output.name, REPACKAGINGS) for output in graph.output}
    return list(dict.fromkeys(node.input[0] if node.op_type == "ArgMax" else name for name, node in makers.items()))


def class_scores(graph: onnx.GraphProto, outputs: dict[str, Array], path: Path) -> str:
    """Which of one image's outputs holds a score for each class."""
    arrays = {name: array for name, array in outputs.items() if isinstance(array, np.ndarray)}
    rows = [name for name, array in arrays.items() if _is_row_of_scores(array)]
    has_boxes = any(array.ndim == 3 and array.shape[2] == 4 for array in arrays.values())  # the row then scores boxes
    if has_boxes or not rows:
        found = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
        raise SightcheckError(
            f"{path} gives {found}, which is not supported: give a classifier, whose output is [images, classes], "
            "or a segmenter, whose one output is [images, classes, height, width]."
        )
    # Some models also give their embedding, which has fewer layers behind it.
    scores = max(rows, key=lambda name: len(Layers(graph, IMAGES, name).weighted))
    if (classes := arrays[scores].size) > MAX_CLASSES:
        raise SightcheckError(f"{path} has {classes} classes: use a model with at most {MAX_CLASSES}.")
    return scores


def _is_row_of_scores(array: Array) -> bool:
    return bool(array.dtype.kind == "f" and array.ndim > 1 and array.shape[1] == array.size > 1)


def is_probabilities(example: Array) -> bool:
    return bool(example.min() >= 0 and abs(example.sum(1, dtype=float) - 1).max() < 0.02)


def logarithm(builder: Builder, probabilities: str) -> str:
    return builder.add("Log", builder.add("Add", probabilities, np.array(1e-30, np.float32)))


def as_logits(builder: Builder, scores: str, example: Array) -> str:
    """A second softmax would flatten probabilities."""
    return logarithm(builder, scores) if is_probabilities(example) else scores


def add_logits(builder: Builder, scores: str, example: Array) -> None:
    logits = builder.add("Cast", builder.add("Flatten", scores), to=TensorProto.FLOAT)
    builder.add("Identity", as_logits(builder, logits, example), output=LOGITS)


def add_taps(builder: Builder, taps: list[Tap]) -> list[int]:
    """The number of columns that each tap fills."""
    *early, embedding = taps
    # The deepest early tap keeps its four quadrants apart: where things are gives an opinion that the model lacks.
    pooled = [_pool(builder, tap, EARLY_CHANNELS, quadrants=tap is early[-1]) for tap in early]
    pooled.append(_pool(builder, embedding, EMBEDDING_CHANNELS, quadrants=False))
    builder.add("Concat", *(name for name, _ in pooled), output=TAPS, axis=1)
    return [width for _, width in pooled]


def _pool(builder: Builder, tap: Tap, most_channels: int, quadrants: bool) -> tuple[str, int]:
    """The name and width of the tap's means."""
    tensor, rank, parts = builder.add("Cast", tap.tensor, to=TensorProto.FLOAT), len(tap.shape), 1
    if rank > 2:
        order = [tap.batch_axis, tap.channel_axis % rank]
        order += [axis for axis in range(rank) if axis not in order]
        if order != sorted(order):
            tensor = builder.add("Transpose", tensor, perm=order)
        sides = [tap.shape[axis] for axis in order[2:]]
        if quadrants:
            halves, strides = [(side + 1) // 2 for side in sides], [max(1, side // 2) for side in sides]
            tensor = builder.add("AveragePool", tensor, kernel_shape=halves, strides=strides)
            parts = 2 ** sum(side > 1 for side in sides)
        else:
            tensor = builder.add("GlobalAveragePool", tensor)
    if tap.channels > most_channels:
        tensor = builder.add("Gather", tensor, even_rows(tap.channels, most_channels).astype(np.int64), axis=1)
    return builder.add("Flatten", tensor), parts * min(tap.channels, most_channels)

"""The output side of a bundle's graph: finds the class scores, and adds float32 logits and pooled taps."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from sightcheck.export.dataset import even_rows
from sightcheck.export.graphs.builder import Builder
from sightcheck.export.graphs.layers import Layers, Tap
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES, LOGITS, TAPS
from sightcheck.runtime.common.errors import SightcheckError

MAX_CLASSES = 4096
EARLY_CHANNELS, EMBEDDING_CHANNELS = 256, 1024
"""Wider taps keep this many channels, which bounds the oracle's tables and time."""
REPACKAGINGS = {"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
ROUNDINGS = {"QuantizeLinear", "DequantizeLinear"}
SIGMOIDS = {"Sigmoid", "HardSigmoid", "QLinearSigmoid"}
NEVER_NEGATIVE = {"Relu", "Softplus", "Exp", "Abs"}

NO_DETECTORS = "Detectors are not supported: give a classifier, which may take a detector's crops, or a segmenter."
ONE_LABEL = "Multi-label models are not supported: give one that chooses one class, trained through a softmax."

Probe = Callable[[list[str]], dict[str, Array]]
"""Gives these tensors for one image."""


def behind(graph: onnx.GraphProto, tensor: str, operators: set[str]) -> onnx.NodeProto:
    """The node that makes the tensor, looking back past these operators."""
    makers = {name: node for node in graph.node for name in node.output}
    node: onnx.NodeProto = makers.get(tensor, onnx.NodeProto())
    while node.op_type in operators and node.input[0] in makers:
        node = makers[node.input[0]]
    return node


def refuse_boxes(graph: onnx.GraphProto, path: Path) -> None:
    """What such a detector gives depends on what it finds, so its outputs can have any shape."""
    if any("NonMaxSuppression" in node.op_type or "NMS" in node.op_type for node in graph.node):
        raise SightcheckError(f"{path} chooses among boxes. {NO_DETECTORS}")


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


def class_scores(graph: onnx.GraphProto, outputs: dict[str, Array], path: Path) -> str:
    """Which of one image's outputs holds a score for each class, or one score for two."""
    arrays = {name: array for name, array in outputs.items() if isinstance(array, np.ndarray)}
    found = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
    floats = {name: array for name, array in arrays.items() if array.dtype.kind == "f"}
    layers = {name: Layers(graph, IMAGES, name).weighted for name, array in floats.items() if _is_row(array)}
    has_boxes = any(array.ndim == 3 and array.shape[2] == 4 for array in arrays.values())  # the row then scores boxes
    if has_boxes or not layers:
        raise SightcheckError(
            f"{path} gives {found}. That is neither a classifier's [images, classes] nor a segmenter's one "
            f"[images, classes, height, width]. {NO_DETECTORS}"
        )
    # Some models also give their embedding, which has fewer layers behind it.
    heads = [name for name, own in layers.items() if not any(_leads_to(own, other) for other in layers.values())]
    scores = max(heads, key=lambda name: (floats[name].size > 1, len(layers[name])))
    if floats[scores].size == 1 and any(layers[name] != layers[scores] for name in heads):
        raise SightcheckError(f"{path} gives {found}. {ONE_LABEL}")
    if (classes := floats[scores].size) > MAX_CLASSES:
        raise SightcheckError(f"{path} has {classes} classes: use a model with at most {MAX_CLASSES}.")
    return scores


def _is_row(array: Array) -> bool:
    return array.size == 1 or (array.ndim > 1 and array.shape[1] == array.size > 1)


def _leads_to(layers: list[onnx.NodeProto], others: list[onnx.NodeProto]) -> bool:
    return {layer.output[0] for layer in layers} < {layer.output[0] for layer in others}


def refuse_several_labels(graph: onnx.GraphProto, ending: onnx.NodeProto, path: Path) -> None:
    """`ending` makes the scores of two or more classes."""
    parts = [behind(graph, name, REPACKAGINGS | ROUNDINGS) for name in ending.input]
    if all(part.op_type in SIGMOIDS for part in (parts if ending.op_type == "Concat" else [ending])):
        raise SightcheckError(f"{path} ends in a sigmoid for each class. {ONE_LABEL}")


def refuse_amounts(ending: str, path: Path) -> None:
    if ending in NEVER_NEGATIVE:
        raise SightcheckError(
            f"{path} gives one amount that is never negative, as a depth model does, which is not supported: "
            "give a classifier or a segmenter."
        )


def is_probabilities(example: Array) -> bool:
    return bool(example.min() >= 0 and abs(example.sum(1, dtype=float) - 1).max() < 0.02)


def logarithm(builder: Builder, probabilities: str) -> str:
    return builder.add("Log", builder.add("Add", probabilities, np.array(1e-30, np.float32)))


def as_logits(builder: Builder, scores: str, example: Array) -> str:
    """A second softmax would flatten probabilities."""
    return logarithm(builder, scores) if is_probabilities(example) else scores


def two_logits(builder: Builder, score: str, is_probability: bool, rank: int) -> str:
    """From the second class's log odds or probability, which fills axis 1 alone."""
    signs = np.array([-1, 1], np.float32).reshape(2, *[1] * (rank - 2))
    signed = builder.add("Mul", score, signs)
    if not is_probability:
        return builder.add("Mul", signed, np.array(0.5, np.float32))
    return logarithm(builder, builder.add("Relu", builder.add("Add", signed, (1 - signs) / 2)))


def add_logits(graph: onnx.GraphProto, builder: Builder, scores: str, probe: Probe, path: Path) -> tuple[str, int]:
    """The model's own tensor that the logits come from, and the number of classes."""
    ending = behind(graph, scores, REPACKAGINGS | ROUNDINGS)
    # Probabilities have lost what fp16 or int8 rounded to 0 or 1, so the scores before them are taken.
    before = ending.input[0] if ending.op_type in {"Softmax", "LogSoftmax", "Sigmoid"} else scores
    example = probe([before])[before]
    if max(example.shape, default=1) < example.size:
        raise SightcheckError(f"{path} gives several sets of probabilities. {ONE_LABEL}")
    row = builder.add("Cast", builder.add("Reshape", before, np.array([-1, example.size])), to=TensorProto.FLOAT)
    if example.size == 1:
        refuse_amounts(ending.op_type, path)
        logits = two_logits(builder, row, before == scores and ending.op_type in SIGMOIDS, rank=2)
    else:
        refuse_several_labels(graph, ending, path)
        logits = as_logits(builder, row, example.reshape(1, -1))
    builder.add("Identity", logits, output=LOGITS)
    return before, max(2, example.size)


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

"""The output side of a classifier's graph: a row of logits, and pooled taps."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import onnx
from onnx import TensorProto

from sightcheck.export.dataset import even_rows
from sightcheck.export.graphs.builder import Builder
from sightcheck.export.graphs.graph import Graph, UserModel
from sightcheck.export.graphs.layers import Layers, Shapes, Tap
from sightcheck.export.graphs.outputs import (
    ONE_LABEL,
    REPACKAGINGS,
    ROUNDINGS,
    SIGMOIDS,
    add_logits,
    behind,
    is_probabilities,
)
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES, LOGITS, TAPS
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.tasks.classification import ClassificationTask

MAX_CLASSES = 4096
SOFTMAXES = {"Softmax", "LogSoftmax"}
EARLY_CHANNELS, EMBEDDING_CHANNELS = 256, 1024
"""Wider taps keep this many channels, which bounds the oracle's tables and time."""


class ScoreKind(Enum):
    """What the model's scores were taken for."""

    ONE_LABEL = auto()
    """The graph shows how it chooses its one class."""
    LOGITS = auto()
    LOG_ODDS = auto()
    ANOMALY = auto()


@dataclass(frozen=True, kw_only=True)
class ClassifierGraph(Graph):
    scores: ScoreKind
    answering: bytes | None
    """A graph that gives the model's own labels beside the logits, if it has any."""


def wrap_classifier(model: UserModel) -> Graph | None:
    if not (scores := _class_scores(model)):
        return None
    ending, builder = _ending(model, scores), model.builder
    threshold, labels, names = model.threshold(scores), model.heads.labels(scores), model.heads.class_names(scores)
    is_explained = bool(labels) or ending.op_type in SOFTMAXES or is_probabilities(model.outputs[scores].reshape(1, -1))
    # Probabilities have lost what fp16 or int8 rounded to 0 or 1, so the scores before them are taken.
    if ending.op_type in {*SOFTMAXES, "Sigmoid"}:
        scores = ending.input[0]
    example = model.probe([scores])[scores]
    if max(example.shape, default=1) < example.size:
        raise SightcheckError(f"{model.path} gives several sets of probabilities. {ONE_LABEL}")
    example = example.reshape(1, -1)
    if example.size > 1:
        kind = ScoreKind.ONE_LABEL if is_explained else ScoreKind.LOGITS
    elif ending.op_type in SIGMOIDS:
        kind = ScoreKind.ONE_LABEL
    else:
        kind = (
            ScoreKind.LOG_ODDS
            if not threshold
            else ScoreKind.ANOMALY
            if abs(threshold.level) > 1e-20
            else ScoreKind.ONE_LABEL
        )
    if kind is ScoreKind.LOGITS:  # a model may give its sigmoids beside their logits
        endings = (_ending(model, name) for name in model.outputs)
        ending = next((each for each in endings if each.op_type == "Sigmoid" and each.input[0] == scores), ending)
    if example.size == 1 and ending.op_type == "Sigmoid":  # the one score now comes from before it
        ending, threshold = onnx.NodeProto(), threshold and threshold.before_sigmoid(model.path)
    row = builder.add("Cast", builder.add("Reshape", scores, np.array([-1, example.size])), to=TensorProto.FLOAT)
    if threshold and model.chosen.threshold is not None and example.size == 2 and not is_probabilities(example):
        odds = threshold.before_sigmoid(model.path).level  # of the second class, whose probability it limits
        row, threshold = builder.add("Sub", row, np.array([0, odds], np.float32)), None
    classes = add_logits(builder, row, example, ending, model.path, threshold)
    answering = model.with_outputs([LOGITS, *labels]) if labels else None

    layers = Layers(model.graph, IMAGES, scores)
    taps = layers.taps(shapes := model.shapes_in(layers))
    widths, tensors = _add_taps(builder, taps), [tap.tensor for tap in taps]
    outputs: Shapes = {LOGITS: (classes,), TAPS: (sum(widths),)}
    graph = model.finish(ClassificationTask.name, outputs, tensors, widths, layers.multiplications(shapes))
    return ClassifierGraph(**vars(replace(graph, names=names)), scores=kind, answering=answering)


def _ending(model: UserModel, scores: str) -> onnx.NodeProto:
    """The node that makes the scores, or that makes several probabilities which they only scale, as to percent."""
    unscaled = behind(model.graph, scores, REPACKAGINGS | ROUNDINGS | {"Mul", "Div"})
    if unscaled.op_type in {"Softmax", "Sigmoid"} and (given := model.outputs[scores].ravel()).size > 1:
        shares = model.probe([unscaled.output[0]])[unscaled.output[0]].ravel()
        if shares.size == given.size and given.max() > 0 and np.allclose(given / given.max() * shares.max(), shares):
            return unscaled
    return behind(model.graph, scores, REPACKAGINGS | ROUNDINGS)


def _class_scores(model: UserModel) -> str | None:
    """The output that holds a score for each class, or one score for two, if the model is a classifier."""
    floats = {name: array for name, array in model.outputs.items() if array.dtype.kind == "f"}
    layers = {name: Layers(model.graph, IMAGES, name).weighted for name, array in floats.items() if _is_row(array)}
    has_boxes = any(array.ndim == 3 and array.shape[2] == 4 for array in model.outputs.values())
    if has_boxes or model.chooses_boxes or not layers:  # beside boxes, a row holds their scores
        return None
    # Some models also give their embedding, which has fewer layers behind it.
    heads = [name for name, own in layers.items() if not any(_leads_to(own, other) for other in layers.values())]
    scores = max(heads, key=lambda name: (floats[name].size > 1, len(layers[name]), model.heads.suits_threshold(name)))
    if floats[scores].size == 1 and any(layers[name] != layers[scores] for name in heads):
        raise SightcheckError(
            f"{model.path} gives {model.describe_outputs()}. {ONE_LABEL} Or choose one with --output."
        )
    if (classes := floats[scores].size) > MAX_CLASSES:
        raise SightcheckError(f"{model.path} has {classes} classes: use a model with at most {MAX_CLASSES}.")
    return scores


def _is_row(array: Array) -> bool:
    return array.size == 1 or (array.ndim > 1 and array.shape[1] == array.size > 1)


def _leads_to(layers: list[onnx.NodeProto], others: list[onnx.NodeProto]) -> bool:
    return {layer.output[0] for layer in layers} < {layer.output[0] for layer in others}


def _add_taps(builder: Builder, taps: list[Tap]) -> list[int]:
    """Pools the taps into one output, and gives the number of columns that each fills."""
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

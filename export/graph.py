"""Wraps a user's ONNX classifier into a bundle's graph: uint8 frames in, float32 logits and pooled taps out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from sightcheck.export.dataset import even_rows
from sightcheck.export.layers import Layers, Tap
from sightcheck.kernels.compiler import Array
from sightcheck.runtime.backend import IMAGES, LOGITS, TAPS, open_session
from sightcheck.runtime.bundle import Preprocessing
from sightcheck.runtime.errors import SightcheckError

MAX_CLASSES = 4096
MAX_MODEL_BYTES = 2**31 - 2**20
MAX_SIDE = 4096
EARLY_CHANNELS, EMBEDDING_CHANNELS = 256, 1024
"""Wider taps keep this many channels, which bounds the oracle's tables and time."""

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Graph:
    content: bytes
    preprocessing: Preprocessing
    classes: int
    taps: list[str]
    early_features: int
    multiplications: int


class _Builder:
    """Appends nodes to a graph, with operators that mean the same in every opset from 7."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._names = 0

    def _new_name(self) -> str:
        self._names += 1
        return f"sightcheck/{self._names}"

    def add(self, operator: str, *inputs: str | Array, output: str | None = None, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or self._new_name()
        self._graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array: Array) -> str:
        self._graph.initializer.append(numpy_helper.from_array(array, self._new_name()))
        return str(self._graph.initializer[-1].name)


def wrap_model(path: Path, mean: Colour, std: Colour, size: tuple[int, int] | None) -> Graph:
    model = _load(path)
    graph, builder = model.graph, _Builder(model.graph)
    image = _image_input(graph, path)
    preprocessing = _fold_preprocessing(graph, builder, image, mean, std, size)
    frames = np.random.default_rng(0).integers(0, 256, (2, preprocessing.height, preprocessing.width, 3), np.uint8)

    scores, values = _class_scores(_probe(model, [output.name for output in graph.output], frames[:1], path), path)
    layers = Layers(graph, IMAGES, scores)
    shapes = {name: array.shape for name, array in _probe(model, layers.of_interest(), frames[:1], path).items()}
    *early, embedding = taps = layers.taps(shapes)

    logits = builder.add("Cast", builder.add("Flatten", scores), to=TensorProto.FLOAT)
    if values.min() >= 0 and abs(values.sum() - 1) < 0.02:  # probabilities: a second softmax would flatten them
        logits = builder.add("Log", builder.add("Add", logits, np.array(1e-30, np.float32)))
    builder.add("Identity", logits, output=LOGITS)
    # The deepest early tap keeps its four quadrants apart: where things are gives an opinion that the model lacks.
    pooled = [_pool(builder, tap, EARLY_CHANNELS, quadrants=tap is early[-1]) for tap in early]
    pooled.append(_pool(builder, embedding, EMBEDDING_CHANNELS, quadrants=False))
    builder.add("Concat", *(name for name, _ in pooled), output=TAPS, axis=1)

    widths = [width for _, width in pooled]
    del graph.output[:]
    for name, width in (LOGITS, values.size), (TAPS, sum(widths)):
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["frames", width]))
    if not _takes_batches(model, frames):
        for value in *graph.input, *graph.output:
            value.type.tensor_type.shape.dim[0].dim_value = 1
    return Graph(
        content=model.SerializeToString(),
        preprocessing=preprocessing,
        classes=values.size,
        taps=[tap.tensor for tap in taps],
        early_features=sum(widths[:-1]),
        multiplications=layers.multiplications(shapes),
    )


def _load(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise SightcheckError(f"There is no file {path}: give the path of an ONNX model.")
    try:
        model = onnx.load(path, format="protobuf")
    except Exception as error:  # protobuf, onnx and the file system each have their own
        raise SightcheckError(f"{path} is not a whole ONNX model ({_brief(error)}): export it to ONNX again.") from None
    if not model.graph.node:
        raise SightcheckError(f"{path} is not an ONNX model: export your model to ONNX.")
    if model.ByteSize() > MAX_MODEL_BYTES:
        raise SightcheckError(f"{path} is over 2 GB, the most that a bundle holds: use a smaller model.")
    model.ir_version = max(model.ir_version, 4)  # from 4, weights need not be listed as inputs
    del model.graph.value_info[:]  # they may fix the batch size
    return model


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[-300:]


def _image_input(graph: onnx.GraphProto, path: Path) -> onnx.ValueInfoProto:
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    if [value.name for value in inputs] == [IMAGES]:
        raise SightcheckError(f"{path} is already a bundle's graph: give the original model.")
    if len(inputs) != 1 or len(shape := _dimensions(inputs[0])) != 4 or not {shape[1], shape[3]} & {1, 3}:
        found = ", ".join(f"{value.name} {_dimensions(value)}" for value in inputs)
        raise SightcheckError(f"{path} takes {found}: give a model whose one input is images of 1 or 3 channels.")
    return inputs[0]  # type: ignore[no-any-return]


def _dimensions(value: onnx.ValueInfoProto) -> list[int]:
    """0 where symbolic."""
    return [max(0, dimension.dim_value) for dimension in value.type.tensor_type.shape.dim]


def _fold_preprocessing(
    graph: onnx.GraphProto,
    builder: _Builder,
    image: onnx.ValueInfoProto,
    mean: Colour,
    std: Colour,
    size: tuple[int, int] | None,
) -> Preprocessing:
    shape, element = _dimensions(image), image.type.tensor_type.elem_type
    channels_first = shape[1] in (1, 3)
    channels, fixed = (shape[1], shape[2:]) if channels_first else (shape[3], shape[1:3])
    height, width = size or fixed
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise SightcheckError(f"The model's input size is open: give --size HEIGHT WIDTH, each up to {MAX_SIDE}.")
    if any(stated not in (0, chosen) for stated, chosen in zip(fixed, (height, width), strict=True)):
        raise SightcheckError(f"The model's input is fixed at {fixed[0]} by {fixed[1]}: leave out --size.")
    if not (np.isfinite([mean, std]).all() and min(std) > 0):
        raise SightcheckError("--mean and --std must be finite, and --std above 0: give those used in training.")
    if element == TensorProto.UINT8:  # such a model scales its input itself
        mean, std = (0, 0, 0), (1 / 255,) * 3

    body = list(graph.node)
    del graph.node[:]
    planes = builder.add("Transpose", builder.add("Cast", IMAGES, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    if channels == 1:
        planes = builder.add("Conv", planes, np.array([0.114, 0.587, 0.299], np.float32).reshape(1, 3, 1, 1))
    else:
        planes = builder.add("Gather", planes, np.array([2, 1, 0]), axis=1)
    centre, spread = (255 * np.array(colour[:channels]).reshape(-1, 1, 1) for colour in (mean, std))
    planes = builder.add("Div", builder.add("Sub", planes, centre.astype(np.float32)), spread.astype(np.float32))
    if not channels_first:
        planes = builder.add("Transpose", planes, perm=[0, 2, 3, 1])
    builder.add("Cast", planes, output=image.name, to=element)
    graph.node.extend(body)
    del graph.input[:]
    graph.input.append(helper.make_tensor_value_info(IMAGES, TensorProto.UINT8, ["frames", height, width, 3]))
    return Preprocessing(height=height, width=width, mean=mean, std=std)


def _probe(model: onnx.ModelProto, tensors: list[str], frames: Array, path: Path) -> dict[str, Array]:
    """A real run gives shapes that inference from the graph alone often cannot."""
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    try:
        return dict(zip(tensors, open_session(model.SerializeToString()).run(tensors, {IMAGES: frames}), strict=True))
    except Exception as error:  # ONNX Runtime's errors share no base
        raise SightcheckError(
            f"ONNX Runtime cannot run {path} on one image ({_brief(error)}): export it again, with opset 17."
        ) from None


def _class_scores(outputs: dict[str, Array], path: Path) -> tuple[str, Array]:
    arrays = {name: array for name, array in outputs.items() if isinstance(array, np.ndarray)}
    for name, array in arrays.items():
        if array.dtype.kind == "f" and array.ndim > 1 and array.shape[1] == array.size > 1:
            if array.size > MAX_CLASSES:
                raise SightcheckError(f"{path} has {array.size} classes: use a model with at most {MAX_CLASSES}.")
            return name, array
    found = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
    raise SightcheckError(f"{path} gives {found}, which is not supported: give a classifier, with one score a class.")


def _pool(builder: _Builder, tap: Tap, most_channels: int, quadrants: bool) -> tuple[str, int]:
    """The name and width of the tap's means."""
    tensor, rank, parts = builder.add("Cast", tap.tensor, to=TensorProto.FLOAT), len(tap.shape), 1
    if rank > 2:
        if tap.channel_axis == -1:
            tensor = builder.add("Transpose", tensor, perm=[0, rank - 1, *range(1, rank - 1)])
        sides = tap.shape[1:-1] if tap.channel_axis == -1 else tap.shape[2:]
        if quadrants:
            halves, strides = [(side + 1) // 2 for side in sides], [max(1, side // 2) for side in sides]
            tensor = builder.add("AveragePool", tensor, kernel_shape=halves, strides=strides)
            parts = 2 ** sum(side > 1 for side in sides)
        else:
            tensor = builder.add("GlobalAveragePool", tensor)
    if tap.channels > most_channels:
        tensor = builder.add("Gather", tensor, even_rows(tap.channels, most_channels).astype(np.int64), axis=1)
    return builder.add("Flatten", tensor), parts * min(tap.channels, most_channels)


def _takes_batches(model: onnx.ModelProto, frames: Array) -> bool:
    """Many graphs that declare one batch size take any, and some that declare any do not."""
    session = open_session(model.SerializeToString())
    try:
        together = session.run(None, {IMAGES: frames})
    except Exception:
        return False
    alone = session.run(None, {IMAGES: frames[1:]})
    return all(
        len(both) == 2 and np.allclose(both[1:], one, rtol=1e-3, atol=1e-3)
        for both, one in zip(together, alone, strict=True)
    )

"""The input side of a bundle's graph: turns uint8 BGR frames into whatever the model takes."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from sightcheck.export.graph_builder import Builder
from sightcheck.runtime.backend import IMAGES
from sightcheck.runtime.bundle import Preprocessing
from sightcheck.runtime.errors import SightcheckError

MAX_SIDE = 4096

Colour = tuple[float, float, float]


def image_input(graph: onnx.GraphProto, path: Path) -> onnx.ValueInfoProto:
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


def fold_preprocessing(
    graph: onnx.GraphProto,
    builder: Builder,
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
    if element == TensorProto.UINT8 and channels == 1:  # Cast truncates, and grey is fractional
        planes = builder.add("Add", planes, np.array(0.5, np.float32))
    builder.add("Cast", planes, output=image.name, to=element)
    graph.node.extend(body)
    del graph.input[:]
    graph.input.append(helper.make_tensor_value_info(IMAGES, TensorProto.UINT8, ["frames", height, width, 3]))
    return Preprocessing(height=height, width=width, mean=mean, std=std)

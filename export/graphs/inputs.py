"""The input side of a bundle's graph: turns uint8 BGR frames into whatever the model takes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from sightcheck.export.graphs.builder import Builder
from sightcheck.export.graphs.layers import names_read
from sightcheck.export.options import InputOptions
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES
from sightcheck.runtime.bundle.manifest import Preprocessing
from sightcheck.runtime.common.errors import SightcheckError

MAX_SIDE = 4096
ELEMENTS = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.UINT8}
ORDER, CENTRE, SPREAD = (f"sightcheck/{name}" for name in ("order", "centre", "spread"))
MOVES = {"Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"}
"""Operators that only move their first input's values, and so take floats as they take bytes."""
SIDE_INPUTS: dict[str, Callable[[int, int], Any]] = {
    "pixel_mask": lambda height, width: np.ones((1, height, width)),
    "orig_target_sizes": lambda height, width: [[width, height]],
    "im_shape": lambda height, width: [[height, width]],
    "scale_factor": lambda height, width: [[1, 1]],
}
"""What DETR and RT-DETR take beside a picture. With these values, their boxes are those of the whole input."""


@dataclass(frozen=True)
class ImageInput:
    name: str
    element: int
    channels: int
    channel_axis: int | None
    """1 or 3. A grey model may have none."""
    size: tuple[int, int]
    """Height and width, each 0 where it is symbolic."""
    batch: int
    """The number of images that it declares, or 0."""

    @property
    def takes_bytes(self) -> bool:
        """Such a model scales its input itself."""
        return self.element == TensorProto.UINT8

    def constants(self, preprocessing: Preprocessing) -> dict[str, Array]:
        """The graph's constants that depend on the preprocessing."""
        step = -1 if preprocessing.bgr else 1
        centre, spread = (
            (255 * np.array(colour[: self.channels])[::step]).astype(np.float32).reshape(-1, 1, 1)
            for colour in (preprocessing.mean, preprocessing.std)
        )
        order = {ORDER: np.array([2, 1, 0][::step])} if self.channels == 3 else {}
        return order | {CENTRE: centre, SPREAD: spread}

    def open_constants(self, graph: onnx.GraphProto, preprocessing: Preprocessing) -> None:
        """Makes inputs of the constants, so that one session can try other preprocessing."""
        for name, array in self.constants(preprocessing).items():
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element, array.shape))


def image_input(graph: onnx.GraphProto, path: Path) -> ImageInput:
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights | SIDE_INPUTS.keys()]
    if [value.name for value in inputs] == [IMAGES]:
        raise SightcheckError(f"{path} is already a bundle's graph: give the original model.")
    if len(inputs) != 1 or not (layout := _layout(_dimensions(inputs[0]))):
        found = ", ".join(f"{value.name} {_dimensions(value)}" for value in inputs)
        raise SightcheckError(
            f"{path} takes {found}, which is not supported: give a model whose one input is images of 1 or 3 channels."
        )
    if (element := inputs[0].type.tensor_type.elem_type) not in ELEMENTS:
        raise SightcheckError(
            f"{path} takes {TensorProto.DataType.Name(element).lower()}, which is not supported: export it with an "
            "input of floats or uint8."
        )
    return ImageInput(inputs[0].name, element, *layout, _dimensions(inputs[0])[0])


def _dimensions(value: onnx.ValueInfoProto) -> list[int]:
    """The tensor's shape, with 0 where it is symbolic."""
    return [max(0, dimension.dim_value) for dimension in value.type.tensor_type.shape.dim]


def _layout(shape: list[int]) -> tuple[int, int | None, tuple[int, int]] | None:
    match shape:
        case [_, 1 | 3 as channels, height, width]:
            return channels, 1, (height, width)
        case [_, height, width, 1 | 3 as channels]:
            return channels, 3, (height, width)
        case [_, 0, height, width] if (height == 0) == (width == 0):  # Optimum leaves even the channels symbolic
            return 3, 1, (height, width)
        case [batch, height, width] if min(height, width) > 4 and batch != 3:
            return 1, None, (height, width)
    return None


def choose_preprocessing(image: ImageInput, settings: InputOptions) -> Preprocessing:
    (height, width), (mean, std) = settings.size or image.size, settings.colours()
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise SightcheckError(f"The model's input size is open: give --size HEIGHT WIDTH, each up to {MAX_SIDE}.")
    if any(stated not in (0, chosen) for stated, chosen in zip(image.size, (height, width), strict=True)):
        raise SightcheckError(f"The model's input is fixed at {image.size[0]} by {image.size[1]}: leave out --size.")
    if not (np.isfinite([mean, std]).all() and min(std) > 0):
        raise SightcheckError("--mean and --std must be finite, and --std above 0: give those used in training.")
    if image.takes_bytes:
        mean, std = (0, 0, 0), (1 / 255,) * 3
    return Preprocessing(height=height, width=width, mean=mean, std=std, bgr=bool(settings.bgr) and image.channels == 3)


def fold_preprocessing(builder: Builder, image: ImageInput, preprocessing: Preprocessing) -> None:
    graph, body, size = builder.graph, list(builder.graph.node), [preprocessing.height, preprocessing.width]
    del graph.node[:]
    for name, array in image.constants(preprocessing).items():
        builder.constant(array, name)
    for value in graph.input:
        if value.name in SIDE_INPUTS.keys() - {tensor.name for tensor in graph.initializer}:
            sides = _dimensions(value)[1:]  # a mask may have a size of its own
            filling = SIDE_INPUTS[value.name](*(sides if len(sides) == 2 and all(sides) else size))
            builder.constant(
                np.array(filling, helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)), value.name
            )
    planes = builder.add("Transpose", builder.add("Cast", IMAGES, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    if image.channels == 1:
        planes = builder.add("Conv", planes, np.array([0.114, 0.587, 0.299], np.float32).reshape(1, 3, 1, 1))
    else:
        planes = builder.add("Gather", planes, ORDER, axis=1)
    planes = builder.add("Div", builder.add("Sub", planes, CENTRE), SPREAD)
    if image.channel_axis == 3:
        planes = builder.add("Transpose", planes, perm=[0, 2, 3, 1])
    elif image.channel_axis is None:
        planes = builder.add("Reshape", planes, np.array([-1, *size]))
    if image.takes_bytes and image.channels == 1:  # grey is fractional
        planes = builder.add("Floor", builder.add("Add", planes, np.array(0.5, np.float32)))
    stays_float = image.takes_bytes and _is_only_cast(image.name, body)  # TensorRT takes bytes only as an input
    builder.add("Cast", planes, output=image.name, to=TensorProto.FLOAT if stays_float else image.element)
    graph.node.extend(body)
    del graph.input[:]
    graph.input.append(helper.make_tensor_value_info(IMAGES, TensorProto.UINT8, ["frames", *size, 3]))


def _is_only_cast(image: str, body: list[onnx.NodeProto]) -> bool:
    """Whether the model does no more than move the picture's bytes, before it casts them to a type that holds them."""
    as_bytes = {image}
    for node in body:
        if as_bytes & names_read(node) and node.op_type not in ("Shape", "Size"):
            target = helper.get_node_attr_value(node, "to") if node.op_type == "Cast" else None
            if node.op_type in MOVES:
                as_bytes.update(node.output)
            elif target in (None, TensorProto.UINT8, TensorProto.INT8):
                return False
    return True


def makes_bytes(graph: onnx.GraphProto) -> bool:
    """Whether a node gives uint8, which TensorRT refuses. A quantiser gives its zero point's type, or else that."""
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    types |= {node.output[0]: node.attribute[0].t.data_type for node in graph.node if node.op_type == "Constant"}
    made = [helper.get_node_attr_value(node, "to") for node in graph.node if node.op_type == "Cast"]
    zero_points = ("".join(node.input[2:]) for node in graph.node if node.op_type.endswith("QuantizeLinear"))
    return TensorProto.UINT8 in made + [types.get(name, TensorProto.UINT8) for name in zero_points]

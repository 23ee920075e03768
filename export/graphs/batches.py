"""Makes a graph that was traced with a batch of several images take one.

Tracing writes the batch size into shapes, alone or multiplied by heads or windows. Changing one image of a batch shows
which axis of each such tensor holds the images.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from sightcheck.export.graphs.builder import Builder
from sightcheck.kernels.arrays import Array
from sightcheck.runtime.backends.base import IMAGES
from sightcheck.runtime.backends.onnx_session import open_session
from sightcheck.runtime.common.errors import SightcheckError

SHAPE_INPUTS = {"Reshape": 1, "Expand": 1, "Resize": 3, "ConstantOfShape": 0}
JOINS = {"Concat", "Add", "Sub", "Mul", "Div", "Where"}


def free_batch(
    model: onnx.ModelProto, builder: Builder, size: int, scores: list[str], frames: Array, path: Path
) -> None:
    """`frames` are two different ones. The `scores` for one frame must come out as they do in a whole batch."""
    shapers = [node for node in model.graph.node if "".join(node.input[SHAPE_INPUTS.get(node.op_type, 99) :][:1])]
    same, mixed = frames[[1] * size], frames[[0] + [1] * (size - 1)]
    if not (whole := _run(model, scores, mixed)) or _agrees(_run(model, scores, frames[:1]), whole):
        return
    runs = _run(model, [node.output[0] for node in shapers], same, mixed)
    for node, before, after in zip(shapers, runs[: len(shapers)], runs[len(shapers) :], strict=False):
        if shape := _shape_for_one(node.op_type, before != after, size):
            node.input[SHAPE_INPUTS[node.op_type]] = builder.constant(np.array(shape, np.int64))
    _cut_repeats(model.graph, builder, size)
    if not _agrees(_run(model, scores, frames[:1]), whole):
        raise SightcheckError(
            f"{path} takes exactly {size} images, and does not give the same answer for one alone: export it again, "
            "in evaluation mode and with a batch size that is 1 or dynamic."
        )


def _run(model: onnx.ModelProto, tensors: list[str], *batches: Array) -> list[Array]:
    """The tensors for each batch in turn, or none if the model cannot run."""
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    try:
        session = open_session(model.SerializeToString())
        return [array for frames in batches for array in session.run(tensors, {IMAGES: frames})]
    except Exception:  # ONNX Runtime's errors share no base
        return []


def _agrees(alone: list[Array], together: list[Array]) -> bool:
    return bool(alone) and all(
        one.size < whole.size and np.allclose(one.ravel(), whole.ravel()[: one.size], 1e-2, 1e-2 * one.std(dtype=float))
        for one, whole in zip(alone, together, strict=True)
        if one.dtype.kind == "f" and one.size
    )


def _shape_for_one(operator: str, changed: Array, size: int) -> list[int] | None:
    """`changed` marks the elements that follow the first image. A Reshape then takes any number of images."""
    shape = list(changed.shape)
    if not changed.any():
        return [1, *shape[1:]] if operator != "Reshape" and shape[:1] == [size] else None
    for axis, length in enumerate(shape):
        if length % size == 0 and np.moveaxis(changed, axis, 0).reshape(length, -1).any(1).sum() <= length // size:
            return [*shape[:axis], -1 if operator == "Reshape" else length // size, *shape[axis + 1 :]]
    return None


def _cut_repeats(graph: onnx.GraphProto, builder: Builder, size: int) -> None:
    """A constant such as a transformer's class token is stored once for each image."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for node in (node for node in graph.node if node.op_type in JOINS):
        for place, name in enumerate(node.input):
            has_rows = name in constants and len(constants[name].dims) > 1 and constants[name].dims[0] == size
            if has_rows and ((array := numpy_helper.to_array(constants[name])) == array[0]).all():
                node.input[place] = builder.constant(array[:1])

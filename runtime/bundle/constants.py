"""Reads an ONNX graph of Constant nodes. `onnx` is slow to import, and not every backend needs ONNX Runtime."""

from collections import defaultdict
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from sightcheck.kernels.arrays import Array

# The numbers that onnx.proto gives its fields and its element types.
MODEL_GRAPH, GRAPH_NODE, NODE_OUTPUT, NODE_ATTRIBUTE, ATTRIBUTE_TENSOR = 7, 1, 2, 5, 5
TENSOR_DIMS, TENSOR_TYPE, TENSOR_BYTES = 1, 2, 9
ELEMENTS = {
    1: "f4",
    2: "u1",
    3: "i1",
    4: "u2",
    5: "i2",
    6: "i4",
    7: "i8",
    9: "?",
    10: "f2",
    11: "f8",
    12: "u4",
    13: "u8",
}


def read_constants(model: bytes) -> dict[str, Array]:
    """By the name of each node's output."""
    try:
        nodes = map(_fields, _fields(_fields(model)[MODEL_GRAPH][0])[GRAPH_NODE])
        return {node[NODE_OUTPUT][0].decode(): _array(node[NODE_ATTRIBUTE][0]) for node in nodes}
    except (DecodeError, LookupError, TypeError):
        raise ValueError("its tables are no graph of constants") from None


def _array(attribute: bytes) -> Array:
    tensor = _fields(_fields(attribute)[ATTRIBUTE_TENSOR][0])
    values = np.frombuffer(tensor[TENSOR_BYTES][0], ELEMENTS[tensor[TENSOR_TYPE][0]])
    return values.reshape(tensor[TENSOR_DIMS]).copy()  # Numba would compile apart for a read-only array


def _fields(message: bytes) -> dict[int, list[Any]]:
    """Each field's values, by its number."""
    fields, parsed = defaultdict(list), Empty.FromString(message)
    for field in UnknownFieldSet(parsed):
        fields[field.field_number].append(field.data)
    return fields

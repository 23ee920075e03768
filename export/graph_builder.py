"""Adds nodes to an ONNX graph, under names that cannot clash with the model's."""

from typing import Any

import onnx
from onnx import helper, numpy_helper

from sightcheck.kernels.compiler import Array


class Builder:
    """The model keeps its opset, so add only operators that mean the same in every opset from 7."""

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

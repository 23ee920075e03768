"""Adds nodes to an ONNX graph, under names that cannot clash with the model's."""

from typing import Any

import onnx
from onnx import helper, numpy_helper

from sightcheck.kernels.arrays import Array


class Builder:
    """The model keeps its opset, so add only operators that mean the same in every opset from 7."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        ours = (
            name.removeprefix("sightcheck/") for node in graph.node for name in node.output if "sightcheck/" in name
        )
        self._names = max((int(name) for name in ours if name.isdecimal()), default=0) + len(graph.initializer)

    def _new_name(self) -> str:
        self._names += 1
        return f"sightcheck/{self._names}"

    def add(self, operator: str, *inputs: str | Array, output: str | None = None, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = output or self._new_name()
        self.graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def rename(self, output: str) -> str:
        """Frees the name of a graph's output, for a tensor that is computed from it."""
        name = self._new_name()
        for node in self.graph.node:
            for names in node.input, node.output:
                names[:] = [name if old == output else old for old in names]
        return name

    def constant(self, array: Array, name: str | None = None) -> str:
        self.graph.initializer.append(numpy_helper.from_array(array, name or self._new_name()))
        return str(self.graph.initializer[-1].name)

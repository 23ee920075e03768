"""Reads a graph's structure, whatever its architecture: where to tap it, and what one inference costs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter

import onnx

Shapes = dict[str, tuple[int, ...]]

CONVOLUTIONS = {"Conv", "ConvTranspose", "ConvInteger", "QLinearConv"}
PRODUCTS = {"Gemm", "MatMul", "MatMulInteger", "QGemm", "QLinearMatMul"}
TAP_DEPTHS = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Tap:
    tensor: str
    shape: tuple[int, ...]
    channel_axis: int
    """1 or -1."""

    @property
    def batch_axis(self) -> int:
        """Shapes are those of one image. Torch's transformer layers put tokens before images, unless told not to."""
        return int(len(self.shape) == 3 and self.channel_axis == -1 and self.shape[0] > 1)

    @property
    def can_pool(self) -> bool:
        """Some layers fold windows or tokens into the batch axis."""
        return 2 <= len(self.shape) <= 4 and self.shape[self.batch_axis] == 1

    @property
    def channels(self) -> int:
        return self.shape[self.channel_axis]


class Layers:
    """The nodes that pixels flow through, in order. Weights and shape arithmetic are left out."""

    def __init__(self, graph: onnx.GraphProto, image: str, logits: str) -> None:
        self._image, self._logits = image, logits
        self._carrying = {image}
        forward = []
        for node in graph.node:
            if node.op_type not in ("Shape", "Size") and self._carrying & names_read(node):
                self._carrying.update(node.output)
                forward.append(node)
        needed, self.nodes = {logits}, list[onnx.NodeProto]()
        for node in reversed(forward):
            if needed.intersection(node.output):
                needed |= names_read(node)
                self.nodes.insert(0, node)
        self.weighted = [node for node in self.nodes if self._has_weights(node)]

    def from_pixels(self, node: onnx.NodeProto) -> list[int]:
        """The places of the node's inputs that depend on the picture."""
        return [place for place, name in enumerate(node.input) if name in self._carrying]

    def _has_weights(self, node: onnx.NodeProto) -> bool:
        return node.op_type in CONVOLUTIONS | PRODUCTS and not self._carrying.issuperset(node.input)

    def _bottlenecks(self) -> Iterator[tuple[str, onnx.NodeProto]]:
        """Tensors that everything flows through, such as the ends of residual blocks, with the layer before each."""
        last_use = {name: index for index, node in enumerate(self.nodes) for name in names_read(node)}
        alive, layer = {self._image}, None
        for index, node in enumerate(self.nodes):
            alive = {name for name in (*alive, *node.output) if last_use.get(name, -1) > index}
            layer = node if self._has_weights(node) else layer
            if len(alive) == 1 and layer is not None:
                yield next(iter(alive)), layer

    def _channel_axes(self) -> dict[str, int]:
        """Channels lie where the last layer put them, unless a transpose has since moved them to the other end.

        Where paths join, the oldest decides: a branch that mixes tokens does not turn the trunk's tokens into channels.
        """
        axes: dict[str, int] = {}
        for node in self.nodes:
            reads = names_read(node)
            axis = _usual_axis(node) if self._has_weights(node) else next((axes[n] for n in axes if n in reads), None)
            if axis is not None:
                axes.update(
                    dict.fromkeys(node.output, _transposed(axis, node) if node.op_type == "Transpose" else axis)
                )
        return axes

    def _embedding(self) -> str:
        """The input of the last layer, from before any scaling that changes with each image."""
        unscaled = {node.output[0]: node.input[0] for node in self.nodes if node.op_type == "DynamicQuantizeLinear"}
        tensor = self.weighted[-1].input[0]
        return str(unscaled.get(tensor, tensor))

    def of_interest(self) -> list[str]:
        """The tensors whose shapes `taps` and `multiplications` need."""
        ends = [name for node in self.weighted for name in (node.input[0], _weights(node), node.output[0])]
        embedding = [self._embedding()] if self.weighted else []
        return list(dict.fromkeys([self._logits, *embedding, *ends, *(name for name, _ in self._bottlenecks())]))

    def taps(self, shapes: Shapes) -> list[Tap]:
        """Up to three feature maps at even depths, then the embedding."""
        logits = Tap(self._logits, shapes[self._logits], 1)
        if not self.weighted:
            return [logits]
        *body, head = self.weighted
        axes = self._channel_axes()
        # The last bottleneck after each layer is past its activation, so a tap there splits no fused kernel.
        maps: dict[str, Tap] = {}
        for name, layer in self._bottlenecks():
            tap = Tap(name, shapes[name], axes.get(name, 1))
            if tap.can_pool and layer is not head and math.prod(tap.shape) > tap.channels:
                maps[layer.output[0]] = tap
        early = list(maps.values())
        if len(early) < min(len(TAP_DEPTHS), len(body) / 3):  # long skip connections leave few bottlenecks
            outputs = (Tap(layer.output[0], shapes[layer.output[0]], _usual_axis(layer)) for layer in body)
            early = [tap for tap in outputs if tap.can_pool]
        if len(early) > len(TAP_DEPTHS):
            early = [early[int(depth * (len(early) - 1))] for depth in TAP_DEPTHS]
        embedding = Tap(name := self._embedding(), shapes[name], _usual_axis(head))
        return [*early, embedding if embedding.can_pool else logits]

    def feature_maps(self, shapes: Shapes) -> Shapes:
        """The tensors that convolutions read at even depths, the last one's input included.

        Those tensors are past their activations. Without any, the logits stand in.
        """
        read = [node.input[0] for node in self.weighted[1:] if node.op_type in CONVOLUTIONS]
        maps = [name for name in dict.fromkeys(read) if len(shapes[name]) == 4 and min(shapes[name][2:]) > 1]
        chosen = [maps[round(depth * (len(maps) - 1))] for depth in (0, *TAP_DEPTHS, 1) if maps]
        return {name: shapes[name] for name in chosen or [self._logits]}

    def multiplications(self, shapes: Shapes) -> int:
        total = 0
        for node in self.weighted:
            inputs = shapes[_weights(node)][1:] if node.op_type in CONVOLUTIONS else shapes[node.input[0]][-1:]
            total += math.prod(shapes[node.output[0]]) * math.prod(inputs)
        return total


def prune(graph: onnx.GraphProto) -> None:
    """Drops the nodes that no output needs, which ONNX Runtime would still run."""
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if needed.intersection(graph.node[index].output):
            needed |= names_read(graph.node[index])
        else:
            del graph.node[index]


def is_sorted(graph: onnx.GraphProto) -> bool:
    places = {name: index for index, node in enumerate(graph.node) for name in node.output}
    return all(places.get(name, -1) < index for index, node in enumerate(graph.node) for name in names_read(node))


def sort_nodes(graph: onnx.GraphProto) -> None:
    """Puts each node after those that it reads from."""
    sources = {name: sorted(names_read(node)) for node in graph.node for name in node.output if name}
    rank = {name: index for index, name in enumerate(TopologicalSorter(sources).static_order())}
    graph.node.sort(key=lambda node: min(rank[name] for name in node.output if name))


def names_read(node: onnx.NodeProto) -> set[str]:
    """The branches of an If, which torch makes of a plain squeeze, read tensors that the node does not list."""
    inner = (names_read(child) for attribute in node.attribute for child in attribute.g.node)
    return set(node.input).union(*inner) - {""}


def _weights(layer: onnx.NodeProto) -> str:
    return str(layer.input[3 if layer.op_type.startswith(("QGemm", "QLinear")) else 1])


def _usual_axis(layer: onnx.NodeProto) -> int:
    return 1 if layer.op_type in CONVOLUTIONS else -1


def _transposed(axis: int, transpose: onnx.NodeProto) -> int:
    order = [source for attribute in transpose.attribute for source in attribute.ints]
    return -axis if len(order) > 2 and order[-axis] == axis % len(order) else axis

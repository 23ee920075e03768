"""Reads a graph's structure, whatever its architecture: where to tap it, and what one inference costs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import onnx

Shapes = dict[str, tuple[int, ...]]

CONVOLUTIONS = {"Conv", "ConvTranspose", "ConvInteger", "QLinearConv"}
PRODUCTS = {"Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"}
TAP_DEPTHS = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Tap:
    tensor: str
    shape: tuple[int, ...]
    channel_axis: int

    @property
    def channels(self) -> int:
        return self.shape[self.channel_axis]


class Layers:
    """The nodes that pixels flow through, in order. Weights and shape arithmetic are left out."""

    def __init__(self, graph: onnx.GraphProto, image: str, logits: str) -> None:
        self._logits = logits
        self._carrying = {image}
        forward = []
        for node in graph.node:
            if node.op_type not in ("Shape", "Size") and self._carrying.intersection(node.input):
                self._carrying.update(node.output)
                forward.append(node)
        needed, self.nodes = {logits}, list[onnx.NodeProto]()
        for node in reversed(forward):
            if needed.intersection(node.output):
                needed.update(node.input)
                self.nodes.insert(0, node)
        self.weighted = [node for node in self.nodes if self._has_weights(node)]

    def _has_weights(self, node: onnx.NodeProto) -> bool:
        return node.op_type in CONVOLUTIONS | PRODUCTS and not self._carrying.issuperset(node.input)

    def _waists(self) -> Iterator[tuple[str, onnx.NodeProto]]:
        """Tensors that everything flows through, such as the ends of residual blocks, with the layer before each."""
        last_use = {name: index for index, node in enumerate(self.nodes) for name in node.input}
        alive, layer = self._carrying.intersection(self.nodes[0].input), None
        for index, node in enumerate(self.nodes):
            alive = {name for name in (*alive, *node.output) if last_use.get(name, -1) > index}
            layer = node if self._has_weights(node) else layer
            if len(alive) == 1 and layer is not None:
                yield next(iter(alive)), layer

    def of_interest(self) -> list[str]:
        """The tensors whose shapes `taps` and `multiplications` need."""
        ends = [name for node in self.weighted for name in (node.input[0], _weights(node), node.output[0])]
        return list(dict.fromkeys([self._logits, *ends, *(name for name, _ in self._waists())]))

    def taps(self, shapes: Shapes) -> list[Tap]:
        """Up to three feature maps at even depths, then the embedding: the input of the last layer."""
        if not self.weighted:
            return [Tap(self._logits, shapes[self._logits], 1)]
        *body, head = self.weighted
        # The last waist after each layer is past its activation, so a tap there leaves fused kernels whole.
        maps: dict[str, Tap] = {}
        for name, layer in self._waists():
            tap = _tap(name, layer, shapes)
            if tap and layer is not head and math.prod(tap.shape) > tap.channels:
                maps[layer.output[0]] = tap
        early = list(maps.values())
        if len(early) < min(len(TAP_DEPTHS), len(body) / 3):  # long skip connections leave few waists
            early = [tap for layer in body if (tap := _tap(layer.output[0], layer, shapes))]
        if len(early) > len(TAP_DEPTHS):
            early = [early[int(depth * (len(early) - 1))] for depth in TAP_DEPTHS]
        embedding = head.input[0] if _can_pool(shapes[head.input[0]]) else self._logits
        return [*early, Tap(embedding, shapes[embedding], _usual_axis(head) if embedding != self._logits else 1)]

    def multiplications(self, shapes: Shapes) -> int:
        total = 0
        for node in self.weighted:
            inputs = shapes[_weights(node)][1:] if node.op_type in CONVOLUTIONS else shapes[node.input[0]][-1:]
            total += math.prod(shapes[node.output[0]]) * math.prod(inputs)
        return total


def _weights(layer: onnx.NodeProto) -> str:
    return str(layer.input[3 if layer.op_type.startswith("QLinear") else 1])


def _usual_axis(layer: onnx.NodeProto) -> int:
    return 1 if layer.op_type in CONVOLUTIONS else -1


def _can_pool(shape: tuple[int, ...]) -> bool:
    """Shapes are those of one image. Some layers fold windows or tokens into the batch axis."""
    return 2 <= len(shape) <= 4 and shape[0] == 1


def _tap(name: str, layer: onnx.NodeProto, shapes: Shapes) -> Tap | None:
    """Channels lie where the layer put them, unless a transpose has since moved them to the other end."""
    shape, axis = shapes[name], _usual_axis(layer)
    if not _can_pool(shape):
        return None
    width = shapes[layer.output[0]][axis]
    return Tap(name, shape, -axis if shape[axis] != width and shape[-axis] == width else axis)
